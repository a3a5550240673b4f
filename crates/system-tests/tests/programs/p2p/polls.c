/*
 * Every test and probe says no until the message is sent, however often it is asked, and then finds it by itself.
 *
 * ranks: 1 3
 * variants: standard mpich openmpi
 */
#include "ring.h"

enum Poll { TEST, TESTALL, TESTANY, TESTSOME, IPROBE, IMPROBE, POLLS };
enum { ASKS = 200 };

/* A null request, an inactive one, and the receive. */
static MPI_Request requests[3] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
static MPI_Status statuses[3];
static MPI_Message message;

static int ask(enum Poll poll, int source, int tag) {
    int found = -7, indices[3] = {-7};
    message = MPI_MESSAGE_NO_PROC;
    switch (poll) {
    case TEST: MPI_Test(&requests[2], &found, statuses); break;
    case TESTALL: MPI_Testall(3, requests, &found, statuses); break;
    case TESTANY: MPI_Testany(3, requests, indices, &found, statuses); break;
    case TESTSOME: MPI_Testsome(3, requests, &found, indices, statuses); break;
    case IPROBE: MPI_Iprobe(source, tag, MPI_COMM_WORLD, &found, statuses); break;
    default: MPI_Improbe(source, tag, MPI_COMM_WORLD, &found, &message, statuses);
    }
    CHECK(found == 0 || found == 1, "poll %d", poll);
    if (poll == TESTANY) EXPECT(indices[0], found ? 2 : MPI_UNDEFINED);
    if (poll == IMPROBE) EXPECT(message == MPI_MESSAGE_NULL, !found);
    return found;
}

static void poll_for_message(enum Poll poll, int source, int tag, int count) {
    MPI_Request send;
    refill(count);
    if (poll < IPROBE) MPI_Irecv(incoming, MOST, MPI_INT, source, tag, MPI_COMM_WORLD, &requests[2]);
    for (int i = 0; i < ASKS; i++) EXPECT(ask(poll, source, tag), 0, "poll %d", poll);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Isend(outgoing, count, MPI_INT, right(), TAG, MPI_COMM_WORLD, &send);
    while (!ask(poll, source, tag)) {}
    if (poll == IPROBE) MPI_Recv(incoming, MOST, MPI_INT, source, tag, MPI_COMM_WORLD, statuses);
    if (poll == IMPROBE) MPI_Mrecv(incoming, MOST, MPI_INT, &message, statuses);
    check_message(&statuses[poll == TESTALL ? 2 : 0], incoming, count);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
}

static void mistakes(void) {
    int flag, index;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Irecv(incoming, 1, MPI_INT, 0, TAG, MPI_COMM_WORLD, &requests[2]);
    MPI_Request inactive = requests[1];
    MPI_Request_free(&inactive);
    for (int i = 0; i < ASKS; i++) {
        MPI_Test(&requests[2], &flag, statuses);
        EXPECT_ERROR(MPI_Testany(3, requests, &index, &flag, statuses), MPI_ERR_REQUEST);
        EXPECT_ERROR(MPI_Testall(-1, &requests[2], &flag, statuses), MPI_ERR_COUNT);
        EXPECT_ERROR(MPI_Test(&requests[2], NULL, statuses), MPI_ERR_ARG);
        EXPECT_ERROR(MPI_Iprobe(world_size(), TAG, MPI_COMM_WORLD, &flag, statuses), MPI_ERR_RANK);
        EXPECT_ERROR(MPI_Iprobe(0, MPI_ANY_TAG == -1 ? -2 : -1, MPI_COMM_WORLD, &flag, statuses), MPI_ERR_TAG);
        MPI_Iprobe(MPI_PROC_NULL, TAG, MPI_COMM_WORLD, &flag, statuses);
        EXPECT(flag, 1);
    }
    MPI_Cancel(&requests[2]);
    MPI_Wait(&requests[2], statuses);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, &requests[1]);
    for (enum Poll poll = 0; poll < POLLS; poll++) {
        poll_for_message(poll, left(), TAG, 1);
        poll_for_message(poll, MPI_ANY_SOURCE, MPI_ANY_TAG, MOST);
    }
    mistakes();
    return MPI_Finalize();
}
