/*
 * Several threads exchange messages of every protocol while another sleeps in a receive.
 *
 * ranks: 2
 * variants: standard tcp tiny
 */
#include "check.h"
#include <pthread.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 30, LARGE = 100000, WAKE_UP = 99 };

static void *exchange(void *argument) {
    int tag = (long)argument, other = 1 - world_rank();
    char *data = malloc(LARGE);
    for (int round = 0; round < ROUNDS; round++) {
        int bytes = round % 7 == 0 ? LARGE : round % 3 == 0 ? 5000 : 8;
        memset(data, other == 1 ? round + tag : -1, bytes);
        if (other == 1) MPI_Send(data, bytes, MPI_CHAR, other, tag, MPI_COMM_WORLD);
        MPI_Recv(data, bytes, MPI_CHAR, other, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT(data[bytes - 1], round + tag);
        /* Long enough for the other rank's threads to fall asleep. */
        if (other == 0 && round % 15 == 0) usleep(30000);
        if (other == 0) MPI_Ssend(data, bytes, MPI_CHAR, other, tag, MPI_COMM_WORLD);
    }
    free(data);
    return NULL;
}

static void *sleep_in_receive(void *value) {
    MPI_Recv(value, 1, MPI_INT, MPI_ANY_SOURCE, WAKE_UP, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

int main(int argc, char **argv) {
    int provided, received = -1;
    pthread_t sleeper, threads[THREADS];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    pthread_create(&sleeper, NULL, sleep_in_receive, &received);
    for (long i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, exchange, (void *)i);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    MPI_Send(&provided, 1, MPI_INT, world_rank(), WAKE_UP, MPI_COMM_WORLD);
    pthread_join(sleeper, NULL);
    EXPECT(received, MPI_THREAD_MULTIPLE);
    return MPI_Finalize();
}
