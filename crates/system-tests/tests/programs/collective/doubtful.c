/*
 * What the standard forbids but can mean only one thing runs, whatever the error handler. With an argument, the
 * program expects coll_strict, which refuses it.
 *
 * ranks: 2 3
 */
#include "check.h"

enum { BLOCK = 40000 };

static int is_strict;

static int ran(int code, int strict_class) {
    EXPECT_ERROR(code, is_strict ? strict_class : MPI_SUCCESS);
    return !is_strict;
}

static void one_buffer(MPI_Comm comm, int rank, int size) {
    static int blocks[3 * BLOCK];
    int all[3] = {0}, counts[] = {BLOCK, BLOCK, BLOCK}, places[] = {0, BLOCK, 2 * BLOCK};
    all[rank] = rank + 1;
    if (ran(MPI_Allgather(&all[rank], 1, MPI_INT, all, 1, MPI_INT, comm), MPI_ERR_BUFFER)) EXPECT(all[1], 2);
    if (ran(MPI_Allreduce(all, all, 2, MPI_INT, MPI_SUM, comm), MPI_ERR_BUFFER)) EXPECT(all[1], 2 * size);
    if (ran(MPI_Reduce_local(all, all, 2, MPI_INT, MPI_SUM), MPI_ERR_BUFFER)) EXPECT(all[1], 4 * size);
    for (int i = 0; i < size * BLOCK; i++) blocks[i] = rank;
    if (ran(MPI_Alltoallv(blocks, counts, places, MPI_INT, blocks, counts, places, MPI_INT, comm), MPI_ERR_BUFFER))
        for (int i = 0; i < size * BLOCK; i++) EXPECT(blocks[i], i / BLOCK);
}

static void doubtful_calls(MPI_Comm comm) {
    int rank = world_rank(), size = world_size(), data[2] = {rank, rank};
    unsigned char one = 1, sum;
    one_buffer(comm, rank, size);
    if (ran(MPI_Allreduce(&one, &sum, 1, MPI_BYTE, MPI_SUM, comm), MPI_ERR_OP)) EXPECT(sum, size);
    ran(MPI_Bcast(data, rank == size - 1 ? 2 : 1, MPI_INT, 0, comm), rank == size - 1 ? MPI_ERR_OTHER : MPI_SUCCESS);
    CHECK(data[0] == 0 && data[1] == rank);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    is_strict = argc > 1;
    if (!is_strict) doubtful_calls(MPI_COMM_WORLD);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    doubtful_calls(MPI_COMM_WORLD);
    return MPI_Finalize();
}
