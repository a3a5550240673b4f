/*
 * Worker threads often ask for their rank under MPI_THREAD_FUNNELED, to label what they print.
 * That must not disturb the main thread's messages.
 *
 * ranks: 2
 * variants: standard openmpi tcp
 * options: --bind-to none
 */
#include "check.h"
#include <pthread.h>
#include <stdatomic.h>

static atomic_int is_over;
static int rank;

static void *ask(void *unused) {
    while (!is_over) CHECK(world_rank() == rank && world_size() == 2);
    return unused;
}

int main(int argc, char **argv) {
    int provided;
    pthread_t worker;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    rank = world_rank();
    /* With one asker, the sender's core is free for it whenever the ring is full. */
    if (rank == 1) pthread_create(&worker, NULL, ask, NULL);
    for (int i = 0; i < 100000; i++) {
        int value = rank == 0 ? i : -1;
        if (rank == 0) MPI_Send(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        else MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT(value, i);
    }
    is_over = 1;
    if (rank == 1) pthread_join(worker, NULL);
    return MPI_Finalize();
}
