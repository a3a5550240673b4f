/*
 * Where MPICH departs from the standard, its face does too, and the other faces do not.
 *
 * ranks: 2
 * variants: standard mpich openmpi
 */
#include "check.h"

#ifdef MPICH_VERSION
enum { ON_MPICH = 1 };
#else
enum { ON_MPICH = 0 };
#endif

int main(int argc, char **argv) {
    MPI_Comm line, point;
    MPI_Init(&argc, &argv);
    MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){2}, (int[]){0}, 0, &line);
    MPI_Cart_sub(line, (int[]){0}, &point);
    EXPECT(point == MPI_COMM_NULL, ON_MPICH && world_rank() == 1);

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(line, &handler);
    CHECK(handler == MPI_ERRORS_ARE_FATAL);
    if (ON_MPICH) EXPECT_ERROR(MPI_Send(NULL, 0, MPI_INT, 9, 0, line), MPI_ERR_RANK);
    return MPI_Finalize();
}
