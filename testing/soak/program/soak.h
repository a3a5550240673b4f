/* What the episodes of the soak program share. docs/soak.md describes the whole. */
#ifndef SOAK_H
#define SOAK_H

#include <mpi.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RANKS = 64, TAGS_PER_EPISODE = 8 };

typedef struct { uint64_t state; } Random;

/* One thread of one rank. Its fellows, with the same number in the other ranks, play the same episodes. */
typedef struct {
    MPI_Comm comm;
    int rank, size;
    int thread, threads;
    int first_tag;  /* the episode owns this tag and the next few */
    int largest;    /* bytes in the longest message */
    int stream;     /* the most messages in one episode's streams */
    Random script;  /* all fellows draw the same numbers from this, so each knows what the others do */
    Random whim;    /* for choices that nobody else need know */
    long messages, collectives, accesses;
} Player;

void play_exchange(Player *player);
void play_stream(Player *player);
void play_collective(Player *player);
void play_window(Player *player);

__attribute__((format(printf, 1, 2), noreturn)) void fail(const char *format, ...);

/* Memory for messages. In some jobs it comes from MPI_Alloc_mem, and so takes other ways. */
void *new_buffer(size_t bytes);
void free_buffer(void *buffer);

/* Sometimes sleeps for long enough that those who wait for this rank fall asleep too. */
void dawdle(Player *player);

/* Completes the requests by any one of MPI's ways to do so. */
void complete(Player *player, int count, MPI_Request *requests, MPI_Status *statuses);

/* The model of all data: any rank can compute what belongs at `index` of the thing called `key`. */
static inline uint64_t value_at(uint64_t key, uint64_t index) {
    uint64_t mixed = (key + index) * 0x9e3779b97f4a7c15u;
    mixed = (mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9u;
    return mixed ^ mixed >> 32;
}

static inline uint64_t draw(Random *random) { return value_at(random->state++, 0); }

static inline int below(Random *random, int bound) { return draw(random) % bound; }

/* A number up to `most`. Every magnitude is as likely, and so are the neighbours of powers of two. */
static inline int any_size(Random *random, int most) {
    int power = 1 << below(random, 33 - __builtin_clz(most | 1));
    int size = below(random, 4) ? below(random, power) : power + below(random, 3) - 1;
    return size < most ? size : most;
}

#endif
