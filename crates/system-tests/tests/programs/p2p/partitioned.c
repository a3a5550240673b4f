/*
 * Partitioned messages arrive part by part, when the two ends divide them differently too.
 *
 * ranks: 1 3
 * variants: standard mpich tcp tiny
 */
#include "ring.h"

enum { SENT = 6, RECEIVED = 4 };

static int has_arrived(MPI_Request receive, int partition) {
    int flag;
    MPI_Parrived(receive, partition, &flag);
    return flag;
}

static void rounds(MPI_Request send, MPI_Request receive) {
    int rest[] = {3, 1};
    for (int round = 0; round < 3; round++) {
        refill(MOST);
        MPI_Start(&receive);
        MPI_Start(&send);
        /* The last third covers the receiver's last quarter, but only a part of the one before. */
        MPI_Pready_range(4, 5, send);
        while (!has_arrived(receive, 3)) {}
        EXPECT(incoming[MOST - 1], 1000 * round_number + left() + MOST - 1);
        EXPECT(has_arrived(receive, 2), 0);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Pready_list(2, rest, send);
        MPI_Pready(0, send);
        MPI_Pready(2, send);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        check_arrival(&receive, MOST);
        EXPECT(has_arrived(receive, 0), 1);
    }
    MPI_Request_free(&send);
    MPI_Request_free(&receive);
}

static void empty_partitions(void) {
    MPI_Request both[2];
    MPI_Psend_init(NULL, 2, 0, MPI_INT, 0, TAG, MPI_COMM_SELF, MPI_INFO_NULL, &both[0]);
    MPI_Precv_init(NULL, 2, 0, MPI_INT, 0, TAG, MPI_COMM_SELF, MPI_INFO_NULL, &both[1]);
    MPI_Startall(2, both);
    MPI_Pready(1, both[0]);
    while (!has_arrived(both[1], 1)) {}
    EXPECT(has_arrived(both[1], 0), 0);
    MPI_Pready(0, both[0]);
    for (int i = 0; i < 2; i++) MPI_Wait(&both[i], MPI_STATUS_IGNORE), MPI_Request_free(&both[i]);
}

static void mistakes(void) {
    MPI_Request send, receive;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Psend_init(outgoing, 2, 2, MPI_INT, 0, TAG, MPI_COMM_SELF, MPI_INFO_NULL, &send);
    MPI_Precv_init(incoming, 1, 3, MPI_INT, 0, TAG, MPI_COMM_SELF, MPI_INFO_NULL, &receive);
    EXPECT_ERROR(MPI_Pready(0, send), MPI_ERR_REQUEST);
    MPI_Start(&send);
    MPI_Start(&receive);
    EXPECT_ERROR(MPI_Pready(2, send), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Pready(0, receive), MPI_ERR_REQUEST);
    EXPECT_ERROR(MPI_Pready_range(0, 1, send), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Pready(1, send), MPI_ERR_REQUEST);
    EXPECT_ERROR(MPI_Wait(&receive, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    EXPECT_ERROR(MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_SUCCESS);
}

int main(int argc, char **argv) {
    MPI_Request send, receive;
    MPI_Init(&argc, &argv);
    MPI_Psend_init(outgoing, SENT, MOST / SENT, MPI_INT, right(), TAG, MPI_COMM_WORLD, MPI_INFO_NULL, &send);
    MPI_Precv_init(incoming, RECEIVED, MOST / RECEIVED, MPI_INT, left(), TAG, MPI_COMM_WORLD, MPI_INFO_NULL, &receive);
    rounds(send, receive);
#if MPI_VERSION >= 5
    MPI_Precv_init_c(incoming, RECEIVED, MOST / RECEIVED, MPI_INT, left(), TAG, MPI_COMM_WORLD, MPI_INFO_NULL, &receive);
    MPI_Psend_init_c(outgoing, SENT, MOST / SENT, MPI_INT, right(), TAG, MPI_COMM_WORLD, MPI_INFO_NULL, &send);
    rounds(send, receive);
#endif
    empty_partitions();
    mistakes();
    return MPI_Finalize();
}
