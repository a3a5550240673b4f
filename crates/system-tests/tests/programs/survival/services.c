/*
 * Collectives, constructors, windows and files return when a rank has died, and work again after a shrink.
 *
 * ranks: 8
 * variants: standard mpich tcp tiny
 * options: --with-ft ulfm
 */
#include "survival.h"

static void collectives(MPI_Comm comm) {
    int one = 1, sum, all[8];
    MPI_Request early, persistent;
    MPI_Comm made;
    MPI_Allreduce_init(&one, &sum, 1, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &persistent);
    if (rank_in(comm) != 0) MPI_Ibarrier(comm, &early);
    kill_rank(0, comm);
    EXPECT_UPSET(MPI_Wait(&early, MPI_STATUS_IGNORE));
    EXPECT_UPSET(MPI_Bcast(&one, 1, MPI_INT, 0, comm));
    EXPECT_UPSET(MPI_Allgather(&one, 1, MPI_INT, all, 1, MPI_INT, comm));
    EXPECT(MPI_Start(&persistent), MPI_SUCCESS);
    EXPECT_UPSET(MPI_Wait(&persistent, MPI_STATUS_IGNORE));
    MPI_Request_free(&persistent);
    EXPECT_UPSET(MPI_Comm_dup(comm, &made));
    EXPECT_UPSET(MPI_Comm_split(comm, 0, 0, &made));
}

/* The victim dies with a lock that the others want. */
static void window(MPI_Comm comm, int is_allocated) {
    static int memory;
    int *base;
    MPI_Win win;
    if (is_allocated) MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, comm, &base, &win);
    else MPI_Win_create(&memory, sizeof memory, 1, MPI_INFO_NULL, comm, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    if (rank_in(comm) == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Get(&memory, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
        MPI_Win_flush(0, win);
    }
    kill_rank(1, comm);
    int code = MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    if (code == MPI_SUCCESS) code = MPI_Win_unlock(0, win);
    EXPECT_UPSET(code);
    EXPECT_UPSET(MPI_Win_fence(0, win));
    MPI_Win_free(&win);
    CHECK(win == MPI_WIN_NULL);
}

/* The window's handler hears of a failed request, and not that of MPI_COMM_SELF, which is fatal. */
static void window_request(MPI_Comm comm) {
    int *base, word;
    MPI_Win win;
    MPI_Request request;
    MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, comm, &base, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    kill_rank(0, comm);
    EXPECT_UPSET(MPI_Barrier(comm));
    EXPECT(MPI_Rget(&word, 1, MPI_INT, 0, 0, 1, MPI_INT, win, &request), MPI_SUCCESS);
    EXPECT_UPSET(MPI_Wait(&request, MPI_STATUS_IGNORE));
    EXPECT_UPSET(MPI_Win_unlock_all(win));
    MPI_Win_free(&win);
}

/* A revocation may fail the making of a window or a file on only some ranks. */
static void revoked_while_opening(MPI_Comm comm) {
    for (int round = 0; round < 12; round++) {
        int *base, flag = 1;
        MPI_Comm copy;
        MPI_Win win;
        MPI_File handle;
        EXPECT(MPI_Comm_dup(comm, &copy), MPI_SUCCESS);
        MPIX_Comm_agree(comm, &flag);
        int code = round % 2 ? MPI_Win_allocate(4, 1, MPI_INFO_NULL, copy, &base, &win)
                             : MPI_File_open(copy, "data", MPI_MODE_RDONLY, MPI_INFO_NULL, &handle);
        if (rank_in(comm) == round / 2 % size_of(comm)) MPIX_Comm_revoke(copy);
        if (code == MPI_SUCCESS) round % 2 ? MPI_Win_free(&win) : MPI_File_close(&handle);
        MPI_Comm_free(&copy);
    }
}

static void file(MPI_Comm comm) {
    int rank = rank_in(comm);
    MPI_File handle;
    EXPECT(MPI_File_open(comm, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &handle), MPI_SUCCESS);
    kill_rank(0, comm);
    EXPECT_UPSET(MPI_File_write_ordered(handle, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    EXPECT_UPSET(MPI_File_set_size(handle, 100));
    MPI_File_close(&handle);
    CHECK(handle == MPI_FILE_NULL);
}

static void aborting_alone(MPI_Comm comm) {
    int flag = 1;
    MPIX_Comm_agree(comm, &flag);
    if (rank_in(comm) == 0) MPI_Abort(MPI_COMM_SELF, 3);
    EXPECT_UPSET(MPI_Barrier(comm));
}

int main(void) {
    int one = 1, sum;
    begin();
    MPI_Comm comm = MPI_COMM_WORLD;
    collectives(comm), shrink_to(7, &comm);
    window_request(comm), shrink_to(6, &comm);
    window(comm, 0), shrink_to(5, &comm);
    window(comm, 1), shrink_to(4, &comm);
    file(comm), shrink_to(3, &comm);
    revoked_while_opening(comm);
    aborting_alone(comm), shrink_to(2, &comm);
    EXPECT(MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
    EXPECT(sum, 2);
    return MPI_Finalize();
}
