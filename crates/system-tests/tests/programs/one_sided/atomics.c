/*
 * Accumulating calls of all sizes are atomic against each other, locks exclude, and a rank that
 * spins on a window sees what others do.
 *
 * ranks: 1 4
 */
#include "kinds.h"

enum { ROUNDS = 16, WIDE = 1100 };

static void count_together(Window *w) {
    static long ones[WIDE];
    long one = 1, before = -1, last = -1, *memory = w->memory;
    for (int i = 0; i < WIDE; i++) ones[i] = 1;
    MPI_Win_lock_all(0, w->win);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Fetch_and_op(&one, &before, MPI_LONG, 0, w->bases[0], MPI_SUM, w->win);
        MPI_Win_flush_local(0, w->win);
        CHECK(before > last, "kind %d", w->kind);
        last = before;
        MPI_Accumulate(ones, WIDE, MPI_LONG, 0, w->bases[0], WIDE, MPI_LONG, MPI_SUM, w->win);
        for (long seen = 0, expected = -1; seen != expected;) {
            expected = seen;
            long next = expected + 1;
            MPI_Compare_and_swap(&next, &expected, &seen, MPI_LONG, 0, w->bases[0] + 8, w->win);
            MPI_Win_flush(0, w->win);
        }
    }
    MPI_Win_flush_local_all(w->win);
    MPI_Win_flush_all(w->win);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_sync(w->win);
    for (int i = 0; i < WIDE && world_rank() == 0; i++)
        EXPECT(memory[i], (i < 2 ? 2 : 1) * ROUNDS * world_size(), "kind %d, item %d", w->kind, i);
    MPI_Win_unlock_all(w->win);
}

/* Writers add one to two words in turn, and readers never see them differ. */
static void exclude(Window *w) {
    long pair[2];
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Win_lock(round % 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 0, 0, w->win);
        MPI_Get(pair, 2, MPI_LONG, 0, w->bases[0], 2, MPI_LONG, w->win);
        MPI_Win_flush(0, w->win);
        EXPECT(pair[0], pair[1], "kind %d", w->kind);
        for (int i = 0; i < 2 && round % 2 == 0; i++) {
            pair[i]++;
            MPI_Put(&pair[i], 1, MPI_LONG, 0, w->bases[0] + 8 * i, 1, MPI_LONG, w->win);
            MPI_Win_flush(0, w->win);
        }
        MPI_Win_unlock(0, w->win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() == 0) EXPECT(*(long *)w->memory, ROUNDS / 2 * world_size(), "kind %d", w->kind);
}

/* A token goes round, awaited by loads in one lap and by fetches in the next. */
static void pass_token(Window *w) {
    int me = world_rank(), to = next_rank();
    MPI_Win_lock_all(MPI_MODE_NOCHECK, w->win);
    for (long lap = 1, seen = 0; lap <= 4; lap++)
        for (int turn = 0; turn < 2; turn++) {
            if (turn == (me != 0)) {
                MPI_Accumulate(&lap, 1, MPI_LONG, to, w->bases[to], 1, MPI_LONG, MPI_REPLACE, w->win);
                MPI_Win_flush(to, w->win);
                continue;
            }
            while (seen < lap && lap % 2) {
                MPI_Win_sync(w->win);
                seen = *(volatile long *)w->memory;
            }
            while (seen < lap) {
                MPI_Fetch_and_op(NULL, &seen, MPI_LONG, me, w->bases[me], MPI_NO_OP, w->win);
                MPI_Win_flush(me, w->win);
            }
            EXPECT(seen, lap, "kind %d", w->kind);
        }
    MPI_Win_unlock_all(w->win);
}

/* A pair has padding, which is neither moved nor touched. */
static void find_largest(Window *w) {
    struct { short value; int rank; } mine[3], *memory = w->memory;
    for (int i = 0; i < 3; i++) mine[i].value = 1 + (world_rank() == i), mine[i].rank = world_rank();
    MPI_Win_fence(0, w->win);
    MPI_Accumulate(mine, 3, MPI_SHORT_INT, 0, w->bases[0], 3, MPI_SHORT_INT, MPI_MAXLOC, w->win);
    MPI_Win_fence(0, w->win);
    for (int i = 0; i < 3 && world_rank() == 0; i++) {
        EXPECT(memory[i].value, i < world_size() ? 2 : 1, "kind %d", w->kind);
        EXPECT(memory[i].rank, i < world_size() ? i : 0, "kind %d", w->kind);
        EXPECT((&memory[i].value)[1], 0, "kind %d", w->kind);
    }
}

static void use_requests(Window *w) {
    static int sent[WIDE], got[WIDE];
    int to = next_rank();
    MPI_Request requests[2];
    MPI_Win_lock(MPI_LOCK_SHARED, to, 0, w->win);
    for (int count = 1; count <= WIDE; count += WIDE - 1) {
        sent[count - 1] = 7;
        MPI_Rput(sent, count, MPI_INT, to, w->bases[to], count, MPI_INT, w->win, requests);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
        sent[count - 1] = 3;
        MPI_Win_flush(to, w->win);
        MPI_Raccumulate(sent, count, MPI_INT, to, w->bases[to], count, MPI_INT, MPI_PROD, w->win, requests);
        MPI_Rget_accumulate(sent, count, MPI_INT, got, count, MPI_INT, to, w->bases[to], count, MPI_INT, MPI_SUM,
                            w->win, requests + 1);
        MPI_Wait(requests + 1, MPI_STATUS_IGNORE);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
        EXPECT(got[count - 1], 21, "kind %d", w->kind);
        MPI_Win_flush(to, w->win);
        MPI_Rget(got, count, MPI_INT, to, w->bases[to], count, MPI_INT, w->win, requests);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
        EXPECT(got[count - 1], 24, "kind %d", w->kind);
    }
    MPI_Win_unlock(to, w->win);
}

/* Far more operations in one epoch than an origin keeps in flight. */
static void flood(Window *w) {
    long one = 1;
    MPI_Win_fence(0, w->win);
    for (int i = 0; i < 2500; i++)
        MPI_Accumulate(&one, 1, MPI_LONG, next_rank(), w->bases[next_rank()], 1, MPI_LONG, MPI_SUM, w->win);
    MPI_Win_fence(0, w->win);
    EXPECT(*(long *)w->memory, 2500, "kind %d", w->kind);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    void (*tests[])(Window *) = {count_together, exclude, pass_token, find_largest, use_requests, flood};
    for (int kind = 0; kind < KINDS; kind++)
        for (int test = 0; test < 6; test++) {
            if (tests[test] == flood && kind != CREATED) continue;
            Window w = open_window(kind, WIDE * sizeof(long));
            tests[test](&w);
            close_window(&w);
        }
    MPI_Finalize();
    return 0;
}
