/* Costs that should stay flat as a job or its number of objects grows, and the cost of threads.
 *
 * usage: mpiexec -n N ./growth CASE [COUNT]
 * Prints the microseconds of one operation, the median of several batches. Only ranks 0 and 1 work.
 */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCHES = 7, ROUNDS = 20000, WINDOW = 64 };

static int rank;
static MPI_Comm pair;

/* Each case returns how many operations it made. */
static long pingpong(long unused) {
    long word = unused;
    for (int i = 0; i < ROUNDS; i++) {
        if (rank == 0) MPI_Send(&word, 1, MPI_LONG, 1, 0, pair);
        MPI_Recv(&word, 1, MPI_LONG, 1 - rank, 0, pair, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(&word, 1, MPI_LONG, 0, 0, pair);
    }
    return 2 * ROUNDS;
}

static void *stream(void *thread) {
    int tag = (long)thread;
    long words[WINDOW] = {0};
    MPI_Request requests[WINDOW];
    for (int i = 0; i < ROUNDS / WINDOW; i++) {
        for (int w = 0; w < WINDOW; w++) {
            if (rank == 0) MPI_Isend(&words[w], 1, MPI_LONG, 1, tag, pair, &requests[w]);
            else MPI_Irecv(&words[w], 1, MPI_LONG, 0, tag, pair, &requests[w]);
        }
        MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
        if (rank == 0) MPI_Recv(NULL, 0, MPI_BYTE, 1, tag, pair, MPI_STATUS_IGNORE);
        else MPI_Send(NULL, 0, MPI_BYTE, 0, tag, pair);
    }
    return NULL;
}

static long streams(long count) {
    pthread_t threads[count];
    for (long t = 0; t < count; t++) pthread_create(&threads[t], NULL, stream, (void *)t);
    for (long t = 0; t < count; t++) pthread_join(threads[t], NULL);
    return count * (ROUNDS / WINDOW) * WINDOW;
}

/* Messages arrive in the opposite order to their receives. */
static long matching(long count) {
    MPI_Request requests[count];
    for (int tag = 0; tag < count && rank == 1; tag++) MPI_Irecv(NULL, 0, MPI_BYTE, 0, tag, pair, &requests[tag]);
    MPI_Barrier(pair);
    for (int tag = count - 1; tag >= 0 && rank == 0; tag--) MPI_Send(NULL, 0, MPI_BYTE, 1, tag, pair);
    if (rank == 1) MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    MPI_Barrier(pair);
    return count;
}

static long communicators(long count) {
    MPI_Comm comms[count];
    for (long i = 0; i < count; i++) MPI_Comm_dup(pair, &comms[i]);
    for (long i = 0; i < count; i++) MPI_Comm_free(&comms[i]);
    return count;
}

static long datatypes(long count) {
    MPI_Datatype types[count];
    for (long i = 0; i < count; i++) {
        MPI_Type_vector(8, 1, 2 + i, MPI_DOUBLE, &types[i]);
        MPI_Type_commit(&types[i]);
    }
    for (long i = 0; i < count; i++) MPI_Type_free(&types[i]);
    return count;
}

/* As many sends and receives, completed by a loop of tests. */
static long requests(long count) {
    MPI_Request all[2 * count];
    for (long i = 0; i < count; i++) MPI_Irecv(NULL, 0, MPI_BYTE, 1 - rank, 0, pair, &all[count + i]);
    for (long i = 0; i < count; i++) MPI_Isend(NULL, 0, MPI_BYTE, 1 - rank, 0, pair, &all[i]);
    for (int done = 0; !done;) MPI_Testall(2 * count, all, &done, MPI_STATUSES_IGNORE);
    return count;
}

static long attributes(long count) {
    int keys[count], flag;
    void *value;
    for (long i = 0; i < count; i++) {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &keys[i], NULL);
        MPI_Comm_set_attr(pair, keys[i], keys);
    }
    for (long i = 0; i < count; i++) MPI_Comm_get_attr(pair, keys[i], &value, &flag);
    for (long i = 0; i < count; i++) MPI_Comm_delete_attr(pair, keys[i]), MPI_Comm_free_keyval(&keys[i]);
    return count;
}

static long info_keys(long count) {
    MPI_Info info;
    char key[MPI_MAX_INFO_KEY];
    MPI_Info_create(&info);
    for (long i = 0; i < count; i++) sprintf(key, "key %ld", i), MPI_Info_set(info, key, "value");
    for (long i = 0; i < count; i++) MPI_Info_get_nthkey(info, i, key);
    for (long i = 0; i < count; i++) MPI_Info_get_nthkey(info, 0, key), MPI_Info_delete(info, key);
    MPI_Info_free(&info);
    return count;
}

static const struct {
    const char *name;
    long (*run)(long count);
    int thread_level;
} CASES[] = {
    {"pingpong", pingpong, MPI_THREAD_SINGLE},
    {"pingpong-multiple", pingpong, MPI_THREAD_MULTIPLE},
    {"streams", streams, MPI_THREAD_MULTIPLE},
    {"matching", matching, MPI_THREAD_SINGLE},
    {"communicators", communicators, MPI_THREAD_SINGLE},
    {"datatypes", datatypes, MPI_THREAD_SINGLE},
    {"requests", requests, MPI_THREAD_SINGLE},
    {"attributes", attributes, MPI_THREAD_SINGLE},
    {"info-keys", info_keys, MPI_THREAD_SINGLE},
};

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
    int which = sizeof CASES / sizeof *CASES, provided;
    while (which-- && (argc < 2 || strcmp(argv[1], CASES[which].name))) {}
    if (which < 0) return fprintf(stderr, "growth: name a case\n"), 2;
    MPI_Init_thread(&argc, &argv, CASES[which].thread_level, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank < 2, 0, &pair);
    double each[BATCHES];
    for (int b = 0; b < BATCHES && rank < 2; b++) {
        double start = MPI_Wtime();
        long operations = CASES[which].run(argc > 2 ? atol(argv[2]) : 1);
        each[b] = (MPI_Wtime() - start) / operations;
    }
    if (rank == 0) {
        qsort(each, BATCHES, sizeof *each, ascending);
        printf("%.4f\n", each[BATCHES / 2] * 1e6);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
