/*
 * Freeing a send request does not cancel the send: a message to self whose request is gone is still
 * found by MPI_Mprobe and delivered by MPI_Mrecv, with MPI_THREAD_MULTIPLE requested.
 *
 * ranks: 1
 * variants: standard mpich openmpi tcp tiny small_shm
 */
#include "check.h"

static int rank;

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    int sent = 42, received = 0, count;
    MPI_Request request;
    MPI_Isend(&sent, 1, MPI_INT, rank, 0, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);

    MPI_Message message;
    MPI_Status status;
    MPI_Mprobe(rank, 0, MPI_COMM_WORLD, &message, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    EXPECT(count, 1, "probed count");
    MPI_Mrecv(&received, 1, MPI_INT, &message, &status);
    EXPECT(received, 42, "value");
    EXPECT(status.MPI_SOURCE, rank, "source");
    EXPECT(status.MPI_TAG, 0, "tag");
    EXPECT(message == MPI_MESSAGE_NULL, 1, "message handle is null");

    MPI_Finalize();
    return 0;
}
