/*
 * Empty blocks of a null buffer may have any displacement, even one that equals MPI_IN_PLACE.
 *
 * ranks: 2
 * variants: standard mpich openmpi
 */
#include "check.h"

int main(int argc, char **argv) {
    int counts[] = {0, 0}, places[] = {1, -1};
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT(MPI_Alltoallv(NULL, counts, places, MPI_BYTE, NULL, counts, places, MPI_BYTE, MPI_COMM_WORLD), MPI_SUCCESS);
    EXPECT(MPI_Allgatherv(NULL, 0, MPI_BYTE, NULL, counts, places, MPI_BYTE, MPI_COMM_WORLD), MPI_SUCCESS);
    return MPI_Finalize();
}
