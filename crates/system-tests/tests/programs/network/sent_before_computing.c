/*
 * A rank that is about to compute sends a long message's data before it is asked. The send still behaves
 * as any long one does: it waits for its receive, and can be cancelled until then.
 *
 * ranks: 2
 * variants: tcp
 * options: --mca mpi_overlap true --mca pml_unmatched_budget 2m
 */
#include "check.h"
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
/* All these together are more than the connection holds, and than the budget. */
enum { LENGTH = 200003, MESSAGES = 12 };
enum { LATE, CLAIMED, SCATTERED, TRUNCATED, WAYS };

static int data[MESSAGES][LENGTH], in[2 * LENGTH];
static MPI_Request requests[MESSAGES];

static void start_sends(int stamp) {
    for (int message = 0; message < MESSAGES; message++) {
        for (int i = 0; i < LENGTH; i++) data[message][i] = stamp + message + i;
        MPI_Isend(data[message], LENGTH, MPI_INT, 1, 0, WORLD, &requests[message]);
    }
}

static void receive(int way, int first) {
    MPI_Message claimed;
    MPI_Datatype every_other;
    int count = way == TRUNCATED ? LENGTH / 2 : LENGTH, step = way == SCATTERED ? 2 : 1;
    memset(in, 0, sizeof in);
    if (way == LATE) MPI_Recv(in, LENGTH, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    if (way == CLAIMED) {
        MPI_Mprobe(0, 0, WORLD, &claimed, MPI_STATUS_IGNORE);
        MPI_Mrecv(in, LENGTH, MPI_INT, &claimed, MPI_STATUS_IGNORE);
    }
    if (way == SCATTERED) {
        MPI_Type_vector(LENGTH, 1, 2, MPI_INT, &every_other);
        MPI_Type_commit(&every_other);
        MPI_Recv(in, 1, every_other, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Type_free(&every_other);
    }
    if (way == TRUNCATED) EXPECT_ERROR(MPI_Recv(in, count, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    for (int i = 0; i < count; i++) EXPECT(in[i * step], first + i, "way %d", way);
    EXPECT(in[(count - 1) * step + 1], 0, "way %d", way);
}

static void exchange(int stamp, int is_receiver_late) {
    int is_done, which;
    if (world_rank() == 0) start_sends(stamp);
    if (is_receiver_late) {
        /* These follow the messages, so the second ends after any answer to them has come. */
        MPI_Barrier(WORLD), MPI_Barrier(WORLD);
        if (world_rank() == 0) MPI_Testany(MESSAGES, requests, &which, &is_done, MPI_STATUS_IGNORE), CHECK(!is_done);
        MPI_Barrier(WORLD);
    }
    for (int message = 0; message < MESSAGES; message++) {
        if (world_rank() == 1) receive((stamp + message) % WAYS, stamp + message);
        if (world_rank() == 1) continue;
        MPI_Wait(&requests[message], MPI_STATUS_IGNORE);
        memset(data[message], 0, sizeof data[message]);
    }
}

/* The receiver sleeps, so some have left whole, one in part, and the others not at all. */
static void cancel(void) {
    MPI_Status statuses[MESSAGES];
    int flag;
    if (world_rank() == 1) usleep(50000);
    if (world_rank() == 0) {
        start_sends(0);
        for (int message = 0; message < MESSAGES; message++) MPI_Cancel(&requests[message]);
        MPI_Waitall(MESSAGES, requests, statuses);
        for (int message = 0; message < MESSAGES; message++) MPI_Test_cancelled(&statuses[message], &flag), CHECK(flag);
    }
    MPI_Barrier(WORLD);
    MPI_Iprobe(0, 0, WORLD, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag);
    MPI_Barrier(WORLD);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int stamp = 1; stamp <= WAYS; stamp++) exchange(stamp, 0), exchange(stamp, 1), cancel();
    return MPI_Finalize();
}
