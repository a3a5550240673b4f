/* Patterns that applications use, as opposed to the classic loops of mpibench.c. Two ranks.
 *
 * Each runs n rounds at a given size and checks what it delivered. A program lists the cases it
 * wants and calls run_cases, which prints "CASE MICROSECONDS" for one round, as mpibench.c does.
 * $PATTERN_SCALE, from 0.2 to 2.5, multiplies every size.
 */
#include <mpi.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD
enum { BATCHES = 5, ROOM = 1 << 21 };
static const double BATCH_SECONDS = 0.015;
static int rank, other;
static double *out, *in; /* ROOM doubles each, from malloc as a program's arrays are */
static double started;   /* a case that has set-up to leave out calls start() after it */
static double stopped;

static void start(void) { MPI_Barrier(WORLD); started = MPI_Wtime(); }
static void stop(void) { stopped = MPI_Wtime(); }

static void require(int ok, const char *what) {
    if (ok) return;
    fprintf(stderr, "patterns: rank %d: wrong result in %s\n", rank, what);
    MPI_Abort(WORLD, 3);
}

/* Dirties every cache line, as a program that has just computed its message has. */
static void produce(double *values, long count, double value) {
    for (long i = count - 1; i >= 0; i -= 8) values[i] = value;
}

static void consume(const double *values, long count, double value, const char *what) {
    int wrong = 0;
    for (long i = count - 1; i >= 0; i -= 8) wrong |= values[i] != value;
    require(!wrong, what);
}

/* Keeps the core busy outside MPI. */
static void compute(double microseconds) {
    struct timespec from, now;
    clock_gettime(CLOCK_MONOTONIC, &from);
    do clock_gettime(CLOCK_MONOTONIC, &now);
    while ((now.tv_sec - from.tv_sec) * 1e6 + (now.tv_nsec - from.tv_nsec) / 1e3 < microseconds);
}

static MPI_Datatype committed(MPI_Datatype type) { MPI_Type_commit(&type); return type; }

/* The six faces of a cube with ghost cells, as subarrays. */
static inline void halo_subarray(long n, long edge) {
    int side = edge + 2, sizes[3] = {side, side, side};
    MPI_Datatype send[6], receive[6];
    for (int f = 0; f < 6; f++) {
        int face[3] = {edge, edge, edge}, from[3] = {1, 1, 1}, into[3] = {1, 1, 1};
        face[f / 2] = 1, from[f / 2] = f % 2 ? edge : 1, into[f / 2] = f % 2 ? 0 : edge + 1;
        MPI_Type_create_subarray(3, sizes, face, from, MPI_ORDER_C, MPI_DOUBLE, &send[f]);
        MPI_Type_create_subarray(3, sizes, face, into, MPI_ORDER_C, MPI_DOUBLE, &receive[f]);
        send[f] = committed(send[f]), receive[f] = committed(receive[f]);
    }
    long corner = (side + 1) * side + 1;
    start();
    for (long i = 0; i < n; i++) {
        MPI_Request requests[12];
        out[corner] = i;
        for (int f = 0; f < 6; f++) MPI_Irecv(out, 1, receive[f], other, f, WORLD, &requests[f]);
        for (int f = 0; f < 6; f++) MPI_Isend(out, 1, send[f], other, f, WORLD, &requests[6 + f]);
        MPI_Waitall(12, requests, MPI_STATUSES_IGNORE);
        require(out[corner + edge] == i, "halo_subarray");
    }
    stop();
    for (int f = 0; f < 6; f++) MPI_Type_free(&send[f]), MPI_Type_free(&receive[f]);
}

/* A sparse matrix's ghost update, with persistent requests. */
static inline void halo_persistent(long n, long count) {
    MPI_Request requests[8];
    for (int k = 0; k < 4; k++) {
        MPI_Recv_init(in + k * count, count, MPI_DOUBLE, other, k, WORLD, &requests[k]);
        MPI_Send_init(out + k * count, count, MPI_DOUBLE, other, k, WORLD, &requests[4 + k]);
    }
    start();
    for (long i = 0; i < n; i++) {
        MPI_Startall(4, requests);
        produce(out, 4 * count, i);
        MPI_Startall(4, requests + 4);
        MPI_Waitall(8, requests, MPI_STATUSES_IGNORE);
        consume(in, 4 * count, i, "halo_persistent");
    }
    stop();
    for (int k = 0; k < 8; k++) MPI_Request_free(&requests[k]);
}

static inline void halo_neighbour(long n, long count) {
    MPI_Comm line;
    MPI_Cart_create(WORLD, 1, (int[]){2}, (int[]){1}, 0, &line);
    int counts[2] = {count, count}, places[2] = {0, count};
    start();
    for (long i = 0; i < n; i++) {
        produce(out, 2 * count, i);
        MPI_Neighbor_alltoallv(out, counts, places, MPI_DOUBLE, in, counts, places, MPI_DOUBLE, line);
        consume(in, 2 * count, i, "halo_neighbour");
    }
    stop();
    MPI_Comm_free(&line);
}

static inline void sendrecv(long n, long count) {
    for (long i = 0; i < n; i++) {
        produce(out, count, i);
        MPI_Sendrecv(out, count, MPI_DOUBLE, other, 0, in, count, MPI_DOUBLE, other, 0, WORLD, MPI_STATUS_IGNORE);
        consume(in, count, i, "sendrecv");
    }
}

/* One rank starts six sends and computes for 300 us; the other needs them before it can compute as
 * long. Perfect overlap takes 300 us a round, and none 600. */
static inline void overlap(long n, long count) {
    for (long i = 0; i < n; i++) {
        MPI_Request requests[6];
        if (rank == 0) {
            produce(out, 6 * count, i);
            for (int k = 0; k < 6; k++) MPI_Isend(out + k * count, count, MPI_DOUBLE, 1, k, WORLD, &requests[k]);
            compute(300);
            MPI_Waitall(6, requests, MPI_STATUSES_IGNORE);
        } else {
            for (int k = 0; k < 6; k++) MPI_Irecv(in + k * count, count, MPI_DOUBLE, 0, k, WORLD, &requests[k]);
            MPI_Waitall(6, requests, MPI_STATUSES_IGNORE);
            consume(in, 6 * count, i, "overlap");
            compute(300);
        }
        MPI_Barrier(WORLD);
    }
}

/* The same with one message, and 2 ms of work on each side. */
static inline void busy_sender(long n, long count) {
    for (long i = 0; i < n; i++) {
        MPI_Request request;
        if (rank == 0) {
            produce(out, count, i);
            MPI_Isend(out, count, MPI_DOUBLE, 1, 0, WORLD, &request);
            compute(2000);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(in, count, MPI_DOUBLE, 0, 0, WORLD, MPI_STATUS_IGNORE);
            consume(in, count, i, "busy_sender");
            compute(2000);
        }
        MPI_Barrier(WORLD);
    }
}

/* The mirror image: the receive is posted early, and its rank computes. */
static inline void busy_receiver(long n, long count) {
    for (long i = 0; i < n; i++) {
        MPI_Request request;
        if (rank == 1) MPI_Irecv(in, count, MPI_DOUBLE, 0, 0, WORLD, &request);
        else produce(out, count, i);
        MPI_Barrier(WORLD);
        if (rank == 0) MPI_Send(out, count, MPI_DOUBLE, 1, 0, WORLD);
        compute(2000);
        if (rank == 1) MPI_Wait(&request, MPI_STATUS_IGNORE), consume(in, count, i, "busy_receiver");
    }
}

/* Messages of unknown length, as mpi4py and Boost.MPI receive objects. */
static inline void probed(long n, long most) {
    for (long i = 0; i < n; i++)
        for (int turn = 0; turn < 2; turn++) {
            int count = 1 + i * 37 % most, got;
            MPI_Message message;
            MPI_Status status;
            if (turn == rank) {
                produce(out, count, i);
                MPI_Send(out, count, MPI_DOUBLE, other, i % 100, WORLD);
                continue;
            }
            MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, &status);
            MPI_Get_count(&status, MPI_DOUBLE, &got);
            MPI_Mrecv(in, got, MPI_DOUBLE, &message, MPI_STATUS_IGNORE);
            consume(in, count, i, "probed");
        }
}

/* A sparse exchange whose receivers do not know their senders: Issend, Iprobe and Ibarrier. */
static inline void sparse_exchange(long n, long count) {
    for (long i = 0; i < n; i++) {
        MPI_Request send, barrier = MPI_REQUEST_NULL;
        int done = 0, flag, tag = i % 2;
        produce(out, count, i);
        MPI_Issend(out, count, MPI_DOUBLE, other, tag, WORLD, &send);
        while (!done) {
            MPI_Iprobe(MPI_ANY_SOURCE, tag, WORLD, &flag, MPI_STATUS_IGNORE);
            if (flag) MPI_Recv(in, count, MPI_DOUBLE, other, tag, WORLD, MPI_STATUS_IGNORE);
            if (barrier != MPI_REQUEST_NULL) MPI_Test(&barrier, &done, MPI_STATUS_IGNORE);
            else if (MPI_Test(&send, &flag, MPI_STATUS_IGNORE), flag) MPI_Ibarrier(WORLD, &barrier);
        }
        consume(in, count, i, "sparse_exchange");
    }
}

/* An unstructured mesh's boundary: scattered single values. */
static inline void gather_list(long n, long count) {
    int *places = malloc(count * sizeof *places);
    for (long k = 0, at = 0; k < count; k++) places[k] = at += 1 + k * 2654435761u % 13;
    MPI_Datatype list;
    MPI_Type_create_indexed_block(count, 1, places, MPI_DOUBLE, &list);
    list = committed(list);
    start();
    for (long i = 0; i < n; i++) {
        out[places[count - 1]] = i;
        MPI_Sendrecv(out, 1, list, other, 0, in, 1, list, other, 0, WORLD, MPI_STATUS_IGNORE);
        require(in[places[count - 1]] == i, "gather_list");
    }
    stop();
    MPI_Type_free(&list), free(places);
}

/* Some fields of an array of structures. */
static inline void particles(long n, long count) {
    struct particle { double x[3], force[3]; int kind; double charge; } *mine = (void *)out, *theirs = (void *)in;
    MPI_Aint places[] = {0, offsetof(struct particle, kind), offsetof(struct particle, charge)};
    MPI_Datatype type;
    MPI_Type_create_struct(3, (int[]){3, 1, 1}, places, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT, MPI_DOUBLE}, &type);
    type = committed(type);
    start();
    for (long i = 0; i < n; i++) {
        mine[count - 1].charge = i;
        MPI_Sendrecv(mine, count, type, other, 0, theirs, count, type, other, 0, WORLD, MPI_STATUS_IGNORE);
        require(theirs[count - 1].charge == i, "particles");
    }
    stop();
    MPI_Type_free(&type);
}

/* A parallel FFT's change of distribution: columns out, rows in. */
static inline void transpose(long n, long half) {
    MPI_Datatype send[2], receive[2];
    for (int r = 0; r < 2; r++) {
        int block[2] = {half, half};
        MPI_Type_create_subarray(2, (int[]){half, 2 * half}, block, (int[]){0, r * half}, MPI_ORDER_C, MPI_DOUBLE, &send[r]);
        MPI_Type_create_subarray(2, (int[]){2 * half, half}, block, (int[]){r * half, 0}, MPI_ORDER_C, MPI_DOUBLE, &receive[r]);
        send[r] = committed(send[r]), receive[r] = committed(receive[r]);
    }
    int ones[2] = {1, 1}, zeros[2] = {0, 0};
    start();
    for (long i = 0; i < n; i++) {
        produce(out, 2 * half * half, i);
        MPI_Alltoallw(out, ones, zeros, send, in, ones, zeros, receive, WORLD);
        consume(in, 2 * half * half, i, "transpose");
    }
    stop();
    for (int r = 0; r < 2; r++) MPI_Type_free(&send[r]), MPI_Type_free(&receive[r]);
}

/* A sort's exchange: counts first, then blocks whose sizes change in every round. */
static inline void uneven_alltoall(long n, long most) {
    for (long i = 0; i < n; i++) {
        int give[2] = {8 + (i * 56 + rank * 8) % most, 8 + (i * 104 + rank * 24) % most}, take[2];
        MPI_Alltoall(give, 1, MPI_INT, take, 1, MPI_INT, WORLD);
        produce(out, give[0] + give[1], i);
        MPI_Alltoallv(out, give, (int[]){0, give[0]}, MPI_DOUBLE, in, take, (int[]){0, take[0]}, MPI_DOUBLE, WORLD);
        consume(in, take[0] + take[1], i, "uneven_alltoall");
    }
}

static inline void uneven_allgather(long n, long count) {
    int counts[2] = {count, 2 * count}, places[2] = {0, count};
    for (long i = 0; i < n; i++) {
        produce(in + places[rank], counts[rank], i);
        MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DOUBLE, in, counts, places, MPI_DOUBLE, WORLD);
        consume(in, 3 * count, i, "uneven_allgather");
    }
}

static inline void sum_in_place(long n, long count) {
    memset(in, 0, count * sizeof *in);
    for (long i = 0; i < n; i++) {
        produce(in, count, i);
        MPI_Allreduce(MPI_IN_PLACE, in, count, MPI_DOUBLE, MPI_SUM, WORLD);
        consume(in, count, 2 * i, "sum_in_place");
    }
}

static inline void reduce_scatter(long n, long count) {
    memset(out, 0, 2 * count * sizeof *out);
    for (long i = 0; i < n; i++) {
        produce(out, 2 * count, i);
        MPI_Reduce_scatter_block(out, in, count, MPI_DOUBLE, MPI_SUM, WORLD);
        consume(in, count, 2 * i, "reduce_scatter");
    }
}

static inline void add(void *from, void *into, int *count, MPI_Datatype *type) {
    (void)type;
    for (int k = 0; k < *count; k++) ((double *)into)[k] += ((double *)from)[k];
}

static inline void user_sum(long n, long count) {
    MPI_Op op;
    MPI_Op_create(add, 1, &op);
    memset(out, 0, count * sizeof *out);
    for (long i = 0; i < n; i++) {
        produce(out, count, i);
        MPI_Allreduce(out, in, count, MPI_DOUBLE, op, WORLD);
        consume(in, count, 2 * i, "user_sum");
    }
    MPI_Op_free(&op);
}

/* A pivot search, then the offsets of each rank's rows. */
static inline void pivot_and_offset(long n, long unused) {
    (void)unused;
    for (long i = 0; i < n; i++) {
        struct { double value; int rank; } mine = {rank == i % 2, rank}, best;
        long rows = i, before;
        MPI_Allreduce(&mine, &best, 1, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
        MPI_Exscan(&rows, &before, 1, MPI_LONG, MPI_SUM, WORLD);
        require(best.rank == i % 2 && (rank == 0 || before == i), "pivot_and_offset");
    }
}

/* The windows below are over the program's own arrays. */
static inline void put_fence(long n, long count) {
    MPI_Win window;
    MPI_Win_create(in, ROOM * sizeof *in, sizeof *in, MPI_INFO_NULL, WORLD, &window);
    start();
    for (long i = 0; i < n; i++) {
        produce(out, count, i);
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
        MPI_Put(out, count, MPI_DOUBLE, other, 0, count, MPI_DOUBLE, window);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
        consume(in, count, i, "put_fence");
    }
    stop();
    MPI_Win_free(&window);
}

/* A global array: add to a square patch of the other rank's, and read it back. */
static inline void patch_update(long n, long edge) {
    MPI_Win window;
    MPI_Datatype patch;
    double *fetched = out + edge * edge;
    MPI_Type_vector(edge, edge, 512, MPI_DOUBLE, &patch);
    patch = committed(patch);
    memset(in, 0, edge * 512 * sizeof *in);
    for (long k = 0; k < edge * edge; k++) out[k] = 1;
    MPI_Win_create(in, ROOM * sizeof *in, sizeof *in, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock_all(0, window);
    start();
    for (long i = 0; i < n; i++) {
        MPI_Accumulate(out, edge * edge, MPI_DOUBLE, other, 0, 1, patch, MPI_SUM, window);
        MPI_Win_flush(other, window);
        MPI_Get(fetched, edge * edge, MPI_DOUBLE, other, 0, 1, patch, window);
        MPI_Win_flush(other, window);
        consume(fetched, edge * edge, i + 1, "patch_update");
    }
    stop();
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window), MPI_Type_free(&patch);
}

/* A coarray's remote read: lock, get and unlock on a dynamic window. */
static inline void coarray_get(long n, long count) {
    MPI_Win window;
    MPI_Aint mine, theirs;
    produce(out, count, 5);
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    MPI_Win_attach(window, out, count * sizeof *out);
    MPI_Get_address(out, &mine);
    MPI_Sendrecv(&mine, 1, MPI_AINT, other, 0, &theirs, 1, MPI_AINT, other, 0, WORLD, MPI_STATUS_IGNORE);
    start();
    for (long i = 0; i < n; i++) {
        in[count - 1] = 0;
        MPI_Win_lock(MPI_LOCK_SHARED, other, 0, window);
        MPI_Get(in, count, MPI_DOUBLE, other, theirs, count, MPI_DOUBLE, window);
        MPI_Win_unlock(other, window);
        consume(in, count, 5, "coarray_get");
    }
    stop();
    MPI_Barrier(WORLD);
    MPI_Win_detach(window, out), MPI_Win_free(&window);
}

/* What libraries ask in their inner loops. A round is ten of each. */
static inline void queries(long n, long unused) {
    MPI_Comm grid;
    MPI_Status status;
    int key, value, flag;
    void *attribute;
    (void)unused;
    MPI_Cart_create(WORLD, 2, (int[]){2, 1}, (int[]){1, 1}, 0, &grid);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(grid, key, out);
    MPI_Sendrecv(out, 3, MPI_DOUBLE, rank, 0, in, 3, MPI_DOUBLE, rank, 0, WORLD, &status);
    start();
    for (long i = 0; i < 10 * n; i++) {
        int total = 0;
        MPI_Comm_rank(grid, &value), total += value;
        MPI_Comm_size(grid, &value), total += value;
        MPI_Type_size(MPI_DOUBLE, &value), total += value;
        MPI_Get_count(&status, MPI_DOUBLE, &value), total += value;
        MPI_Cart_rank(grid, (int[]){1, 0}, &value), total += value;
        MPI_Comm_get_attr(grid, key, &attribute, &flag);
        require(total == rank + 14 && attribute == out, "queries");
    }
    stop();
    MPI_Comm_free(&grid), MPI_Comm_free_keyval(&key);
}

/* A message packed field by field, as older codes do. */
static inline void pack_fields(long n, long fields) {
    for (long i = 0; i < n; i++) {
        int at = 0;
        double value = i;
        for (long k = 0; k < fields; k++) MPI_Pack(&value, 1, MPI_DOUBLE, out, ROOM, &at, WORLD);
        MPI_Sendrecv(out, at, MPI_PACKED, other, 0, in, ROOM, MPI_PACKED, other, 0, WORLD, MPI_STATUS_IGNORE);
        at = 0, value = -1;
        for (long k = 0; k < fields; k++) MPI_Unpack(in, ROOM, &at, &value, 1, MPI_DOUBLE, WORLD);
        require(value == i, "pack_fields");
    }
}

/* A datatype that is made, used once and freed, as ScaLAPACK does for each message. */
static inline void throwaway_type(long n, long edge) {
    for (long i = 0; i < n; i++) {
        MPI_Datatype block;
        long last = (edge - 1) * 256 + edge - 1;
        MPI_Type_vector(edge, edge, 256, MPI_DOUBLE, &block);
        MPI_Type_commit(&block);
        out[last] = i;
        MPI_Sendrecv(out, 1, block, other, 0, in, 1, block, other, 0, WORLD, MPI_STATUS_IGNORE);
        require(in[last] == i, "throwaway_type");
        MPI_Type_free(&block);
    }
}

struct pattern { const char *name; void (*run)(long rounds, long size); long size; };

static double timed(const struct pattern *one, long rounds) {
    start(), stopped = 0;
    const char *scale = getenv("PATTERN_SCALE");
    /* The checks look at every eighth value, so blocks must stay multiples of that. */
    one->run(rounds, scale ? ((long)(one->size * atof(scale)) + 7) / 8 * 8 : one->size);
    double seconds = (stopped ? stopped : MPI_Wtime()) - started;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return seconds;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static int run_cases(int argc, char **argv, const struct pattern *cases, int count) {
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &size);
    require(size == 2, "the number of ranks, which must be 2,");
    other = 1 - rank;
    out = memset(malloc(ROOM * sizeof *out), 0, ROOM * sizeof *out);
    in = memset(malloc(ROOM * sizeof *in), 0, ROOM * sizeof *in);
    for (const struct pattern *one = cases; one < cases + count; one++) {
        int wanted = argc == 1;
        for (int a = 1; a < argc; a++) wanted |= !strcmp(argv[a], one->name);
        if (!wanted) continue;
        long rounds = 1;
        double each[BATCHES];
        timed(one, rounds); /* connections and first touches */
        while (timed(one, rounds) < BATCH_SECONDS) rounds *= 2;
        for (int b = 0; b < BATCHES; b++) each[b] = timed(one, rounds) / rounds;
        qsort(each, BATCHES, sizeof *each, ascending);
        if (rank == 0) printf("%s %.4f\n", one->name, each[BATCHES / 2] * 1e6), fflush(stdout);
    }
    MPI_Finalize();
    return 0;
}
