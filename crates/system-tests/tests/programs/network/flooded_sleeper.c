/*
 * Several ranks flood one that is away from MPI, with more than any network holds for it. Every
 * message arrives, in order, and so it does again in a second flood.
 *
 * ranks: 4
 */
#include "check.h"
#include <unistd.h>

enum { MESSAGES = 300, COUNT = 2250 };
static int data[MESSAGES][COUNT];

int main(int argc, char **argv) {
    MPI_Request requests[MESSAGES];
    MPI_Init(&argc, &argv);
    for (int flood = 0; flood < 2; flood++) {
        MPI_Barrier(MPI_COMM_WORLD);
        if (world_rank() > 0) {
            for (int k = 0; k < MESSAGES; k++) {
                for (int i = 0; i < COUNT; i++) data[k][i] = (k * COUNT + i) * world_rank() + flood;
                MPI_Isend(data[k], COUNT, MPI_INT, 0, 0, MPI_COMM_WORLD, &requests[k]);
            }
            MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
            continue;
        }
        sleep(2);
        for (int k = 0; k < MESSAGES; k++)
            for (int sender = 1; sender < world_size(); sender++) {
                MPI_Recv(data[0], COUNT, MPI_INT, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
                for (int i = 0; i < COUNT; i++) EXPECT(data[0][i], (k * COUNT + i) * sender + flood, "in %d", k);
            }
    }
    return MPI_Finalize();
}
