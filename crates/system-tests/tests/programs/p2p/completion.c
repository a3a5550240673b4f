/*
 * Probes, cancellation, generalized requests, and every way to complete requests.
 *
 * ranks: 1
 * variants: standard mpich openmpi
 */
#include "ring.h"

static MPI_Request requests[3];
static MPI_Status statuses[3];

static void send_self(int tag, int count) { MPI_Send(outgoing, count, MPI_INT, 0, tag, MPI_COMM_SELF); }

/* Receives for the tags 0 and 2, with a null request between them. */
static void post(void) {
    for (int i = 0; i < 3; i += 2) MPI_Irecv(incoming + i, 1, MPI_INT, 0, i, MPI_COMM_SELF, &requests[i]);
    requests[1] = MPI_REQUEST_NULL;
}

static void any(void) {
    int index, flag;
    post();
    MPI_Testany(3, requests, &index, &flag, statuses);
    CHECK(!flag && index == MPI_UNDEFINED);
    send_self(2, 1);
    MPI_Waitany(3, requests, &index, statuses);
    CHECK(index == 2 && requests[2] == MPI_REQUEST_NULL);
    check_status(statuses, 0, 2, 1);
    send_self(0, 1);
    do MPI_Testany(3, requests, &index, &flag, statuses); while (!flag);
    EXPECT(index, 0);
    MPI_Waitany(3, requests, &index, statuses);
    EXPECT(index, MPI_UNDEFINED);
    check_status(statuses, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
}

/* A server that posts each slot again, and stops at a last message, must have seen all before it. */
static void any_in_order_of_arrival(int is_persistent, int is_waiting) {
    enum { MESSAGES = 11 };
    int index, flag;
    for (int i = 0; i < 3; i++)
        (is_persistent ? MPI_Recv_init : MPI_Irecv)(incoming + i, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG,
                                                    MPI_COMM_SELF, &requests[i]);
    for (int i = 0; i < 3 && is_persistent; i++) MPI_Start(&requests[i]);
    for (int sent = 0, tag = 0; tag < MESSAGES; tag++) {
        /* First each message meets a posted receive, and then they queue up. */
        while (sent < (tag < 4 ? tag + 2 : MESSAGES)) send_self(sent++, 1);
        if (is_waiting) MPI_Waitany(3, requests, &index, statuses);
        else do MPI_Testany(3, requests, &index, &flag, statuses); while (!flag);
        EXPECT(statuses->MPI_TAG, tag, "persistent %d, waiting %d", is_persistent, is_waiting);
        if (is_persistent) MPI_Start(&requests[index]);
        else MPI_Irecv(incoming + index, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_SELF, &requests[index]);
    }
    for (int i = 0; i < 3; i++) {
        MPI_Cancel(&requests[i]);
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        if (is_persistent) MPI_Request_free(&requests[i]);
    }
}

/* Matched messages count from their MPI_Imrecv. A send keeps its place in the array. */
static void any_of_mixed_kinds(void) {
    MPI_Message message;
    int index;
    MPI_Irecv(incoming, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[2]);
    send_self(0, 1);
    MPI_Isend(outgoing, 1, MPI_INT, 0, 1, MPI_COMM_SELF, &requests[0]);
    MPI_Mprobe(0, 1, MPI_COMM_SELF, &message, statuses);
    MPI_Imrecv(incoming + 1, 1, MPI_INT, &message, &requests[1]);
    for (int turn = 0; turn < 3; turn++) {
        MPI_Waitany(3, requests, &index, statuses);
        EXPECT(index, ((int[]){0, 2, 1})[turn]);
    }
}

static void some(void) {
    int done, indices[3];
    post();
    MPI_Testsome(3, requests, &done, indices, statuses);
    EXPECT(done, 0);
    send_self(2, 1);
    MPI_Waitsome(3, requests, &done, indices, statuses);
    CHECK(done == 1 && indices[0] == 2);
    check_status(statuses, 0, 2, 1);
    send_self(0, 0);
    do MPI_Testsome(3, requests, &done, indices, MPI_STATUSES_IGNORE); while (!done);
    CHECK(done == 1 && indices[0] == 0);
    MPI_Waitsome(3, requests, &done, indices, statuses);
    EXPECT(done, MPI_UNDEFINED);
}

static void all(void) {
    int flag;
    post();
    send_self(0, 1);
    do MPI_Request_get_status(requests[0], &flag, statuses); while (!flag);
    check_status(statuses, 0, 0, 1);
    MPI_Testall(3, requests, &flag, statuses);
    CHECK(!flag && requests[0] != MPI_REQUEST_NULL);
    send_self(2, 0);
    MPI_Waitall(3, requests, statuses);
    check_status(&statuses[0], 0, 0, 1);
    check_status(&statuses[1], MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    check_status(&statuses[2], 0, 2, 0);
    MPI_Testall(3, requests, &flag, MPI_STATUSES_IGNORE);
    EXPECT(flag, 1);
}

/* A test of all begins where the last one stopped, and must still see an open request before that place. */
static void all_after_a_later_request_was_open(void) {
    enum { COUNT = 4 };
    MPI_Request many[COUNT];
    int flag;
    for (int later = 1; later < COUNT; later++)
        for (int earlier = 0; earlier < later; earlier++) {
            for (int i = 0; i < COUNT; i++) many[i] = MPI_REQUEST_NULL;
            MPI_Irecv(NULL, 0, MPI_BYTE, 0, 71, MPI_COMM_SELF, &many[later]);
            MPI_Testall(COUNT, many, &flag, MPI_STATUSES_IGNORE);
            EXPECT(flag, 0);
            MPI_Irecv(NULL, 0, MPI_BYTE, 0, 72, MPI_COMM_SELF, &many[earlier]);
            MPI_Ssend(NULL, 0, MPI_BYTE, 0, 71, MPI_COMM_SELF);
            MPI_Testall(COUNT, many, &flag, MPI_STATUSES_IGNORE);
            EXPECT(flag, 0, "request %d is open, and %d was", earlier, later);
            MPI_Send(NULL, 0, MPI_BYTE, 0, 72, MPI_COMM_SELF);
            do MPI_Testall(COUNT, many, &flag, MPI_STATUSES_IGNORE); while (!flag);
        }
}

static void errors_in_statuses(void) {
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    post();
    send_self(0, 1);
    send_self(2, 2);
    statuses[0].MPI_ERROR = -5;
    EXPECT_ERROR(MPI_Waitall(3, requests, statuses), MPI_ERR_IN_STATUS);
    EXPECT(statuses[0].MPI_ERROR, MPI_SUCCESS);
    EXPECT_ERROR(statuses[2].MPI_ERROR, MPI_ERR_TRUNCATE);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

static void probes(void) {
    MPI_Message first, second;
    int flag;
    MPI_Iprobe(0, MPI_ANY_TAG, MPI_COMM_SELF, &flag, statuses);
    EXPECT(flag, 0);
    send_self(5, 2);
    send_self(6, 3);
    MPI_Probe(MPI_ANY_SOURCE, 6, MPI_COMM_SELF, statuses);
    check_status(statuses, 0, 6, 3);
    MPI_Mprobe(0, MPI_ANY_TAG, MPI_COMM_SELF, &first, statuses);
    MPI_Improbe(0, MPI_ANY_TAG, MPI_COMM_SELF, &flag, &second, statuses);
    EXPECT(flag, 1);
    MPI_Mrecv(incoming, 9, MPI_INT, &second, statuses);
    check_status(statuses, 0, 6, 3);
    MPI_Imrecv(incoming, 9, MPI_INT, &first, requests);
    MPI_Wait(requests, statuses);
    check_status(statuses, 0, 5, 2);
    CHECK(first == MPI_MESSAGE_NULL && second == MPI_MESSAGE_NULL);

    MPI_Mprobe(MPI_PROC_NULL, 0, MPI_COMM_SELF, &first, statuses);
    CHECK(first == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(incoming, 9, MPI_INT, &first, statuses);
    check_status(statuses, MPI_PROC_NULL, MPI_ANY_TAG, 0);
}

static int was_cancelled(MPI_Request *request) {
    int flag;
    MPI_Wait(request, statuses);
    MPI_Test_cancelled(statuses, &flag);
    return flag;
}

static void cancellation(void) {
    post();
    send_self(2, 1);
    for (int flag = 0; !flag;) MPI_Request_get_status(requests[2], &flag, MPI_STATUS_IGNORE);
    MPI_Cancel(&requests[0]);
    MPI_Cancel(&requests[2]);
    CHECK(was_cancelled(&requests[0]) && !was_cancelled(&requests[2]));
}

typedef struct { int cancels, frees; } Calls;

static int on_query(void *calls, MPI_Status *status) {
    status->MPI_SOURCE = 4, status->MPI_TAG = 9;
    MPI_Status_set_elements(status, MPI_INT, 7);
    return MPI_Status_set_cancelled(status, ((Calls *)calls)->cancels);
}
static int on_free(void *calls) { return ((Calls *)calls)->frees++, MPI_SUCCESS; }
static int on_cancel(void *calls, int complete) { return ((Calls *)calls)->cancels += !complete, MPI_SUCCESS; }

static void generalized(void) {
    Calls calls = {0, 0};
    int flag;
    MPI_Grequest_start(on_query, on_free, on_cancel, &calls, requests);
    MPI_Test(requests, &flag, statuses);
    EXPECT(flag, 0);
    MPI_Cancel(requests);
    MPI_Grequest_complete(requests[0]);
    CHECK(was_cancelled(requests) && calls.frees == 1);
    check_status(statuses, 4, 9, 7);

    MPI_Grequest_start(on_query, on_free, on_cancel, &calls, requests);
    requests[1] = requests[0];
    MPI_Request_free(requests);
    EXPECT(calls.frees, 1);
    MPI_Grequest_complete(requests[1]);
    EXPECT(calls.frees, 2);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    any();
    for (int kind = 0; kind < 4; kind++) any_in_order_of_arrival(kind & 1, kind >> 1);
    any_of_mixed_kinds();
    some();
    all();
    all_after_a_later_request_was_open();
    errors_in_statuses();
    probes();
    cancellation();
    generalized();
    return MPI_Finalize();
}
