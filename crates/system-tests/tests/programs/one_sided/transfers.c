/*
 * Put, get and accumulate move exactly the right bytes, for every kind of window and of epoch, at
 * sizes on both sides of each change of protocol, with gaps at the origin, the target, or both.
 *
 * ranks: 1 3
 */
#include "kinds.h"

enum { FENCE, POST_AND_WAIT, POST_AND_TEST, LOCK, LOCK_ALL, EPOCHS };
enum { MOST = 70000 };

static int origin[2 * MOST], result[2 * MOST + 2];

static void begin(int epoch, MPI_Win win) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (epoch == FENCE) MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    else if (epoch == LOCK) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next_rank(), 0, win);
    else if (epoch == LOCK_ALL) MPI_Win_lock_all(0, win);
    else {
        MPI_Group from = group_of(previous_rank()), to = group_of(next_rank());
        MPI_Win_post(from, 0, win);
        MPI_Win_start(to, 0, win);
        MPI_Group_free(&from);
        MPI_Group_free(&to);
    }
}

/* Afterwards this rank's memory and buffers are up to date. */
static void end(int epoch, MPI_Win win) {
    if (epoch == FENCE) MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    else if (epoch == LOCK) MPI_Win_unlock(next_rank(), win);
    else if (epoch == LOCK_ALL) MPI_Win_unlock_all(win);
    else MPI_Win_complete(win);
    if (epoch == POST_AND_WAIT) MPI_Win_wait(win);
    for (int done = 0; epoch == POST_AND_TEST && !done;) MPI_Win_test(win, &done);
    if (epoch >= LOCK) MPI_Barrier(MPI_COMM_WORLD);
}

static MPI_Datatype every(int step, int count) {
    MPI_Datatype type;
    MPI_Type_vector(count, 1, step, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

/* Item i is `times` the value that `rank` sends there, and what lies between and after is zero. */
static void verify(const int *items, int count, int step, int rank, int times, const char *what) {
    for (int i = 0; i < count * step + 2; i++) {
        int want = i % step == 0 && i < count * step ? times * (i / step * 8 + rank + 1) : 0;
        EXPECT(items[i], want, "%s, item %d", what, i);
    }
}

static void exchange(Window *w, int epoch, int count, int here, int there) {
    char what[100];
    snprintf(what, sizeof what, "kind %d, epoch %d, %d ints, steps %d and %d", w->kind, epoch, count, here, there);
    int *memory = (int *)w->memory + 1, to = next_rank();
    MPI_Aint at = w->bases[to] + sizeof(int);
    MPI_Datatype local = every(here, count), remote = every(there, count);
    memset(memory, 0, (2 * count + 2) * sizeof(int));
    memset(result, 0, (2 * count + 2) * sizeof(int));
    for (int i = 0; i < count; i++) origin[i * here] = i * 8 + world_rank() + 1;

    begin(epoch, w->win);
    MPI_Put(origin, 1, local, to, at, 1, remote, w->win);
    end(epoch, w->win);
    verify(memory, count, there, previous_rank(), 1, what);

    /* The second sees the first, since accumulates from one origin are ordered. */
    begin(epoch, w->win);
    MPI_Accumulate(origin, 1, local, to, at, 1, remote, MPI_SUM, w->win);
    MPI_Get_accumulate(origin, 1, local, result, 1, local, to, at, 1, remote, MPI_SUM, w->win);
    end(epoch, w->win);
    verify(result, count, here, world_rank(), 2, what);
    verify(memory, count, there, previous_rank(), 3, what);

    begin(epoch, w->win);
    MPI_Get(result, 1, local, to, at, 1, remote, w->win);
    MPI_Type_free(&local);
    MPI_Type_free(&remote);
    end(epoch, w->win);
    verify(result, count, here, world_rank(), 3, what);
    CHECK(memory[-1] == 0, "%s", what);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    const int counts[] = {1, 5, 1001, 4100};
    for (int kind = 0; kind < KINDS; kind++) {
        Window w = open_window(kind, (2 * MOST + 3) * sizeof(int));
        for (int epoch = 0; epoch < EPOCHS; epoch++)
            for (int size = 0; size < 4; size++) {
                /* Three kinds take the same path, so they share the cases out. */
                if (kind >= ON_ALLOC_MEM && kind <= SHARED && (size + epoch + kind) % 3) continue;
                int gaps = (size + epoch) % 3 + 1;
                exchange(&w, epoch, counts[size], 1, 1);
                exchange(&w, epoch, counts[size], 1 + gaps % 2, 1 + gaps / 2);
            }
        if (kind == CREATED) exchange(&w, LOCK, MOST - 1, 1, 1);
        close_window(&w);
    }
    MPI_Finalize();
    return 0;
}
