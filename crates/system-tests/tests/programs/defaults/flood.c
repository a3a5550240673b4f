/*
 * Small standard sends that run far ahead of their receives get through, however the receiver waits
 * for what follows them: blocked or polling, for the sender or for a rank that waits for the sender.
 * The arguments, if any, are one way's name, a count and a size.
 *
 * ranks: 3
 * variants: standard mpich openmpi tcp
 */
#include "check.h"

#define WORLD MPI_COMM_WORLD
enum { SENDER, RECEIVER, THIRD };
enum { DATA, END };
static const char *const WAYS[] = {"test", "probe", "wait", "barrier", "relay", "nonblocking"};

static void poll_until_done(MPI_Request *request) {
    for (int is_done = 0; !is_done;) MPI_Test(request, &is_done, MPI_STATUS_IGNORE);
}

static void send_flood(const char *way, int count, int bytes) {
    int is_nonblocking = !strcmp(way, "nonblocking");
    char *all = calloc(is_nonblocking ? count : 1, bytes);
    MPI_Request *sends = malloc(count * sizeof *sends);
    for (int i = 0; i < count; i++) {
        char *data = all + (is_nonblocking ? (size_t)i * bytes : 0);
        memcpy(data, &i, sizeof i);
        if (is_nonblocking) MPI_Isend(data, bytes, MPI_BYTE, RECEIVER, DATA, WORLD, &sends[i]);
        else MPI_Send(data, bytes, MPI_BYTE, RECEIVER, DATA, WORLD);
    }
    if (is_nonblocking) MPI_Waitall(count, sends, MPI_STATUSES_IGNORE);
    free(all), free(sends);
}

static void await_end(const char *way, int source) {
    MPI_Request request;
    for (int found = strcmp(way, "probe"); !found;) MPI_Iprobe(MPI_ANY_SOURCE, END, WORLD, &found, MPI_STATUS_IGNORE);
    MPI_Irecv(NULL, 0, MPI_BYTE, source, END, WORLD, &request);
    if (!strcmp(way, "test")) poll_until_done(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void flood(const char *way, int count, int bytes) {
    int rank = world_rank(), is_relayed = !strcmp(way, "relay"), *data = malloc(bytes);
    if (rank == SENDER) send_flood(way, count, bytes);
    if (!strcmp(way, "barrier")) {
        MPI_Barrier(WORLD);
    } else {
        if (rank == RECEIVER) await_end(way, is_relayed ? THIRD : SENDER);
        if (rank == THIRD && is_relayed) await_end("test", SENDER);
        if (rank == SENDER || (rank == THIRD && is_relayed))
            MPI_Send(NULL, 0, MPI_BYTE, rank == SENDER && is_relayed ? THIRD : RECEIVER, END, WORLD);
    }
    for (int i = 0; rank == RECEIVER && i < count; i++) {
        MPI_Recv(data, bytes, MPI_BYTE, SENDER, DATA, WORLD, MPI_STATUS_IGNORE);
        EXPECT(data[0], i, "%s", way);
    }
    MPI_Request request;
    MPI_Ibarrier(WORLD, &request);
    if (rank == THIRD && strcmp(way, "barrier")) poll_until_done(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    free(data);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    /* A budget stays raised, so a job's first flood is the one that tries it. */
    if (argc > 3) flood(argv[1], atoi(argv[2]), atoi(argv[3]));
    for (int way = 0; argc <= 3 && way < (int)(sizeof WAYS / sizeof *WAYS); way++) flood(WAYS[way], way ? 100 : 25000, 3000);
    return MPI_Finalize();
}
