/*
 * The last sends of a burst, and the very first of a job, leave while their sender stays out of MPI.
 *
 * ranks: 2
 * variants: standard tcp
 */
#include "check.h"
#include <unistd.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    for (int round = 0; round < 5; round++) {
        char arrived[32];
        snprintf(arrived, sizeof arrived, "arrived-%d", round);
        for (int i = 0, got; i < 1 + 25 * round; i++) {
            if (world_rank() == 0) {
                MPI_Send(&i, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
            } else {
                MPI_Recv(&got, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
                EXPECT(got, i);
            }
        }
        if (world_rank() == 1) fclose(fopen(arrived, "w"));
        while (access(arrived, F_OK) != 0) usleep(1000);
    }
    return MPI_Finalize();
}
