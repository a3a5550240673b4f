/*
 * A shared lock that is taken again and again needs no word from its target. It still yields to a writer,
 * wherever its last holder is by then, and still keeps a writer out during an epoch.
 *
 * ranks: 4
 */
#include "kinds.h"
#include <signal.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
enum { EPOCHS = 12, INTS = 30000, TO_QUEUE_US = 10000 };
static int rank, values[INTS];

/* The value that all of rank 0's window holds. */
static int read_all(const Window *w) {
    MPI_Get(values, INTS, MPI_INT, 0, w->bases[0], INTS, MPI_INT, w->win);
    MPI_Win_flush(0, w->win);
    for (int i = 0; i < INTS; i++) EXPECT(values[i], values[0], "int %d", i);
    return values[0];
}

static void read_often(const Window *w, int value) {
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        epoch % 2 ? MPI_Win_lock_all(0, w->win) : MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w->win);
        EXPECT(read_all(w), value);
        epoch % 2 ? MPI_Win_unlock_all(w->win) : MPI_Win_unlock(0, w->win);
    }
    MPI_Barrier(WORLD);
}

static void write_all(const Window *w, int value) {
    for (int i = 0; i < INTS; i++) values[i] = value;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w->win);
    MPI_Put(values, INTS, MPI_INT, 0, w->bases[0], INTS, MPI_INT, w->win);
    MPI_Win_unlock(0, w->win);
}

static void lock_a_stopped_target(const Window *w, const int *pids) {
    if (rank == 1) {
        kill(pids[0], SIGSTOP);
        for (int epoch = 0; epoch < EPOCHS; epoch++) MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w->win), MPI_Win_unlock(0, w->win);
        kill(pids[0], SIGCONT);
    }
    MPI_Barrier(WORLD);
}

static volatile sig_atomic_t is_told;
static void hear(int number) { is_told = number; }

/* The readers stay out of MPI until the writer has done. */
static void write_past_absent_readers(const Window *w, const int *pids, int writer, int value) {
    if (rank == writer) {
        write_all(w, value);
        for (int reader = 0; reader < world_size(); reader++) kill(pids[reader], SIGUSR1);
    }
    while (!is_told) usleep(1000);
    is_told = 0;
    MPI_Barrier(WORLD);
}

static void write_behind_an_open_epoch(const Window *w, int old, int value) {
    if (rank == 1) MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w->win);
    MPI_Barrier(WORLD);
    if (rank == 2) write_all(w, value);
    if (rank == 1) {
        usleep(TO_QUEUE_US);
        EXPECT(read_all(w), old);
        MPI_Win_unlock(0, w->win);
    }
    MPI_Barrier(WORLD);
}

/* What is put under a shared lock is in place before the next writer's data. */
static void put_under_a_shared_lock(const Window *w, int value) {
    for (int i = 0; i < INTS; i++) values[i] = -1;
    if (rank == 1) MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w->win);
    MPI_Barrier(WORLD);
    if (rank == 1) MPI_Put(values, INTS, MPI_INT, 0, w->bases[0], INTS, MPI_INT, w->win), MPI_Win_unlock(0, w->win);
    if (rank == 3) write_all(w, value);
    MPI_Barrier(WORLD);
}

int main(int argc, char **argv) {
    int pids[64];
    signal(SIGUSR1, hear);
    MPI_Init(&argc, &argv);
    rank = world_rank();
    MPI_Allgather(&(int){getpid()}, 1, MPI_INT, pids, 1, MPI_INT, WORLD);
    for (int kind = 0; kind < KINDS; kind++) {
        Window w = open_window(kind, sizeof values);
        read_often(&w, 0);
        lock_a_stopped_target(&w, pids);
        for (int writer = 0; writer < 2; writer++) write_past_absent_readers(&w, pids, writer, writer + 1), read_often(&w, writer + 1);
        write_behind_an_open_epoch(&w, 2, 3), read_often(&w, 3);
        put_under_a_shared_lock(&w, 4), read_often(&w, 4);
        /* The others may be freeing the window by the time that they are asked for the lock. */
        if (rank == 3) write_all(&w, 5);
        close_window(&w);
    }
    return MPI_Finalize();
}
