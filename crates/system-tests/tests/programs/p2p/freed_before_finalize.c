/*
 * A send that was freed just before MPI_Finalize still arrives, and sends that nobody receives do
 * not keep their rank from ending.
 *
 * ranks: 3
 * variants: standard tcp tiny
 */
#include "check.h"
#include <unistd.h>

enum { LARGE = 4 << 20, UNWANTED = 20000 };
static char data[LARGE];

static void send_and_free(int bytes, int rank) {
    MPI_Request request;
    MPI_Isend(data, bytes, MPI_CHAR, rank, 0, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    if (world_rank() == 2) {
        memset(data, 5, LARGE);
        send_and_free(LARGE, 0);
        for (int i = 0; i < UNWANTED; i++) send_and_free(2000, 1);
    }
    if (world_rank() == 0) {
        MPI_Recv(data, LARGE, MPI_CHAR, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < LARGE; i++) EXPECT(data[i], 5);
    }
    /* Lets the ring to this rank fill. */
    if (world_rank() == 1) usleep(200000);
    return MPI_Finalize();
}
