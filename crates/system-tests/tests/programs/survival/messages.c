/*
 * Sends, receives and probes fail on a dead rank, and wildcards wait again once its death is acknowledged.
 *
 * ranks: 3
 * variants: standard tcp tiny
 * options: --with-ft ulfm
 */
#include "survival.h"

enum { LARGE = 1 << 20 };
static char large[LARGE];
static const int DEAD = 2;

static void named(MPI_Comm comm, MPI_Request *early) {
    int word = 0, flag;
    EXPECT_ERROR(MPI_Wait(early, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK(*early == MPI_REQUEST_NULL);
    EXPECT_ERROR(MPI_Recv(&word, 1, MPI_INT, DEAD, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    EXPECT_ERROR(MPI_Send(&word, 1, MPI_INT, DEAD, 0, comm), MPIX_ERR_PROC_FAILED);
    EXPECT_ERROR(MPI_Ssend(large, LARGE, MPI_CHAR, DEAD, 0, comm), MPIX_ERR_PROC_FAILED);
    EXPECT_ERROR(MPI_Probe(DEAD, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    EXPECT_ERROR(MPI_Iprobe(DEAD, 0, comm, &flag, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    EXPECT_ERROR(MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
}

static void buffered(MPI_Comm comm) {
    int word = 0;
    MPI_Request request;
    EXPECT(MPI_Ibsend(&word, 1, MPI_INT, DEAD, 0, comm, &request), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    MPI_Bsend_init(&word, 1, MPI_INT, DEAD, 0, comm, &request);
    EXPECT(MPI_Start(&request), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    MPI_Request_free(&request);
}

static void wildcard(MPI_Comm comm) {
    int word = 0, other = 0, flag = 1, index, count, go = 1;
    MPI_Request requests[3];
    MPI_Status statuses[3];
    MPI_Group failed;
    MPI_Irecv(&other, 1, MPI_INT, 1, 2, comm, &requests[0]);
    EXPECT(MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 1, comm, &requests[1]), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Wait(&requests[1], statuses), MPIX_ERR_PROC_FAILED_PENDING);
    EXPECT_ERROR(MPI_Test(&requests[1], &flag, statuses), MPIX_ERR_PROC_FAILED_PENDING);
    EXPECT(flag, 0);
    EXPECT_ERROR(MPI_Waitany(2, requests, &index, statuses), MPIX_ERR_PROC_FAILED_PENDING);
    EXPECT(index, 1);
    EXPECT_ERROR(MPI_Waitsome(2, requests, &count, &index, statuses), MPI_ERR_IN_STATUS);
    CHECK(count == 1 && index == 1 && error_class(statuses[0].MPI_ERROR) == MPIX_ERR_PROC_FAILED_PENDING);
    EXPECT(MPI_Irecv(large, 1, MPI_CHAR, DEAD, 0, comm, &requests[2]), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Waitall(3, requests, statuses), MPI_ERR_IN_STATUS);
    EXPECT(error_class(statuses[0].MPI_ERROR), MPI_ERR_PENDING);
    EXPECT(error_class(statuses[1].MPI_ERROR), MPIX_ERR_PROC_FAILED_PENDING);
    EXPECT(error_class(statuses[2].MPI_ERROR), MPIX_ERR_PROC_FAILED);

    MPIX_Comm_failure_get_acked(comm, &failed);
    CHECK(failed == MPI_GROUP_EMPTY);
    MPIX_Comm_ack_failed(comm, 0, &count);
    EXPECT(count, 0);
    MPIX_Comm_ack_failed(comm, 3, &count);
    EXPECT(count, 1);
    MPI_Send(&go, 1, MPI_INT, 1, 0, comm);
    EXPECT(MPI_Waitall(3, requests, statuses), MPI_SUCCESS);
    CHECK(word == 41 && other == 42 && statuses[1].MPI_SOURCE == 1);
}

static void agreement(MPI_Comm comm) {
    int flag = 4 | (rank_in(comm) + 1), first = 0, found;
    MPI_Group failed, all;
    MPI_Request request;
    EXPECT_ERROR(MPIX_Comm_agree(comm, &flag), MPIX_ERR_PROC_FAILED, "rank 1 has not acknowledged");
    EXPECT(flag, 4);
    MPIX_Comm_get_failed(comm, &failed);
    MPI_Comm_group(comm, &all);
    MPI_Group_translate_ranks(failed, 1, &first, all, &found);
    EXPECT(found, DEAD);
    MPIX_Comm_failure_ack(comm);
    flag = 8 | (rank_in(comm) + 1);
    MPIX_Comm_iagree(comm, &flag, &request);
    EXPECT(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    EXPECT(flag, 8);
}

static void revocation(MPI_Comm comm) {
    int word = 0, flag;
    MPI_Comm smaller;
    MPI_Request request;
    if (rank_in(comm) == 0) MPIX_Comm_revoke(comm);
    EXPECT_ERROR(MPI_Recv(&word, 1, MPI_INT, 1 - rank_in(comm), 9, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    EXPECT_ERROR(MPI_Send(&word, 1, MPI_INT, 1 - rank_in(comm), 9, comm), MPIX_ERR_REVOKED);
    MPIX_Comm_is_revoked(comm, &flag);
    EXPECT(flag, 1);
    MPIX_Comm_ishrink(comm, &smaller, &request);
    EXPECT(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    EXPECT(MPI_Allreduce(&flag, &word, 1, MPI_INT, MPI_SUM, smaller), MPI_SUCCESS);
    EXPECT(word, 2);
}

int main(void) {
    int word, *is_on, flag;
    MPI_Request early, orphan;
    MPI_Comm freed;
    begin();
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Comm_get_attr(comm, MPIX_FT, &is_on, &flag);
    CHECK(flag && *is_on);
    if (world_rank() == 0) MPI_Irecv(&word, 1, MPI_INT, DEAD, 0, comm, &early);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_dup(comm, &freed);
    MPI_Irecv(&flag, 1, MPI_INT, MPI_ANY_SOURCE, 0, freed, &orphan);
    MPI_Comm_free(&freed);
    kill_rank(DEAD, comm);
    EXPECT_ERROR(MPI_Wait(&orphan, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    if (world_rank() == 0) {
        named(comm, &early);
        buffered(comm);
        wildcard(comm);
    } else {
        MPI_Recv(&word, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
        MPI_Send(&(int){41}, 1, MPI_INT, 0, 1, comm);
        MPI_Send(&(int){42}, 1, MPI_INT, 0, 2, comm);
    }
    agreement(comm);
    revocation(comm);
    return MPI_Finalize();
}
