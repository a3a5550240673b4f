/*
 * MPI_THREAD_SERIALIZED binds the threads of one session. Two such sessions may be in use at once.
 *
 * ranks: 1
 * variants: standard mpich
 * cflags: -pthread
 */
#include "check.h"
#include <pthread.h>

static void *talk_to_self(void *comm) {
    for (int out = 0, in; out < 50000; out++) {
        MPI_Sendrecv(&out, 1, MPI_INT, 0, 0, &in, 1, MPI_INT, 0, 0, *(MPI_Comm *)comm, MPI_STATUS_IGNORE);
        EXPECT(in, out);
    }
    return NULL;
}

int main(void) {
    MPI_Session sessions[2];
    MPI_Comm comms[2];
    MPI_Group self;
    MPI_Info info;
    pthread_t other;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_SERIALIZED");
    for (int i = 0; i < 2; i++) {
        MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &sessions[i]);
        MPI_Group_from_session_pset(sessions[i], "mpi://SELF", &self);
        MPI_Comm_create_from_group(self, "own", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comms[i]);
        MPI_Group_free(&self);
    }
    pthread_create(&other, NULL, talk_to_self, &comms[1]);
    talk_to_self(&comms[0]);
    pthread_join(other, NULL);
    for (int i = 0; i < 2; i++) {
        MPI_Comm_free(&comms[i]);
        MPI_Session_finalize(&sessions[i]);
    }
    return MPI_Info_free(&info);
}
