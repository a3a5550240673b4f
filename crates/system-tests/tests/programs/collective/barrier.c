/*
 * Nobody leaves a barrier before the last rank enters it. The ranks of one host share a clock.
 *
 * ranks: 3
 * variants: standard tcp
 */
#include "check.h"
#include <unistd.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    for (int round = 0; round < 6; round++) {
        if (world_rank() == round % world_size()) usleep(5000);
        double entered = MPI_Wtime();
        MPI_Barrier(MPI_COMM_WORLD);
        double left = MPI_Wtime();
        MPI_Allreduce(MPI_IN_PLACE, &entered, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        CHECK(entered <= left, "round %d", round);
    }
    return MPI_Finalize();
}
