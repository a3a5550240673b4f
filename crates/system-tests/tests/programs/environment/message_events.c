/*
 * A tool on one rank hears once of each message that the program sends or receives, and of nothing else.
 *
 * ranks: 2
 * variants: standard mpich tcp
 */
#include <stddef.h>
#include <stdint.h>

#include "check.h"

#define OK(call) EXPECT(call, MPI_SUCCESS)

typedef struct { uint64_t bytes; int peer, tag, comm; } Message;
typedef struct { int count; Message last; } Log;

static Log sent, received;
static MPI_Comm comm;
static int peer, data[8], room[8];

static void note(MPI_T_event_instance event, MPI_T_event_registration from, MPI_T_cb_safety safety, void *given) {
    Log *log = given;
    int tag;
    (void)from, (void)safety;
    OK(MPI_T_event_copy(event, &log->last));
    OK(MPI_T_event_read(event, 2, &tag));
    EXPECT(tag, log->last.tag);
    log->count++;
}

static void listen_to(const char *event, Log *log) {
    MPI_T_event_registration registration;
    MPI_Datatype types[5];
    MPI_Aint offsets[5];
    int index, elements = 5;
    OK(MPI_T_event_get_index(event, &index));
    OK(MPI_T_event_get_info(index, NULL, NULL, NULL, types, offsets, &elements, NULL, NULL, NULL, NULL, NULL));
    CHECK(elements == 4 && types[0] == MPI_UINT64_T && types[3] == MPI_INT && offsets[3] == offsetof(Message, comm));
    OK(MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &registration));
    OK(MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_NONE, MPI_INFO_NULL, log, note));
}

/* Since the last time, there has been one message each way, of as many ints as its tag says. */
static void expect_exchange(int tag) {
    Log *logs[] = {&sent, &received};
    for (int i = 0; i < 2 && world_rank() == 0; i++) {
        Message last = logs[i]->last;
        EXPECT(logs[i]->count, 1, "tag %d, log %d", tag, i);
        CHECK(last.bytes == tag * sizeof(int) && last.peer == peer && last.tag == tag, "tag %d, log %d", tag, i);
        CHECK(MPI_Comm_f2c(last.comm) == comm);
        logs[i]->count = 0;
    }
}

static void exchanges(void) {
    MPI_Request requests[2];
    MPI_Message message;
    MPI_Send(data, 1, MPI_INT, peer, 1, comm);
    MPI_Recv(room, 8, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE);
    expect_exchange(1);

    MPI_Sendrecv(data, 2, MPI_INT, peer, 2, room, 8, MPI_INT, peer, 2, comm, MPI_STATUS_IGNORE);
    expect_exchange(2);

    MPI_Irecv(room, 8, MPI_INT, peer, 3, comm, &requests[0]);
    MPI_Issend(data, 3, MPI_INT, peer, 3, comm, &requests[1]);
    for (int done = 0; !done;) MPI_Request_get_status(requests[0], &done, MPI_STATUS_IGNORE);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    expect_exchange(3);

    MPI_Send(data, 4, MPI_INT, peer, 4, comm);
    MPI_Mprobe(peer, 4, comm, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(room, 8, MPI_INT, &message, MPI_STATUS_IGNORE);
    expect_exchange(4);

    MPI_Recv_init(room, 8, MPI_INT, peer, 5, comm, &requests[0]);
    MPI_Send_init(data, 5, MPI_INT, peer, 5, comm, &requests[1]);
    for (int round = 0; round < 2; round++) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        expect_exchange(5);
    }
    for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);

    MPI_Precv_init(room, 2, 3, MPI_INT, peer, 6, comm, MPI_INFO_NULL, &requests[0]);
    MPI_Psend_init(data, 2, 3, MPI_INT, peer, 6, comm, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Pready_range(0, 1, requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    expect_exchange(6);
    for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);

    MPI_Isendrecv(data, 7, MPI_INT, peer, 7, room, 8, MPI_INT, peer, 7, comm, &requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    expect_exchange(7);
}

static void calls_without_a_message(void) {
    MPI_Request request;
    MPI_Sendrecv(data, 1, MPI_INT, MPI_PROC_NULL, 0, room, 1, MPI_INT, MPI_PROC_NULL, 0, comm, MPI_STATUS_IGNORE);
    MPI_Allreduce(data, room, 1, MPI_INT, MPI_SUM, comm);
    MPI_Ibcast(room, 8, MPI_INT, 1, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Irecv(room, 8, MPI_INT, peer, 99, comm, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Send(data, 1, MPI_INT, 9, 0, comm), MPI_ERR_RANK);
    CHECK(sent.count == 0 && received.count == 0);
}

int main(int argc, char **argv) {
    int provided;
    MPI_Init(&argc, &argv);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    peer = 1 - world_rank();
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    if (world_rank() == 0) listen_to("message_sent", &sent), listen_to("message_received", &received);
    exchanges();
    calls_without_a_message();
    OK(MPI_T_finalize());
    return MPI_Finalize();
}
