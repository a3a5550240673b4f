/* What the programs that outlive their ranks share. */
#include "check.h"
#ifndef MPICH_VERSION
#include <mpi-ext.h>
#endif
#include <signal.h>
#include <unistd.h>

#define EXPECT_UPSET(call) do { \
    int class_ = error_class(call); \
    CHECK(class_ == MPIX_ERR_PROC_FAILED || class_ == MPIX_ERR_REVOKED, "%s gave %d", #call, class_); \
} while (0)

/* A rank that fails a check must not pass for one more death. */
static void abort_unless_finalized(void) {
    int is_finalized;
    MPI_Finalized(&is_finalized);
    if (!is_finalized) MPI_Abort(MPI_COMM_WORLD, 1);
}

static inline void begin(void) {
    MPI_Init(NULL, NULL);
    atexit(abort_unless_finalized);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
}

static inline int rank_in(MPI_Comm comm) {
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static inline int size_of(MPI_Comm comm) {
    int size;
    MPI_Comm_size(comm, &size);
    return size;
}

/* Kills `victim` once all ranks have come here. */
static inline void kill_rank(int victim, MPI_Comm comm) {
    int flag = 1;
    MPIX_Comm_agree(comm, &flag);
    if (rank_in(comm) == victim) raise(SIGKILL);
}

/* Replaces `comm` by a communicator of the living, of whom there must be `size`. */
static inline void shrink_to(int size, MPI_Comm *comm) {
    MPI_Comm old = *comm;
    EXPECT(MPIX_Comm_shrink(old, comm), MPI_SUCCESS);
    EXPECT(size_of(*comm), size);
    if (old != MPI_COMM_WORLD) EXPECT(MPI_Comm_free(&old), MPI_SUCCESS);
}
