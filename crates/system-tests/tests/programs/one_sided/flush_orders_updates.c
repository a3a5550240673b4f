/*
 * What a flush has completed is visible before a later read. Each of two ranks raises its own flag,
 * flushes, and reads the other's: in no round may both miss it.
 *
 * ranks: 2
 * variants: standard mpich openmpi tcp
 */
#include "kinds.h"

enum { PUT, ACCUMULATE, FETCH_AND_OP, COMPARE_AND_SWAP, WAYS };
enum { ROUNDS = 4000, LINE = 64 };

static void raise_flag(int way, MPI_Aint at, MPI_Win win) {
    static const int zero = 0, one = 1;
    int me = world_rank(), old;
    if (way == PUT) MPI_Put(&one, 1, MPI_INT, me, at, 1, MPI_INT, win);
    if (way == ACCUMULATE) MPI_Accumulate(&one, 1, MPI_INT, me, at, 1, MPI_INT, MPI_SUM, win);
    if (way == FETCH_AND_OP) MPI_Fetch_and_op(&one, &old, MPI_INT, me, at, MPI_SUM, win);
    if (way == COMPARE_AND_SWAP) MPI_Compare_and_swap(&one, &zero, &old, MPI_INT, me, at, win);
    MPI_Win_flush(me, win);
}

int main(int argc, char **argv) {
    static int seen[ROUNDS];
    MPI_Init(&argc, &argv);
    int peer = next_rank();
    for (int way = 0; way < WAYS; way++) {
        Window w = open_window(SHARED, ROUNDS * LINE);
        MPI_Win_lock_all(0, w.win);
        for (int round = 0; round < ROUNDS; round++) {
            if (round % 16 == 0) MPI_Barrier(MPI_COMM_WORLD);
            raise_flag(way, round * LINE, w.win);
            MPI_Get(&seen[round], 1, MPI_INT, peer, round * LINE, 1, MPI_INT, w.win);
        }
        MPI_Win_unlock_all(w.win);
        MPI_Allreduce(MPI_IN_PLACE, seen, ROUNDS, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        for (int round = 0; round < ROUNDS; round++) CHECK(seen[round] > 0, "way %d, round %d", way, round);
        close_window(&w);
    }
    return MPI_Finalize();
}
