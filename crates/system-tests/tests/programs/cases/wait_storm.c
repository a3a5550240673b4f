/*
 * No completion is lost under irregular traffic. In each round every rank sends every rank, itself
 * included, a seeded random mix of MPI_Isend and MPI_Issend of 0 to 256 KiB. Some ranks post their
 * receives late, some receives are wildcards, and no barrier separates rounds. Checks order per
 * pair, length and content. A hang is a failure. An optional argument sets the seed.
 *
 * ranks: 3
 * variants: standard mpich openmpi tcp tiny small_shm
 * seconds: 300
 */
#include "check.h"
#include <stdint.h>
#include <time.h>

static int rank;

enum { RANKS = 3, ROUNDS = SCALED(400, 8), PER_PAIR = 16, TOTAL = RANKS * PER_PAIR, LARGEST = 1 << 18 };
static uint64_t seed = 1;
static unsigned char out[TOTAL][LARGEST], in[TOTAL][LARGEST];

/* A random number that every rank can work out. */
static uint64_t dice(int round, int source, int dest, int k) {
    uint64_t x = seed * 0x9e3779b97f4a7c15u + ((uint64_t)round << 24 | source << 16 | dest << 8 | k);
    for (int i = 0; i < 3; i++) x = (x ^ x >> 31) * 0xd6e8feb86659fd93u;
    return x >> 8;
}

static int length_of(uint64_t key) { return (key >> 8) % ((1 << key % 19) + 1); }
static unsigned char byte_of(uint64_t key, int i) { return (key + i * 0x9e3779b1ull) >> 24; }

static void post_sends(int round, MPI_Request *requests) {
    for (int m = 0; m < TOTAL; m++) {
        int dest = m % RANKS;
        uint64_t key = dice(round, rank, dest, m / RANKS);
        int length = length_of(key);
        for (int i = 0; i < length; i++) out[m][i] = byte_of(key, i);
        if ((key >> 40) % 3 == 0)
            MPI_Issend(out[m], length, MPI_BYTE, dest, round, MPI_COMM_WORLD, &requests[m]);
        else
            MPI_Isend(out[m], length, MPI_BYTE, dest, round, MPI_COMM_WORLD, &requests[m]);
    }
}

/* Receives that name a source come first, so a wildcard can never starve one. */
static void post_receives(int round, int named, MPI_Request *requests) {
    for (int m = 0; m < TOTAL; m++) {
        int source = m < named ? m % RANKS : MPI_ANY_SOURCE;
        int tag = m < named && m % 2 ? MPI_ANY_TAG : round;
        MPI_Irecv(in[m], LARGEST, MPI_BYTE, source, tag, MPI_COMM_WORLD, &requests[m]);
    }
}

static void complete(int style, int n, MPI_Request *requests, MPI_Status *statuses) {
    if (style == 0) {
        MPI_Waitall(n, requests, statuses);
    } else if (style == 1) {
        for (int i = n - 1; i >= 0; i--) MPI_Wait(&requests[i], &statuses[i]);
    } else {
        for (int done = 0; done < n; done++) {
            int index;
            MPI_Status status;
            MPI_Waitany(n, requests, &index, &status);
            EXPECT(index >= 0 && index < n, 1, "MPI_Waitany index %d is in range", index);
            statuses[index] = status;
        }
    }
    for (int i = 0; i < n; i++) EXPECT(requests[i] == MPI_REQUEST_NULL, 1, "request %d is null", i);
}

/* Taken in posting order, the receives must show each source's messages in sending order. */
static void verify(int round, int named, MPI_Status *statuses) {
    int seen[RANKS] = {0};
    for (int m = 0; m < TOTAL; m++) {
        int source = statuses[m].MPI_SOURCE, length;
        EXPECT(source >= 0 && source < RANKS, 1, "round %d: source %d is a rank", round, source);
        if (m < named) EXPECT(source, m % RANKS, "round %d: source of receive %d", round, m);
        EXPECT(statuses[m].MPI_TAG, round, "tag of receive %d", m);
        int k = seen[source]++;
        uint64_t key = dice(round, source, rank, k);
        MPI_Get_count(&statuses[m], MPI_BYTE, &length);
        EXPECT(length, length_of(key), "round %d: length of message %d from %d", round, k, source);
        for (int i = 0; i < length; i++)
            EXPECT(in[m][i], byte_of(key, i), "round %d: message %d from %d, byte %d", round, k, source, i);
    }
    for (int r = 0; r < RANKS; r++) EXPECT(seen[r], PER_PAIR, "round %d: messages from %d", round, r);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    EXPECT(size, 3, "number of ranks");

    if (argc > 1) seed = strtoull(argv[1], NULL, 10);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request requests[2 * TOTAL];
        MPI_Status statuses[2 * TOTAL];
        uint64_t plan = dice(round, rank, rank, PER_PAIR);
        int late = plan % 2, named = (plan >> 8) % (TOTAL + 1);
        if (!late) post_receives(round, named, requests);
        post_sends(round, requests + TOTAL);
        if (late) {
            nanosleep(&(struct timespec){0, (plan >> 16) % 2000000}, NULL);
            post_receives(round, named, requests);
        }
        complete((plan >> 40) % 3, 2 * TOTAL, requests, statuses);
        verify(round, named, statuses);
    }

    MPI_Finalize();
    return 0;
}
