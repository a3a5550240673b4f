/*
 * An operation that all its ranks have started finishes while none of them calls MPI: they only watch
 * their buffers, or wait for a file. Each is tried in a program that has been computing, and after many
 * exchanges in which it has not.
 *
 * ranks: 2
 * ranks: 3
 * variants: standard tcp tiny
 */
#include "check.h"
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
enum { MOST = 1 << 19, PATIENCE_MS = 30000 };

static int rank, size, next, previous, stamp;
static int out[2 * MOST], in[2 * MOST];

static void fill(void) {
    stamp += 100;
    for (int i = 0; i < 2 * MOST; i++) out[i] = stamp + rank;
}

static void watch(int first, int count, int step, int value, const char *what) {
    int waited = 0;
    for (int i = 0; i < count; i++)
        while (((volatile int *)in)[first + i * step] != value) CHECK(usleep(1000) || waited++ < PATIENCE_MS, "%s", what);
}

/* A barrier outside MPI. */
static void meet(const char *what) {
    char name[32];
    snprintf(name, sizeof name, "%d-%d", stamp, rank);
    fclose(fopen(name, "w"));
    for (int other = 0, waited = 0; other < size; other++)
        for (snprintf(name, sizeof name, "%d-%d", stamp, other); access(name, F_OK) != 0; usleep(1000))
            CHECK(waited++ < PATIENCE_MS, "%s", what);
}

static void finish(int count, MPI_Request *requests, const char *what) {
    meet(what);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

static void exchange(int count, int step, int is_receive_first) {
    MPI_Request requests[2];
    MPI_Datatype type;
    MPI_Type_vector(count, 1, step, MPI_INT, &type);
    MPI_Type_commit(&type);
    if (is_receive_first) MPI_Irecv(in, 1, type, previous, 0, WORLD, &requests[0]);
    else MPI_Isend(out, 1, type, next, 0, WORLD, &requests[1]);
    MPI_Barrier(WORLD);
    if (is_receive_first) MPI_Isend(out, 1, type, next, 0, WORLD, &requests[1]);
    else MPI_Irecv(in, 1, type, previous, 0, WORLD, &requests[0]);
    /* A short message needs no answer, so it may wait in the transport. */
    watch(0, count, step, stamp + previous, "an exchange");
    finish(2, requests, "an exchange");
    MPI_Type_free(&type);
}

static void dense_posted(void) { exchange(MOST, 1, 1); }
static void dense_offered(void) { exchange(MOST, 1, 0); }
static void scattered_posted(void) { exchange(MOST, 2, 1); }
static void scattered_offered(void) { exchange(MOST / 8, 2, 0); }

/* Rank 0 blocks, and the other has posted its short receives late and left. */
static void short_messages(void) {
    enum { COUNT = 5000 };
    static MPI_Request requests[COUNT];
    if (rank == 1) usleep(20000);
    for (int i = 0; i < COUNT; i++) {
        if (rank == 0) (i % (COUNT - 1) ? MPI_Send : MPI_Ssend)(out, 100, MPI_INT, 1, 0, WORLD);
        if (rank == 1) MPI_Irecv(in + 100 * i, 100, MPI_INT, 0, 0, WORLD, &requests[i]);
    }
    finish(rank == 1 ? COUNT : 0, requests, "short messages");
}

/* Rank 1 is left with a message that is sent unasked, but in more pieces than there may be room for. */
static void message_in_pieces(void) {
    enum { COUNT = 32, LENGTH = 30000 };
    MPI_Request requests[COUNT];
    for (int i = 0; i < COUNT; i++) {
        if (rank == 0) MPI_Send(out, LENGTH, MPI_INT, 1, 0, WORLD);
        if (rank == 1) MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Irecv(in + LENGTH * i, LENGTH, MPI_INT, 0, 0, WORLD, &requests[i]);
    }
    finish(rank == 1 ? COUNT : 0, requests, "a message in pieces");
}

static void allreduce(void) {
    MPI_Request request;
    MPI_Iallreduce(out, in, MOST, MPI_INT, MPI_SUM, WORLD, &request);
    watch(0, MOST, 1, size * stamp + size * (size - 1) / 2, "MPI_Iallreduce");
    finish(1, &request, "MPI_Iallreduce");
}

static void short_scan(void) {
    MPI_Request request;
    if (rank == 0) usleep(20000);
    MPI_Iscan(out, in, 1, MPI_INT, MPI_SUM, WORLD, &request);
    watch(0, 1, 1, (rank + 1) * stamp + rank * (rank + 1) / 2, "MPI_Iscan");
    finish(1, &request, "MPI_Iscan");
}

static void persistent_alltoall(void) {
    MPI_Request request;
    MPI_Alltoall_init(out, MOST / size, MPI_INT, in, MOST / size, MPI_INT, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    for (int from = 0; from < size; from++) watch(from * (MOST / size), MOST / size, 1, stamp + from, "MPI_Alltoall_init");
    finish(1, &request, "MPI_Alltoall_init");
    MPI_Request_free(&request);
}

static void partitioned(void) {
    MPI_Request requests[2];
    MPI_Precv_init(in, 4, MOST / 4, MPI_INT, previous, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Psend_init(out, 4, MOST / 4, MPI_INT, next, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Pready_range(0, 3, requests[1]);
    watch(0, MOST, 1, stamp + previous, "a partitioned message");
    finish(2, requests, "a partitioned message");
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
}

static void passive_target(void) {
    MPI_Win window;
    MPI_Win_create(in, sizeof in, sizeof *in, MPI_INFO_NULL, WORLD, &window);
    if (rank == 0) {
        usleep(20000);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
        MPI_Accumulate(out, MOST, MPI_INT, 1, 0, MOST, MPI_INT, MPI_REPLACE, window);
        MPI_Win_unlock(1, window);
    }
    meet("a passive target");
    MPI_Win_free(&window);
    if (rank == 1) EXPECT(in[MOST - 1], stamp);
}

static void exchange_without_computing(void) {
    for (int i = 0; i < 100; i++) {
        MPI_Request request;
        MPI_Ibarrier(WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv) {
    static void (*const cases[])(void) = {
        dense_posted, dense_offered, scattered_posted,    scattered_offered, short_messages,
        allreduce,    short_scan,    persistent_alltoall, partitioned,       passive_target,
        message_in_pieces,
    };
    MPI_Init(&argc, &argv);
    rank = world_rank(), size = world_size(), next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int is_surprise = 0; is_surprise < 2; is_surprise++)
        for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
            fill();
            if (is_surprise) exchange_without_computing();
            cases[i]();
        }
    return MPI_Finalize();
}
