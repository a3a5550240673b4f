/*
 * In-place MPI_Alltoallw and MPI_Ialltoallw exchange blocks of unequal length in full, whether a
 * block is described as several ints or as one derived item.
 *
 * ranks: 3
 * variants: standard mpich openmpi tcp tiny small_shm
 */
#include "check.h"

static int rank;

enum { RANKS = 3 };

static void exchange(int nonblocking, int derived) {
    int data[RANKS * 2 * RANKS], counts[RANKS], offsets[RANKS], used = 0;
    MPI_Datatype types[RANKS];
    for (int peer = 0; peer < RANKS; peer++) {
        int length = rank + peer + 1;
        offsets[peer] = used * sizeof(int);
        counts[peer] = derived ? 1 : length;
        types[peer] = MPI_INT;
        if (derived) {
            MPI_Type_contiguous(length, MPI_INT, &types[peer]);
            MPI_Type_commit(&types[peer]);
        }
        for (int i = 0; i < length; i++) data[used++] = 100 * rank + 10 * peer + i;
    }

    if (nonblocking) {
        MPI_Request request;
        MPI_Ialltoallw(MPI_IN_PLACE, NULL, NULL, NULL, data, counts, offsets, types, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Alltoallw(MPI_IN_PLACE, NULL, NULL, NULL, data, counts, offsets, types, MPI_COMM_WORLD);
    }

    used = 0;
    for (int peer = 0; peer < RANKS; peer++) {
        for (int i = 0; i < rank + peer + 1; i++)
            EXPECT(data[used++], 100 * peer + 10 * rank + i, "%s, %s, block %d, int %d",
                   nonblocking ? "nonblocking" : "blocking", derived ? "derived" : "plain", peer, i);
        if (derived) MPI_Type_free(&types[peer]);
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    EXPECT(size, 3, "number of ranks");

    for (int nonblocking = 0; nonblocking < 2; nonblocking++)
        for (int derived = 0; derived < 2; derived++) exchange(nonblocking, derived);

    MPI_Finalize();
    return 0;
}
