/*
 * A rank that stays out of MPI for longer than the timeout is not lost, whether it has yet to take
 * a connection or has let one fill up.
 *
 * ranks: 2
 * variants: tcp
 * options: --mca btl_tcp_timeout 1
 */
#include "check.h"
#include <unistd.h>

enum { MESSAGES = 200, BYTES = 60000 };
static char data[BYTES];

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    for (int round = 0; round < 2; round++) {
        if (world_rank() == 1) usleep(1300000);
        for (int i = 0; i < MESSAGES; i++) {
            data[BYTES - 1] = world_rank() == 0 ? i : -1;
            if (world_rank() == 0) MPI_Send(data, BYTES, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
            else MPI_Recv(data, BYTES, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            EXPECT(data[BYTES - 1], (char)i);
        }
    }
    return MPI_Finalize();
}
