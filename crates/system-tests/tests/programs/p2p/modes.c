/*
 * Every send mode, blocking, nonblocking and persistent, delivers small and large messages round a ring.
 *
 * ranks: 1 3
 */
#include "ring.h"

typedef int Blocking(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int Starting(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static void blocking(Blocking *send, int count) {
    MPI_Request receive = expect_message(count);
    send(outgoing, count, MPI_INT, right(), TAG, MPI_COMM_WORLD);
    check_arrival(&receive, count);
}

static void nonblocking(Starting *start, int count) {
    MPI_Request send, receive = expect_message(count);
    start(outgoing, count, MPI_INT, right(), TAG, MPI_COMM_WORLD, &send);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    CHECK(send == MPI_REQUEST_NULL);
    check_arrival(&receive, count);
}

static void persistent(Starting *create, int count) {
    MPI_Request send, receive;
    create(outgoing, count, MPI_INT, right(), TAG, MPI_COMM_WORLD, &send);
    MPI_Recv_init(incoming, count, MPI_INT, left(), TAG, MPI_COMM_WORLD, &receive);
    for (int round = 0; round < 2; round++) {
        refill(count);
        MPI_Start(&receive);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Startall(1, &send);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        check_arrival(&receive, count);
        CHECK(send != MPI_REQUEST_NULL && receive != MPI_REQUEST_NULL);
    }
    MPI_Request_free(&send);
    MPI_Request_free(&receive);
    CHECK(send == MPI_REQUEST_NULL);
}

static void exchanges(int count) {
    MPI_Status status;
    refill(count);
    MPI_Sendrecv(outgoing, count, MPI_INT, right(), TAG, incoming, MOST, MPI_INT, left(), TAG, MPI_COMM_WORLD, &status);
    check_message(&status, incoming, count);
    MPI_Sendrecv_replace(outgoing, count, MPI_INT, right(), TAG, left(), TAG, MPI_COMM_WORLD, &status);
    check_message(&status, outgoing, count);
}

static void synchronous_send_waits_for_its_receive(void) {
    MPI_Request send;
    int done;
    MPI_Issend(outgoing, 1, MPI_INT, 0, TAG, MPI_COMM_SELF, &send);
    MPI_Test(&send, &done, MPI_STATUS_IGNORE);
    EXPECT(done, 0);
    MPI_Recv(incoming, 1, MPI_INT, 0, TAG, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
}

static void nobody(void) {
    MPI_Status status;
    MPI_Send(outgoing, 1, MPI_INT, MPI_PROC_NULL, TAG, MPI_COMM_WORLD);
    MPI_Recv(incoming, 1, MPI_INT, MPI_PROC_NULL, TAG, MPI_COMM_WORLD, &status);
    check_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
}

int main(int argc, char **argv) {
    static char allowance[2 * (sizeof outgoing + MPI_BSEND_OVERHEAD)];
    Blocking *sends[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    Starting *starts[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    Starting *creations[] = {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init};
    int counts[] = {0, 1, MOST}, size;
    void *detached;

    MPI_Init(&argc, &argv);
    MPI_Buffer_attach(allowance, sizeof allowance);
    for (int i = 0; i < 3; i++) {
        for (int mode = 0; mode < 4; mode++) {
            blocking(sends[mode], counts[i]);
            nonblocking(starts[mode], counts[i]);
            persistent(creations[mode], counts[i]);
        }
        exchanges(counts[i]);
    }
    MPI_Buffer_detach(&detached, &size);
    CHECK(detached == allowance);
    EXPECT(size, sizeof allowance);
    synchronous_send_waits_for_its_receive();
    nobody();
    return MPI_Finalize();
}
