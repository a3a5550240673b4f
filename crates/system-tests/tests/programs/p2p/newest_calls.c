/*
 * The calls of MPI-4.1 and 5.0: buffers with a scope, status accessors, and looking at many requests.
 *
 * ranks: 2
 * variants: standard tcp
 */
#include "ring.h"
#include <unistd.h>

static char allowance[sizeof outgoing + MPI_BSEND_OVERHEAD];

/* A message to the next rank needs a buffer, since its receive comes only afterwards. */
static void pass_on(MPI_Comm comm) {
    MPI_Status status;
    refill(MOST);
    MPI_Bsend(outgoing, MOST, MPI_INT, right(), TAG, comm);
    MPI_Recv(incoming, MOST, MPI_INT, left(), TAG, comm, &status);
    check_message(&status, incoming, MOST);
}

/* The buffer holds one message and the receiver dawdles, so only the flush makes room for the next. */
#define CHECK_FLUSH(flush, comm) do { \
    for (int round = 0; round < 6; round++) { \
        if (world_rank() == 0) { \
            MPI_Bsend(outgoing, MOST, MPI_INT, 1, TAG, comm); \
            flush; \
        } else { \
            usleep(5000); \
            MPI_Recv(incoming, MOST, MPI_INT, 0, TAG, comm, MPI_STATUS_IGNORE); \
        } \
    } \
} while (0)

#define CHECK_SCOPE(prefix, owner, comm) do { \
    MPI_Request flush; \
    MPI_Count large; \
    void *detached; \
    int size; \
    prefix##_attach_buffer(owner, allowance, sizeof allowance); \
    pass_on(comm); \
    prefix##_flush_buffer(owner); \
    CHECK_FLUSH(prefix##_flush_buffer(owner), comm); \
    pass_on(comm); \
    prefix##_iflush_buffer(owner, &flush); \
    MPI_Wait(&flush, MPI_STATUS_IGNORE); \
    pass_on(comm); \
    prefix##_detach_buffer_c(owner, &detached, &large); \
    CHECK(detached == allowance && large == sizeof allowance); \
    prefix##_attach_buffer_c(owner, MPI_BUFFER_AUTOMATIC, 0); \
    pass_on(comm); \
    prefix##_detach_buffer(owner, &detached, &size); \
    CHECK(detached == MPI_BUFFER_AUTOMATIC); \
} while (0)

static void buffers(void) {
    MPI_Session session;
    MPI_Request request;
    MPI_Group group;
    MPI_Comm comm, copy;

    CHECK_SCOPE(MPI_Comm, MPI_COMM_WORLD, MPI_COMM_WORLD);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "buffers", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_dup(comm, &copy);
    CHECK_SCOPE(MPI_Session, session, copy);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);

    MPI_Buffer_attach(allowance, sizeof allowance);
    pass_on(MPI_COMM_WORLD);
    MPI_Buffer_flush();
    CHECK_FLUSH(MPI_Buffer_flush(), MPI_COMM_WORLD);
    pass_on(MPI_COMM_WORLD);
    MPI_Buffer_iflush(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    pass_on(MPI_COMM_WORLD);
}

static void accessors(void) {
    MPI_Status status = {0};
    int source, tag, error;
    MPI_Status_set_source(&status, 3);
    MPI_Status_set_tag(&status, 4);
    MPI_Status_set_error(&status, MPI_ERR_IO);
    MPI_Status_set_elements_c(&status, MPI_INT, 5);
    check_status(&status, 3, 4, 5);
    MPI_Status_get_source(&status, &source);
    MPI_Status_get_tag(&status, &tag);
    MPI_Status_get_error(&status, &error);
    CHECK(source == 3 && tag == 4 && error == MPI_ERR_IO);
}

static void looking_leaves_requests_alone(void) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int flag, index, done, indices[2];
    for (int i = 0; i < 2; i++) MPI_Irecv(incoming + i, 1, MPI_INT, 0, i, MPI_COMM_SELF, &requests[i]);
    MPI_Send(outgoing, 1, MPI_INT, 0, 1, MPI_COMM_SELF);
    do MPI_Request_get_status_any(2, requests, &index, &flag, statuses); while (!flag);
    EXPECT(index, 1);
    MPI_Request_get_status_some(2, requests, &done, indices, statuses);
    CHECK(done == 1 && indices[0] == 1);
    MPI_Request_get_status_all(2, requests, &flag, statuses);
    EXPECT(flag, 0);
    MPI_Send(outgoing, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
    do MPI_Request_get_status_all(2, requests, &flag, MPI_STATUSES_IGNORE); while (!flag);
    MPI_Waitall(2, requests, statuses);
    check_status(&statuses[1], 0, 1, 1);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    buffers();
    accessors();
    looking_leaves_requests_alone();
    return MPI_Finalize();
}
