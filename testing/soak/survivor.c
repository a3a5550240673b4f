/*
 * survivor SEED: does seeded work of every kind while ranks are killed, until the file `stop` exists.
 * Whatever a call says it has delivered must be right. Each survivor prints a digest of all that was agreed.
 */
#include <mpi.h>
#include <mpi-ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST = 100000, WENT_WELL = 1, GOES_ON = 2 };

static MPI_Comm comm = MPI_COMM_WORLD;
static int rank, size, round_number, count, out[MOST], in[MOST];

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "round %d: wrong: %s\n", round_number, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

/* Passes on a call's result. Only a death excuses an error, and the others are told at once. */
static int failed(int code) {
    int class = MPI_SUCCESS;
    char text[MPI_MAX_ERROR_STRING];
    if (!code) return 0;
    MPI_Error_string(code, text, &class);
    MPI_Error_class(code, &class);
    require(class == MPIX_ERR_PROC_FAILED || class == MPIX_ERR_PROC_FAILED_PENDING || class == MPIX_ERR_REVOKED, text);
    MPIX_Comm_revoke(comm);
    return 1;
}

static int expect_data_of(int sender, int times, const char *what) {
    for (int at = 0; at < count; at++) require(in[at] == sender + times * (round_number + at), what);
    return 0;
}

static int ring(int source) {
    MPI_Request requests[2];
    MPI_Irecv(in, count, MPI_INT, source, round_number, comm, &requests[0]);
    MPI_Issend(out, count, MPI_INT, (rank + 1) % size, round_number, comm, &requests[1]);
    int error = failed(MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
    /* A wildcard that was interrupted is failed by the revocation. */
    error |= failed(MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
    error |= failed(MPI_Wait(&requests[1], MPI_STATUS_IGNORE));
    return error || expect_data_of((rank + size - 1) % size, 1, "a message");
}

static int broadcast(int root) {
    return failed(MPI_Bcast(rank == root ? out : in, count, MPI_INT, root, comm)) ||
        (rank != root && expect_data_of(root, 1, "a broadcast"));
}

static int sum(void) {
    return failed(MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, comm)) ||
        expect_data_of(size * (size - 1) / 2, size, "a sum");
}

static int split(void) {
    MPI_Comm half;
    if (failed(MPI_Comm_split(comm, rank % 2, 0, &half))) return 1;
    return failed(MPI_Comm_free(&half));
}

static int window(int target, int is_allocated) {
    static int memory[MOST];
    int *base = memory;
    MPI_Win win;
    if (failed(is_allocated ? MPI_Win_allocate(sizeof memory, 1, MPI_INFO_NULL, comm, &base, &win)
                            : MPI_Win_create(base, sizeof memory, 1, MPI_INFO_NULL, comm, &win))) return 1;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    int error = failed(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win)) ||
        failed(MPI_Put(out, count, MPI_INT, target, 0, count, MPI_INT, win)) || failed(MPI_Win_flush(target, win)) ||
        failed(MPI_Get(in, count, MPI_INT, target, 0, count, MPI_INT, win)) || failed(MPI_Win_unlock(target, win)) ||
        expect_data_of(rank, 1, "a window");
    return failed(MPI_Win_free(&win)) || error;
}

static int file(void) {
    MPI_File handle;
    MPI_Offset start = (MPI_Offset)(rank + 1) % size * count * sizeof *in;
    if (failed(MPI_File_open(comm, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &handle))) return 1;
    int error = failed(MPI_File_write_ordered(handle, out, count, MPI_INT, MPI_STATUS_IGNORE)) ||
        failed(MPI_Barrier(comm)) || failed(MPI_File_read_at_all(handle, start, in, count, MPI_INT, MPI_STATUS_IGNORE)) ||
        expect_data_of((rank + 1) % size, 1, "a file");
    return failed(MPI_File_close(&handle)) || error;
}

static int work(void) {
    int kind = rand() % 8, one = rand() % size;
    count = rand() % 4 ? 1 + rand() % 40 : 1 + rand() % MOST;
    for (int at = 0; at < count; at++) out[at] = rank + round_number + at, in[at] = -1;
    switch (kind) {
    case 0: return ring((rank + size - 1) % size);
    case 1: return ring(MPI_ANY_SOURCE);
    case 2: return broadcast(one);
    case 3: return sum();
    case 4: return split();
    case 5: return window(one, 0);
    case 6: return window(one, 1);
    default: return file();
    }
}

int main(int argc, char **argv) {
    unsigned digest = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    printf("process %d\n", getpid()), fflush(stdout);
    for (int flag = GOES_ON; flag & GOES_ON; round_number++) {
        MPI_Comm_rank(comm, &rank), MPI_Comm_size(comm, &size);
        srand(atoi(argv[1]) * 100003 + round_number);
        flag = (work() ? 0 : WENT_WELL) | (access("stop", F_OK) ? GOES_ON : 0);
        int has_lost_rank = MPIX_Comm_agree(comm, &flag) != MPI_SUCCESS;
        digest = digest * 31 + size * 8 + flag * 2 + has_lost_rank;
        if (has_lost_rank || !(flag & WENT_WELL)) {
            MPI_Comm old = comm;
            require(MPIX_Comm_shrink(old, &comm) == MPI_SUCCESS, "shrinking");
            if (old != MPI_COMM_WORLD) MPI_Comm_free(&old);
        }
    }
    MPI_Finalize();
    printf("survivor %d agreed on %u\n", getpid(), digest);
    return 0;
}
