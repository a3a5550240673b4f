/*
 * A program with megabytes of thread-local data, as OpenMP's threadprivate arrays are, is the target
 * of one-sided calls with deeply nested datatypes while it stays outside MPI.
 *
 * ranks: 2
 */
#include "check.h"
#include <unistd.h>

enum { N = 10000, DEPTH = 100, COUNT = N + DEPTH - 1 };
static __thread volatile char scratch[12 << 20];
static int memory[4 * N], ones[COUNT], old[COUNT];

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    scratch[argc] = 1;
    MPI_Datatype type, outer;
    MPI_Type_vector(N, 1, 2, MPI_INT, &type);
    for (int level = 1; level < DEPTH; level++) {
        MPI_Aint places[] = {0, 8 * (N + level)};
        MPI_Type_create_struct(2, (int[]){1, 1}, places, (MPI_Datatype[]){type, MPI_INT}, &outer);
        MPI_Type_free(&type);
        type = outer;
    }
    MPI_Type_commit(&type);
    for (int i = 0; i < COUNT; i++) ones[i] = 1;
    MPI_Win window;
    MPI_Win_create(memory, sizeof memory, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    if (world_rank() == 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
        MPI_Accumulate(ones, COUNT, MPI_INT, 1, 0, 1, type, MPI_SUM, window);
        MPI_Get_accumulate(ones, COUNT, MPI_INT, old, COUNT, MPI_INT, 1, 0, 1, type, MPI_SUM, window);
        MPI_Win_unlock(1, window);
        EXPECT(old[COUNT - 1], 1);
        fclose(fopen("done", "w"));
    }
    while (access("done", F_OK) != 0) usleep(1000);
    MPI_Win_free(&window);
    if (world_rank() == 1) EXPECT(memory[0], 2);
    MPI_Type_free(&type);
    return MPI_Finalize();
}
