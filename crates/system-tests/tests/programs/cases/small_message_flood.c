/*
 * Millions of small messages arrive whole and in order when a program polls, as a genome assembler
 * does. Every rank streams 8 to 256 bytes at a time to both others. Half the messages are found by
 * MPI_Iprobe; half land in a ring of persistent wildcard receives. All lengths and words are checked.
 *
 * ranks: 3
 * variants: standard mpich openmpi tcp tiny small_shm
 * seconds: 300
 */
#include "check.h"
#include <sched.h>
#include <stdint.h>

static int rank;

enum { RANKS = 3, PER_STREAM = SCALED(200000, 2000), WORDS = 32, SEND_SLOTS = 512, RECV_SLOTS = 32 };
enum { PROBED, PERSISTENT, TAGS };
enum { PER_TAG = (RANKS - 1) * PER_STREAM, TOTAL = TAGS * PER_TAG };

static uint64_t word_of(int source, int dest, int tag, int sequence, int i) {
    uint64_t x = (uint64_t)sequence << 24 | i << 16 | source << 8 | dest << 4 | tag;
    return (x + 1) * 0x9e3779b97f4a7c15u;
}

static int length_of(int sequence) { return 1 + (sequence * 2654435761u >> 16) % WORDS; }

static void verify(const uint64_t *words, MPI_Status *status, int tag) {
    static int next[RANKS][TAGS];
    int source = status->MPI_SOURCE, length;
    EXPECT(source >= 0 && source < RANKS && source != rank, 1, "source %d is another rank", source);
    EXPECT(status->MPI_TAG, tag, "tag from %d", source);
    int sequence = next[source][tag]++;
    MPI_Get_count(status, MPI_UINT64_T, &length);
    EXPECT(length, length_of(sequence), "length of message %d from %d, tag %d", sequence, source, tag);
    for (int i = 0; i < length; i++)
        EXPECT(words[i], word_of(source, rank, tag, sequence, i), "message %d from %d, tag %d, word %d",
               sequence, source, tag, i);
}

static uint64_t out[SEND_SLOTS][WORDS], in[RECV_SLOTS][WORDS];
static MPI_Request sends[SEND_SLOTS], receives[RECV_SLOTS];
static int sent, probed, collected;

/* One message per stream and lap of the slots is synchronous, which bounds the backlog. */
static int try_send(void) {
    int slot = sent % SEND_SLOTS, idle;
    if (sent == TOTAL) return 0;
    MPI_Test(&sends[slot], &idle, MPI_STATUS_IGNORE);
    if (!idle) return 0;
    int dest = (rank + 1 + sent % 2) % RANKS, tag = sent / 2 % TAGS, sequence = sent / 4;
    int length = length_of(sequence);
    for (int i = 0; i < length; i++) out[slot][i] = word_of(rank, dest, tag, sequence, i);
    if (slot < 4) MPI_Issend(out[slot], length, MPI_UINT64_T, dest, tag, MPI_COMM_WORLD, &sends[slot]);
    else MPI_Isend(out[slot], length, MPI_UINT64_T, dest, tag, MPI_COMM_WORLD, &sends[slot]);
    sent++;
    return 1;
}

static int try_probe(void) {
    uint64_t words[WORDS];
    MPI_Status status;
    int found, length;
    MPI_Iprobe(MPI_ANY_SOURCE, PROBED, MPI_COMM_WORLD, &found, &status);
    if (!found) return 0;
    MPI_Get_count(&status, MPI_UINT64_T, &length);
    EXPECT(length >= 1 && length <= WORDS, 1, "probed length %d is possible", length);
    MPI_Recv(words, length, MPI_UINT64_T, status.MPI_SOURCE, PROBED, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    verify(words, &status, PROBED);
    probed++;
    return 1;
}

static int try_collect(void) {
    int slot = collected % RECV_SLOTS, done;
    MPI_Status status;
    if (collected == PER_TAG) return 0;
    MPI_Test(&receives[slot], &done, &status);
    if (!done) return 0;
    verify(in[slot], &status, PERSISTENT);
    if (collected++ + RECV_SLOTS < PER_TAG) MPI_Start(&receives[slot]);
    return 1;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    EXPECT(size, 3, "number of ranks");

    for (int i = 0; i < SEND_SLOTS; i++) sends[i] = MPI_REQUEST_NULL;
    for (int i = 0; i < RECV_SLOTS; i++) {
        MPI_Recv_init(in[i], WORDS, MPI_UINT64_T, MPI_ANY_SOURCE, PERSISTENT, MPI_COMM_WORLD, &receives[i]);
        MPI_Start(&receives[i]);
    }
    while (sent < TOTAL || probed < PER_TAG || collected < PER_TAG)
        if (try_send() + try_probe() + try_collect() == 0) sched_yield();
    for (int i = 0; i < SEND_SLOTS; i++) MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
    for (int i = 0; i < RECV_SLOTS; i++) MPI_Request_free(&receives[i]);

    int extra;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &extra, MPI_STATUS_IGNORE);
    EXPECT(extra, 0, "messages left over");

    MPI_Finalize();
    return 0;
}
