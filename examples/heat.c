/*
 * Heat spreads along a rod whose ends are held at zero. Each rank owns a piece of the rod and swaps
 * its edge cells with its neighbours at every step. The result is compared with the exact solution.
 *
 *     mpicc -O2 heat.c -o heat -lm && mpiexec -n 4 ./heat
 */
#include <math.h>
#include <mpi.h>
#include <stdio.h>

enum { CELLS = 100, STEPS = 10000 }; /* cells on each rank; cells 0 and CELLS + 1 mirror the neighbours */
static const double RATE = 0.25, PI = 3.14159265358979323846;

static void swap_edges(double *heat, int left, int right) {
    MPI_Sendrecv(&heat[1], 1, MPI_DOUBLE, left, 0, &heat[CELLS + 1], 1, MPI_DOUBLE, right, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Sendrecv(&heat[CELLS], 1, MPI_DOUBLE, right, 1, &heat[0], 1, MPI_DOUBLE, left, 1, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

static void diffuse(double *heat) {
    double before = heat[0];
    for (int i = 1; i <= CELLS; i++) {
        double here = heat[i];
        heat[i] += RATE * (before - 2 * here + heat[i + 1]);
        before = here;
    }
}

int main(int argc, char **argv) {
    int rank, size, length;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    /* Half a sine wave keeps its shape and only fades. */
    double heat[CELLS + 2] = {0}, angle = PI / (size * CELLS + 1);
    for (int i = 1; i <= CELLS; i++) heat[i] = sin(angle * (rank * CELLS + i));

    double start = MPI_Wtime();
    for (int step = 0; step < STEPS; step++) {
        swap_edges(heat, rank > 0 ? rank - 1 : MPI_PROC_NULL, rank < size - 1 ? rank + 1 : MPI_PROC_NULL);
        diffuse(heat);
    }

    double fading = pow(1 - 2 * RATE * (1 - cos(angle)), STEPS), error = 0;
    for (int i = 1; i <= CELLS; i++) error = fmax(error, fabs(heat[i] - fading * sin(angle * (rank * CELLS + i))));
    MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);

    if (rank == 0) {
        char library[MPI_MAX_LIBRARY_VERSION_STRING];
        MPI_Get_library_version(library, &length);
        printf("%s\n%d ranks took %d steps in %.3f s\n", library, size, STEPS, MPI_Wtime() - start);
        printf("The peak fell from 1 to %.4f; the largest error is %.1e\n", fading, error);
    }
    MPI_Finalize();
    return error < 1e-9 ? 0 : 1;
}
