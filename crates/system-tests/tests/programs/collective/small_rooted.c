/*
 * Small collectives on plain buffers, around the sizes at which a rank changes its path, with
 * other traffic between them and with ranks that run far ahead.
 *
 * ranks: 1 3 6
 * variants: standard tcp tiny
 */
#include "check.h"
#include <unistd.h>

enum { LONGEST = 1025, MAX_RANKS = 8, FLOOD = 3000 };
static int mine[LONGEST], result[LONGEST], all[MAX_RANKS * LONGEST];

static int value(int rank, int root, int at) { return 100000 * rank + 10000 * root + at; }

static void each_kind(MPI_Comm comm, int root, int count) {
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    for (int at = 0; at < count; at++) result[at] = mine[at] = value(rank, root, at);
    MPI_Bcast(result, count, MPI_INT, root, comm);
    for (int at = 0; at < count; at++) EXPECT(result[at], value(root, root, at));
    MPI_Gather(mine, count, MPI_INT, all, count, MPI_INT, root, comm);
    for (int at = 0; at < size * count && rank == root; at++) EXPECT(all[at]++, value(at / count, root, at % count));
    MPI_Scatter(all, count, MPI_INT, result, count, MPI_INT, root, comm);
    for (int at = 0; at < count; at++) EXPECT(result[at], mine[at] + 1);
    MPI_Barrier(comm);
    MPI_Reduce(mine, result, count, MPI_INT, MPI_MAX, root, comm);
    for (int at = 0; at < count; at++) EXPECT(result[at], rank == root ? value(size - 1, root, at) : mine[at] + 1);
    MPI_Allreduce(mine, result, count, MPI_INT, MPI_MIN, comm);
    MPI_Allreduce(MPI_IN_PLACE, mine, count, MPI_INT, MPI_SUM, comm);
    for (int at = 0; at < count; at++) {
        EXPECT(result[at], value(0, root, at));
        EXPECT(mine[at], size * value(0, root, at) + 50000 * size * (size - 1));
    }
}

/* The root's message to each rank lies in their ring before its broadcast, and is received after it. */
static void behind_a_message(int rank, int size) {
    int word = rank, message = -1;
    MPI_Request sends[MAX_RANKS];
    for (int to = 0; to < size && rank == 0; to++) MPI_Isend(&size, 1, MPI_INT, to, 0, MPI_COMM_WORLD, &sends[to]);
    MPI_Bcast(&word, 1, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Recv(&message, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 0) MPI_Waitall(size, sends, MPI_STATUSES_IGNORE);
    CHECK(word == 0 && message == size);
}

/* More broadcasts than a ring holds, while its reader is away. */
static void flood(int rank, int size) {
    if (rank == size - 1) usleep(20000);
    for (int round = 0; round < FLOOD; round++) {
        int word = rank == 0 ? round : -1;
        MPI_Bcast(&word, 1, MPI_INT, 0, MPI_COMM_WORLD);
        EXPECT(word, round);
    }
}

int main(int argc, char **argv) {
    static const int COUNTS[] = {1, 8, 9, 1024, LONGEST, 0, 2};
    MPI_Comm reversed;
    MPI_Init(&argc, &argv);
    int rank = world_rank(), size = world_size(), word = 0;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    for (int which = 0; which < 7; which++) {
        for (int root = 0; root < size; root++) {
            each_kind(MPI_COMM_WORLD, root, COUNTS[which]);
            each_kind(reversed, root, COUNTS[which]);
        }
    }
    behind_a_message(rank, size);
    flood(rank, size);
    MPI_Comm_set_errhandler(reversed, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Bcast(&word, 1, MPI_INT, size, reversed), MPI_ERR_ROOT);
    EXPECT_ERROR(MPI_Gather(&word, 1, MPI_INT, all, 1, MPI_INT, -7, reversed), MPI_ERR_ROOT);
    MPI_Comm_free(&reversed);
    return MPI_Finalize();
}
