/*
 * Nobody leaves a fence before every rank's operations are complete at every target. So any rank can read
 * their effects at once, even through another window on the same memory.
 *
 * ranks: 2
 * ranks: 4
 * ranks: 5
 * variants: standard tcp tiny
 */
#include "kinds.h"

enum { ROUNDS = 150, LONGEST = 9000 };

static int memory[LONGEST], data[LONGEST];

/* What a rank has fetched into its own window is there for all to read in the next epoch. */
static void fetch_into_window(MPI_Win win, int round) {
    int rank = world_rank(), size = world_size(), fetcher = round % size;
    memory[0] = round * size + rank;
    MPI_Win_fence(0, win);
    if (rank == fetcher) MPI_Get(&memory[1], 1, MPI_INT, next_rank(), 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    MPI_Get(data, 1, MPI_INT, fetcher, 1, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    EXPECT(data[0], round * size + (fetcher + 1) % size, "round %d", round);
}

int main(int argc, char **argv) {
    MPI_Win fenced, locked;
    MPI_Init(&argc, &argv);
    int rank = world_rank(), size = world_size();
    MPI_Win_create(memory, sizeof memory, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &fenced);
    MPI_Win_create(memory, sizeof memory, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &locked);
    MPI_Win_lock_all(0, locked);
    for (int round = 1; round <= ROUNDS; round++) {
        /* The last value is added to by one rank that changes, or by all. */
        int count = round % 3 ? 1 + round : LONGEST, are_all = round % 7 == 0, seen;
        for (int i = 0; i < count; i++) data[i] = round;
        memory[count - 1] = 0;
        MPI_Win_fence(0, fenced);
        for (int target = 0; target < size; target++)
            if (are_all || target == (rank + round) % size)
                MPI_Accumulate(data, count, MPI_INT, target, 0, count, MPI_INT, MPI_SUM, fenced);
        MPI_Win_fence(0, fenced);
        for (int target = 0; target < size; target++) {
            MPI_Get(&seen, 1, MPI_INT, target, count - 1, 1, MPI_INT, locked);
            MPI_Win_flush(target, locked);
            EXPECT(seen, are_all ? size * round : round, "round %d, rank %d", round, target);
        }
        MPI_Barrier(MPI_COMM_WORLD);
        fetch_into_window(fenced, round);
    }
    MPI_Win_unlock_all(locked);
    MPI_Win_free(&locked), MPI_Win_free(&fenced);
    return MPI_Finalize();
}
