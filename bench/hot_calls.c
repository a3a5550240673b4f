/* Makes the commonest calls under Callgrind, on rank 0, with a dump named after each. Ranks past the second join
 * in the collectives only.
 * Rank 0 pauses before each measurement, so that what it receives has usually arrived. */
#include <mpi.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

enum { ROUNDS = 30, CALLS = 64, MANY = 1000 };
#define WORLD MPI_COMM_WORLD
#define EACH for (int i = 0; i < CALLS; i++)

#define MEASURE(name, statements) MEASURE_AFTER(usleep(2000), name, statements)
/* The first polls after a pause read the clock often, and how often depends on when it ticks. */
#define MEASURE_POLL(name, poll) MEASURE_AFTER(for (int i = 0; i < 4 * CALLS; i++) poll, name, EACH poll)
#define MEASURE_AFTER(prelude, name, statements) \
    if (rank == 0) {                             \
        prelude;                                 \
        CALLGRIND_TOGGLE_COLLECT;                \
        statements;                              \
        CALLGRIND_TOGGLE_COLLECT;                \
        CALLGRIND_DUMP_STATS_AT(name);           \
    }

int main(int argc, char **argv) {
    int rank;
    long out = 1, in[CALLS], *counter;
    MPI_Request requests[CALLS], many[MANY];
    MPI_Win window;
    MPI_Comm copy;
    MPI_Status status;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_dup(WORLD, &copy);
    MPI_Status_set_elements(&status, MPI_LONG, 1);
    MPI_Win_allocate(sizeof(long), sizeof(long), MPI_INFO_NULL, WORLD, &counter, &window);
    MPI_Win_lock_all(0, window);
    for (int round = 0; round < ROUNDS; round++) {
        MEASURE("64 send", EACH MPI_Send(&out, 1, MPI_LONG, 1, 0, WORLD));
        MEASURE("64 isend+waitall", EACH MPI_Isend(&out, 1, MPI_LONG, 1, 0, WORLD, &requests[i]);
                MPI_Waitall(CALLS, requests, MPI_STATUSES_IGNORE));
        for (int batch = 0; batch < 2 && rank == 1; batch++)
            EACH MPI_Recv(in, 1, MPI_LONG, 0, 0, WORLD, MPI_STATUS_IGNORE);

        MEASURE("64 recv", EACH MPI_Recv(in, 1, MPI_LONG, 1, 0, WORLD, MPI_STATUS_IGNORE));
        MEASURE("64 irecv+waitall", EACH MPI_Irecv(&in[i], 1, MPI_LONG, 1, 0, WORLD, &requests[i]);
                MPI_Waitall(CALLS, requests, MPI_STATUSES_IGNORE));
        for (int batch = 0; batch < 2 && rank == 1; batch++)
            EACH MPI_Send(&out, 1, MPI_LONG, 0, 0, WORLD);

        MPI_Barrier(WORLD); /* Or the others' part of the next would have come early. */
        MEASURE("1 barrier", MPI_Barrier(WORLD)) else MPI_Barrier(WORLD);
        MEASURE("1 allreduce", MPI_Allreduce(&out, in, 1, MPI_LONG, MPI_SUM, WORLD))
        else MPI_Allreduce(&out, in, 1, MPI_LONG, MPI_SUM, WORLD);

        MPI_Request unanswered;
        MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 2, WORLD, &unanswered);
        MEASURE_POLL("64 iprobe", MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, (int *)in, MPI_STATUS_IGNORE));
        MEASURE_POLL("64 testany", MPI_Testany(1, &unanswered, (int *)in, (int *)&in[1], MPI_STATUS_IGNORE));
        for (int i = 0; i < MANY; i++) many[i] = i < MANY - 1 ? MPI_REQUEST_NULL : unanswered;
        MEASURE_POLL("64 testall-of-1000", MPI_Testall(MANY, many, (int *)in, MPI_STATUSES_IGNORE));
        MPI_Cancel(&unanswered);
        MPI_Wait(&unanswered, MPI_STATUS_IGNORE);

        MEASURE("64 rank+size+count", EACH {
            MPI_Comm_rank(copy, (int *)in);
            MPI_Type_size(MPI_LONG, (int *)in);
            MPI_Get_count(&status, MPI_LONG, (int *)in);
        });

        MEASURE("64 fetch-add+flush", EACH {
            MPI_Fetch_and_op(&out, in, MPI_LONG, 1, 0, MPI_SUM, window);
            MPI_Win_flush(1, window);
        });
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    MPI_Comm_free(&copy);
    return MPI_Finalize();
}
