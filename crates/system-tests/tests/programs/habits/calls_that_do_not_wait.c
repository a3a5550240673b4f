/*
 * Calls that the standard allows to wait for another rank, but that neither Open MPI nor MPICH lets wait.
 *
 * ranks: 3
 * variants: standard mpich openmpi tcp
 */
#include "order.h"

enum { INTS = 250 };
static int out[3 * INTS], in[3 * INTS];

static void pass_to_first(void) {
    if (world_rank() == 2) MPI_Send(out, INTS, MPI_INT, 0, 0, MPI_COMM_WORLD);
    if (world_rank() == 0) MPI_Recv(in, INTS, MPI_INT, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    MPI_Comm world = MPI_COMM_WORLD, copy;
    MPI_Request request;
    int counts[] = {1, 1, 1}, places[] = {0, 1, 2}, zeros[3] = {0};
    MPI_Init(&argc, &argv);
    MPI_Barrier(world);

    DOES_NOT_WAIT(2, 0, pass_to_first());
    DOES_NOT_WAIT(0, 2, MPI_Bcast(out, INTS, MPI_INT, 0, world));
    DOES_NOT_WAIT(0, 2, MPI_Scatter(out, INTS, MPI_INT, in, INTS, MPI_INT, 0, world));
    DOES_NOT_WAIT(0, 2, MPI_Scatterv(out, counts, places, MPI_INT, in, 1, MPI_INT, 0, world));
    DOES_NOT_WAIT(2, 0, MPI_Gather(out, INTS, MPI_INT, in, INTS, MPI_INT, 0, world));
    DOES_NOT_WAIT(2, 0, MPI_Gatherv(out, 1, MPI_INT, in, counts, places, MPI_INT, 0, world));

    DOES_NOT_WAIT(2, 0, MPI_Bcast(out, 0, MPI_INT, 0, world));
    DOES_NOT_WAIT(0, 2, MPI_Reduce(out, in, 0, MPI_INT, MPI_SUM, 0, world));
    DOES_NOT_WAIT(0, 2, MPI_Allgather(out, 0, MPI_INT, in, 0, MPI_INT, world));
    DOES_NOT_WAIT(0, 2, MPI_Allgatherv(out, 0, MPI_INT, in, zeros, zeros, MPI_INT, world));
    DOES_NOT_WAIT(0, 2, MPI_Alltoall(out, 0, MPI_INT, in, 0, MPI_INT, world));

    DOES_NOT_WAIT(0, 2, MPI_Comm_idup(world, &copy, &request));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    DOES_NOT_WAIT(0, 2, MPI_Comm_free(&copy));

    out[63] = 7;
    MPI_Send(out, 64, MPI_INT, world_rank(), 0, world);
    MPI_Recv(in, 64, MPI_INT, world_rank(), 0, world, MPI_STATUS_IGNORE);
    EXPECT(in[63], 7);
    return MPI_Finalize();
}
