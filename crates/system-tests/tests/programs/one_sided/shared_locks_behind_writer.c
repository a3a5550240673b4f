/*
 * Shared locks do not conflict, even while an exclusive one is waited for. Ranks 0 and 1 read, and
 * each needs the other to get a lock before it lets go of its own. Ranks 2 and 3 write.
 *
 * ranks: 4
 */
#include "kinds.h"
#include <unistd.h>

enum { TO_QUEUE_US = 20000, HANDOVERS = 40 };
static int rank;

static void lock(const Window *w, int target, int all) {
    all ? MPI_Win_lock_all(0, w->win) : MPI_Win_lock(MPI_LOCK_SHARED, target, 0, w->win);
}

static void unlock(const Window *w, int target, int all) { all ? MPI_Win_unlock_all(w->win) : MPI_Win_unlock(target, w->win); }

static int get(const Window *w, int target) {
    int value = -1;
    MPI_Get(&value, 1, MPI_INT, target, w->bases[target], 1, MPI_INT, w->win);
    MPI_Win_flush(target, w->win);
    return value;
}

static void put(const Window *w, int target, int value) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, w->win);
    MPI_Put(&value, 1, MPI_INT, target, w->bases[target], 1, MPI_INT, w->win);
    MPI_Win_unlock(target, w->win);
}

/* The first locks are held by now. */
static void let_writers_queue(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank < 2) usleep(TO_QUEUE_US);
}

/* Each reader holds target `rank` of `windows[rank]`, and then takes what the other holds. */
static void crosswise(const Window *windows[2], int all, int value) {
    int mine = rank % 2, other = 1 - mine;
    if (rank < 2) lock(windows[mine], mine, all);
    int before = rank < 2 ? get(windows[mine], mine) : 0;
    let_writers_queue();
    if (rank < 2) {
        lock(windows[other], other, all);
        MPI_Sendrecv_replace(&before, 1, MPI_INT, other, 0, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT(get(windows[other], other), before);
        unlock(windows[other], other, all);
        unlock(windows[mine], mine, all);
    } else {
        put(windows[mine], mine, value);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    lock(windows[mine], mine, 0);
    EXPECT(get(windows[mine], mine), value);
    unlock(windows[mine], mine, 0);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* The lock is never free: a reader leaves only when the other has written to say that it is in. */
static void hand_over(const Window *w, int target, int all, int value) {
    if (rank == 0) lock(w, target, all);
    let_writers_queue();
    if (rank >= 2) put(w, target, value);
    for (int turn = 0; turn < HANDOVERS && rank < 2; turn++) {
        if (turn % 2 == rank) {
            MPI_Recv(NULL, 0, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            unlock(w, target, all);
            MPI_Send(NULL, 0, MPI_INT, 1 - rank, 1, MPI_COMM_WORLD);
        } else {
            lock(w, target, all);
            CHECK(get(w, target) != value);
            MPI_Sendrecv(NULL, 0, MPI_INT, 1 - rank, 0, NULL, 0, MPI_INT, 1 - rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
    if (rank == 0) unlock(w, target, all);
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    rank = world_rank();
    for (int kind = 0; kind < KINDS; kind++) {
        Window a = open_window(kind, sizeof(int)), b = open_window(kind, sizeof(int));
        crosswise((const Window *[]){&a, &a}, 0, 1);
        crosswise((const Window *[]){&a, &b}, 0, 2);
        crosswise((const Window *[]){&a, &b}, 1, 3);
        hand_over(&a, 1, 0, 4);
        hand_over(&a, 2, 1, 5);
        close_window(&a), close_window(&b);
    }
    return MPI_Finalize();
}
