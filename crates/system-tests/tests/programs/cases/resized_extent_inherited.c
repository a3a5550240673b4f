/*
 * Bounds set by MPI_Type_create_resized carry into types built on it, with no padding for
 * alignment: an int resized to 6 bytes gives extents of 6, 12 and 18 in contiguous types.
 *
 * ranks: 1
 * variants: standard mpich openmpi tcp tiny small_shm
 */
#include "check.h"

static int rank;

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    MPI_Datatype resized, outer;
    MPI_Aint lower, extent;
    MPI_Type_create_resized(MPI_INT, 0, 6, &resized);
    MPI_Type_get_extent(resized, &lower, &extent);
    EXPECT(lower, 0, "lower bound of the resized int");
    EXPECT(extent, 6, "extent of the resized int");

    for (int n = 1; n <= 3; n++) {
        MPI_Type_contiguous(n, resized, &outer);
        MPI_Type_commit(&outer);
        MPI_Type_get_extent(outer, &lower, &extent);
        EXPECT(lower, 0, "lower bound of %d in a row", n);
        EXPECT(extent, 6 * n, "extent of %d in a row", n);
        MPI_Type_free(&outer);
    }

    MPI_Type_free(&resized);
    MPI_Finalize();
    return 0;
}
