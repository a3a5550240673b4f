/* Messages from each rank to the next, whose contents tell the sender and the round. */
#include "check.h"

enum { MOST = 84000, TAG = 17 };

static int outgoing[MOST], incoming[MOST], round_number;

static inline int left(void) { return (world_rank() + world_size() - 1) % world_size(); }
static inline int right(void) { return (world_rank() + 1) % world_size(); }

static inline void refill(int count) {
    int first = 1000 * ++round_number + world_rank();
    for (int i = 0; i < count; i++) outgoing[i] = first + i, incoming[i] = -1;
}

static inline void check_status(const MPI_Status *status, int source, int tag, int count) {
    int received;
    MPI_Get_count(status, MPI_INT, &received);
    EXPECT(received, count);
    EXPECT(status->MPI_SOURCE, source);
    EXPECT(status->MPI_TAG, tag);
}

static inline void check_message(const MPI_Status *status, const int *data, int count) {
    int first = 1000 * round_number + left();
    check_status(status, left(), TAG, count);
    for (int i = 0; i < count; i++) EXPECT(data[i], first + i);
}

/* Posts the receive on all ranks, so that a ready send is allowed. */
static inline MPI_Request expect_message(int count) {
    MPI_Request receive;
    refill(count);
    MPI_Irecv(incoming, MOST, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &receive);
    MPI_Barrier(MPI_COMM_WORLD);
    return receive;
}

static inline void check_arrival(MPI_Request *receive, int count) {
    MPI_Status status;
    MPI_Wait(receive, &status);
    check_message(&status, incoming, count);
}
