/*
 * Several ranks flood one that is away from MPI, with more than any network holds for it. Every
 * message arrives, in order, and so it does again in a second flood. Then it matches more large
 * messages at once than any network has places for.
 *
 * ranks: 4
 */
#include "check.h"
#include <unistd.h>

enum { MESSAGES = 300, COUNT = 2250 };
static int data[MESSAGES][COUNT];

static void match_many(void) {
    enum { MANY = 1500, LARGE = 4200 };
    static MPI_Request requests[MANY];
    int *all = malloc(sizeof(int) * MANY * LARGE);
    for (int i = 0; i < MANY * LARGE; i++) all[i] = world_rank() == 1 ? i : -1;
    for (int k = 0; k < MANY && world_rank() == 1; k++)
        MPI_Isend(all + k * LARGE, LARGE, MPI_INT, 0, 1, MPI_COMM_WORLD, &requests[k]);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int k = 0; k < MANY && world_rank() == 0; k++)
        MPI_Irecv(all + k * LARGE, LARGE, MPI_INT, 1, 1, MPI_COMM_WORLD, &requests[k]);
    if (world_rank() <= 1) MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MANY * LARGE && world_rank() == 0; i++) EXPECT(all[i], i);
    free(all);
}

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
    match_many();
    return MPI_Finalize();
}
