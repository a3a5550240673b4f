/*
 * A target that makes no MPI call is still locked, read and written, and threads share a window.
 *
 * ranks: 2
 */
#include "kinds.h"
#include <pthread.h>
#include <sched.h>

enum { THREADS = 3, ROUNDS = 100, LARGE = 40000 };

static void reach_busy_target(Window *w) {
    static int data[LARGE];
    int one = 1, before = -1;
    if (world_rank() == 0) {
        while (((volatile int *)w->memory)[0] == 0) sched_yield();
        EXPECT(((volatile int *)w->memory)[LARGE], 5, "kind %d", w->kind);
        return;
    }
    data[LARGE - 1] = 5;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w->win);
    MPI_Accumulate(data, LARGE, MPI_INT, 0, w->bases[0] + sizeof(int), LARGE, MPI_INT, MPI_SUM, w->win);
    MPI_Win_flush(0, w->win);
    MPI_Fetch_and_op(&one, &before, MPI_INT, 0, w->bases[0], MPI_SUM, w->win);
    MPI_Win_unlock(0, w->win);
    EXPECT(before, 0, "kind %d", w->kind);
}

static void *count(void *argument) {
    Window *w = argument;
    for (int round = 0, one = 1, last = -1, before; round < ROUNDS; round++, last = before) {
        before = -1;
        MPI_Fetch_and_op(&one, &before, MPI_INT, 1, w->bases[1], MPI_SUM, w->win);
        MPI_Win_flush(1, w->win);
        CHECK(before > last, "kind %d", w->kind);
    }
    return NULL;
}

static void count_in_threads(Window *w) {
    pthread_t threads[THREADS];
    MPI_Win_lock_all(0, w->win);
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, count, w);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    MPI_Win_unlock_all(w->win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() == 1) EXPECT(*(int *)w->memory, 2 * THREADS * ROUNDS, "kind %d", w->kind);
}

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    for (int kind = 0; kind < KINDS; kind++) {
        Window w = open_window(kind, (LARGE + 1) * sizeof(int));
        reach_busy_target(&w);
        count_in_threads(&w);
        close_window(&w);
    }
    MPI_Finalize();
    return 0;
}
