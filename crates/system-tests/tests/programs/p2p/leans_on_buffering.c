/*
 * Ranks that send far more than the unmatched budget before they receive still finish.
 *
 * ranks: 1 2
 * variants: standard tcp
 * options: --mca pml_unmatched_budget 1m
 */
#include "check.h"

enum { MESSAGES = 6000, INTS = 256 };

int main(int argc, char **argv) {
    int rank, data[INTS] = {0};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int peer = world_size() - 1 - rank;
    for (int i = 0; i < MESSAGES; i++) {
        data[INTS - 1] = i;
        MPI_Send(data, INTS, MPI_INT, peer, 0, MPI_COMM_WORLD);
    }
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Recv(data, INTS, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT(data[INTS - 1], i);
    }
    return MPI_Finalize();
}
