/*
 * Collectives, constructors, windows and files return when a rank has died, and work again after a shrink.
 *
 * ranks: 7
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
    collectives(comm), shrink_to(6, &comm);
    window(comm, 0), shrink_to(5, &comm);
    window(comm, 1), shrink_to(4, &comm);
    file(comm), shrink_to(3, &comm);
    aborting_alone(comm), shrink_to(2, &comm);
    EXPECT(MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
    EXPECT(sum, 2);
    return MPI_Finalize();
}
