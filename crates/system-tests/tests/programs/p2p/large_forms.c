/*
 * The calls of MPI-4.0: the large-count forms, and nonblocking exchanges.
 *
 * ranks: 2
 * variants: standard mpich tcp
 */
#include "ring.h"

typedef int Blocking(const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm);
typedef int Starting(const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static void modes(void) {
    Blocking *sends[] = {MPI_Send_c, MPI_Ssend_c, MPI_Bsend_c, MPI_Rsend_c};
    Starting *starts[] = {MPI_Isend_c, MPI_Issend_c, MPI_Ibsend_c, MPI_Irsend_c};
    Starting *creations[] = {MPI_Send_init_c, MPI_Ssend_init_c, MPI_Bsend_init_c, MPI_Rsend_init_c};
    for (int mode = 0; mode < 4; mode++) {
        MPI_Request send, receive = expect_message(MOST);
        sends[mode](outgoing, MOST, MPI_INT, right(), TAG, MPI_COMM_WORLD);
        check_arrival(&receive, MOST);

        receive = expect_message(MOST);
        starts[mode](outgoing, MOST, MPI_INT, right(), TAG, MPI_COMM_WORLD, &send);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        check_arrival(&receive, MOST);

        receive = expect_message(MOST);
        creations[mode](outgoing, MOST, MPI_INT, right(), TAG, MPI_COMM_WORLD, &send);
        MPI_Start(&send);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        MPI_Request_free(&send);
        check_arrival(&receive, MOST);
    }
}

static void receives(void) {
    for (int way = 0; way < 5; way++) {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Message message;
        MPI_Status status;
        refill(MOST);
        MPI_Bsend(outgoing, MOST, MPI_INT, right(), TAG, MPI_COMM_WORLD);
        if (way >= 3) MPI_Mprobe(left(), TAG, MPI_COMM_WORLD, &message, &status);
        if (way == 0) MPI_Recv_c(incoming, MOST, MPI_INT, left(), TAG, MPI_COMM_WORLD, &status);
        if (way == 1) MPI_Irecv_c(incoming, MOST, MPI_INT, left(), TAG, MPI_COMM_WORLD, &request);
        if (way == 2) MPI_Recv_init_c(incoming, MOST, MPI_INT, left(), TAG, MPI_COMM_WORLD, &request), MPI_Start(&request);
        if (way == 3) MPI_Mrecv_c(incoming, MOST, MPI_INT, &message, &status);
        if (way == 4) MPI_Imrecv_c(incoming, MOST, MPI_INT, &message, &request);
        if (request != MPI_REQUEST_NULL) MPI_Wait(&request, &status);
        if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);
        check_message(&status, incoming, MOST);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

#define EXCHANGE(function, last) \
    function(outgoing, MOST, MPI_INT, right(), TAG, incoming, MOST, MPI_INT, left(), TAG, MPI_COMM_WORLD, last)
#define REPLACE(function, last) function(outgoing, MOST, MPI_INT, right(), TAG, left(), TAG, MPI_COMM_WORLD, last)

static void exchanges(void) {
    for (int way = 0; way < 6; way++) {
        MPI_Request request;
        MPI_Status status;
        refill(MOST);
        if (way == 0) EXCHANGE(MPI_Sendrecv_c, &status);
        if (way == 1) REPLACE(MPI_Sendrecv_replace_c, &status);
        if (way == 2) EXCHANGE(MPI_Isendrecv, &request);
        if (way == 3) REPLACE(MPI_Isendrecv_replace, &request);
        if (way == 4) EXCHANGE(MPI_Isendrecv_c, &request);
        if (way == 5) REPLACE(MPI_Isendrecv_replace_c, &request);
        if (way >= 2) MPI_Wait(&request, &status);
        check_message(&status, way % 2 ? outgoing : incoming, MOST);
    }
}

static void counts_past_an_int(void) {
    MPI_Status status = {0};
    MPI_Count large;
    int small;
    MPI_Status_set_elements_x(&status, MPI_INT, 5000000000);
    MPI_Get_count_c(&status, MPI_INT, &large);
    MPI_Get_count(&status, MPI_INT, &small);
    EXPECT(large, 5000000000);
    EXPECT(small, MPI_UNDEFINED);
}

int main(int argc, char **argv) {
    static char allowance[2 * (sizeof outgoing + MPI_BSEND_OVERHEAD)];
    MPI_Count size;
    void *detached;

    MPI_Init(&argc, &argv);
    MPI_Buffer_attach_c(allowance, sizeof allowance);
    modes();
    receives();
    exchanges();
    counts_past_an_int();
    MPI_Buffer_detach_c(&detached, &size);
    CHECK(detached == allowance && size == sizeof allowance);
    return MPI_Finalize();
}
