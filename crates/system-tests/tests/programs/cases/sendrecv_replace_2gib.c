/*
 * MPI_Sendrecv_replace swaps buffers just under, at and just over 2 GiB, where the byte count
 * stops fitting in an int. Needs about 4 GiB of memory per rank.
 *
 * ranks: 2
 * variants: standard tcp
 * seconds: 300
 */
#include "check.h"

static int rank;

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    EXPECT(size, 2, "number of ranks");

    enum { EDGE = SCALED(1 << 28, 1 << 16) };
    const int counts[] = {EDGE - 1, EDGE, EDGE + 3}, peer = 1 - rank;
    double *data = malloc((counts[2] + 1ul) * sizeof(double));
    EXPECT(data != NULL, 1, "buffer allocated");

    for (int c = 0; c < 3; c++) {
        int n = counts[c], received;
        MPI_Status status;
        for (int i = 0; i <= n; i++) data[i] = 2.0 * i + rank;
        MPI_Sendrecv_replace(data, n, MPI_DOUBLE, peer, c, peer, c, MPI_COMM_WORLD, &status);
        MPI_Get_count(&status, MPI_DOUBLE, &received);
        EXPECT(received, n, "count in the status");
        for (int i = 0; i < n; i++)
            EXPECT(data[i] == 2.0 * i + peer, 1, "count %d: element %d (%.17g) is the peer's", n, i, data[i]);
        EXPECT(data[n] == 2.0 * n + rank, 1, "count %d: the element past the end is untouched", n);
    }

    free(data);
    MPI_Finalize();
    return 0;
}
