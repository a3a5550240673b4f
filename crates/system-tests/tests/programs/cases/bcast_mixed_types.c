/*
 * A broadcast needs only equal type signatures. The root and the other ranks describe the same
 * 10 to 10,000,000 ints differently: singly, in tens, or as one item.
 *
 * ranks: 4
 * variants: standard mpich openmpi tcp tiny small_shm
 * seconds: 300
 */
#include "check.h"

static int rank;

static void broadcast(int *data, int n, int root_group, int other_group, int root) {
    int group = rank == root ? root_group : other_group;
    MPI_Datatype type = MPI_INT;
    if (group > 1) {
        MPI_Type_contiguous(group, MPI_INT, &type);
        MPI_Type_commit(&type);
    }
    for (int i = 0; i < n; i++) data[i] = rank == root ? i + root : -1;
    data[n] = -2 - rank;
    MPI_Bcast(data, n / group, type, root, MPI_COMM_WORLD);
    for (int i = 0; i <= n; i++)
        EXPECT(data[i], i < n ? i + root : -2 - rank, "%d ints, grouped by %d at the root and %d elsewhere, int %d",
               n, root_group, other_group, i);
    if (group > 1) MPI_Type_free(&type);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    EXPECT(size, 4, "number of ranks");

    enum { LARGEST = SCALED(10000000, 100000) };
    int *data = malloc((LARGEST + 1) * sizeof(int));
    for (int n = 10; n <= LARGEST; n *= 10) {
        broadcast(data, n, 1, 10, 0);
        broadcast(data, n, 10, 1, 1);
        broadcast(data, n, 1, n, 2);
        broadcast(data, n, n, 1, 3);
    }

    free(data);
    MPI_Finalize();
    return 0;
}
