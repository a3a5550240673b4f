/* Reductions in every form: a predefined operator on a plain type, and one that does not commute on
 * a type with gaps.
 *
 * ranks: 1 2 5
 * cflags: -O1
 * variants: standard mpich tcp
 */
#include "forms.h"

enum { LONGEST = 9000, GAP = 77, WIDTH = 3 };
static int rank, size, n, is_custom;
static MPI_Datatype type;
static MPI_Op op;
static unsigned *out, *in;

/* An element of the custom type is the map x -> a x + b, stored as {a, gap, b}. */
static void compose(void *left, void *right, int *count, MPI_Datatype *given) {
    unsigned *f = left, *g = right;
    CHECK(*given == type);
    for (int i = 0; i < *count; i++, f += WIDTH, g += WIDTH) {
        g[2] += f[2] * g[0];
        g[0] *= f[0];
    }
}

static void operand(unsigned *at, int of, int i) {
    at[0] = 2 * (of + i) + 3;
    if (is_custom) at[2] = of * 31 + i;
}

static unsigned *element(unsigned *buffer, int i) { return buffer + i * (is_custom ? WIDTH : 1); }

/* Returns the send buffer. */
static const void *prepare(int count, int in_place) {
    for (int i = 0; i < WIDTH * count; i++) in[i] = GAP;
    for (int i = 0; i < count; i++) operand(element(in_place ? in : out, i), rank, i);
    return in_place ? MPI_IN_PLACE : out;
}

/* Elements from `first` on, reduced over the ranks from `low` to below `high`. */
static void expect(int first, int count, int low, int high) {
    for (int i = 0; i < count; i++) {
        unsigned total[WIDTH] = {0, GAP, 0}, next[WIDTH] = {0, GAP, 0};
        operand(total, high - 1, first + i);
        for (int r = high - 2, one = 1; r >= low; r--) {
            operand(next, r, first + i);
            if (is_custom) compose(next, total, &one, &type);
            else total[0] += next[0];
        }
        CHECK(memcmp(element(in, i), total, (is_custom ? WIDTH : 1) * sizeof *total) == 0);
    }
}

static void within_world(int in_place) {
    int root = form % size, first = 0, total = 0;
    Blocks blocks;
    const void *source = prepare(n, in_place && rank == root);
    CALL(MPI_Reduce, MPI_Ireduce, source, rank == root ? in : NULL, n, type, op, root, MPI_COMM_WORLD);
    if (rank == root) expect(0, n, 0, size);

    source = prepare(n, in_place);
    CALL(MPI_Allreduce, MPI_Iallreduce, source, in, n, type, op, MPI_COMM_WORLD);
    expect(0, n, 0, size);

    prepare(n, in_place);
    CALL(MPI_Scan, MPI_Iscan, source, in, n, type, op, MPI_COMM_WORLD);
    expect(0, n, 0, rank + 1);

    prepare(n, in_place);
    CALL(MPI_Exscan, MPI_Iexscan, source, in, n, type, op, MPI_COMM_WORLD);
    if (rank > 0) expect(0, n, 0, rank);

    prepare(n * size, in_place);
    CALL(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, source, in, n, type, op, MPI_COMM_WORLD);
    expect(rank * n, n, 0, size);

    for (int r = 0; r < size; r++) {
        set_block(&blocks, r, (r + 2) % 3 * n / 2, 0);
        if (r == rank) first = total;
        total += blocks.counts[r];
    }
    prepare(total, in_place);
    CALL_V(MPI_Reduce_scatter, MPI_Ireduce_scatter, (source, in, blocks.counts, type, op, MPI_COMM_WORLD),
           (source, in, blocks.large_counts, type, op, MPI_COMM_WORLD));
    expect(first, blocks.counts[rank], 0, size);
}

/* The ranks below size / 2 face the rest. */
static void between_halves(MPI_Comm both) {
    int half = size / 2, is_low = rank < half, low = is_low ? half : 0, high = is_low ? size : half;
    int root = !is_low ? 0 : rank == 0 ? MPI_ROOT : MPI_PROC_NULL;
    prepare(n, 0);
    CALL(MPI_Reduce, MPI_Ireduce, out, in, n, type, op, root, both);
    if (rank == 0) expect(0, n, low, high);

    prepare(n, 0);
    CALL(MPI_Allreduce, MPI_Iallreduce, out, in, n, type, op, both);
    expect(0, n, low, high);

    int share = (n + size - 1) / size * (high - low);
    prepare(share * (size - high + low), 0);
    CALL(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, out, in, share, type, op, both);
    expect((is_low ? rank : rank - half) * share, share, low, high);
}

/* Persistent requests run again on new data, and outlive their communicator and other calls. */
static void restarts(void) {
    MPI_Comm comm;
    MPI_Request requests[2];
    long mine, results[2], others;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Allreduce_init(&mine, &results[0], 1, MPI_LONG, MPI_SUM, comm, MPI_INFO_NULL, &requests[0]);
    MPI_Allreduce_init(&mine, &results[1], 1, MPI_LONG, MPI_MAX, comm, MPI_INFO_NULL, &requests[1]);
    for (int round = 0; round < 20; round++) {
        mine = rank + round;
        MPI_Startall(2, requests);
        if (round < 10) MPI_Allreduce(&mine, &others, 1, MPI_LONG, MPI_MIN, comm);
        if (round == 10) MPI_Comm_free(&comm);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(results[0] == size * (size - 1) / 2 + size * round && results[1] == size - 1 + round);
        CHECK(others == (round < 10 ? round : 9));
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void same_bits_everywhere(void) {
    double mine = 1.0 / (3 + rank) * (rank % 2 ? 1e12 : 1), total, first;
    MPI_Allreduce(&mine, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    first = total;
    MPI_Bcast(&first, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    CHECK(first == total);
}

int main(int argc, char **argv) {
    static const int lengths[] = {0, 1, 50, LONGEST};
    MPI_Comm half, both = MPI_COMM_NULL;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    out = malloc(WIDTH * size * LONGEST * sizeof *out);
    in = malloc(WIDTH * size * LONGEST * sizeof *in);
    MPI_Comm_split(MPI_COMM_WORLD, rank < size / 2, 0, &half);
    if (size > 1) MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, rank < size / 2 ? size / 2 : 0, 0, &both);
    type = MPI_UNSIGNED;
    op = MPI_SUM;
    for (is_custom = 0; is_custom < 2; is_custom++) {
        if (is_custom) {
            MPI_Type_vector(2, 1, 2, MPI_UNSIGNED, &type);
            MPI_Type_commit(&type);
            MPI_Op_create(compose, 0, &op);
        }
        for (int length = 0; length < 4; length++) {
            n = lengths[length];
            for (form = 0; form < FORMS; form += n == LONGEST ? FORMS : 1) {
                within_world(0);
                within_world(1);
                if (size > 1) between_halves(both);
            }
        }
    }
    restarts();
    same_bits_everywhere();
    MPI_Op_free(&op);
    MPI_Type_free(&type);
    MPI_Comm_free(&half);
    if (size > 1) MPI_Comm_free(&both);
    free(out);
    free(in);
    MPI_Finalize();
    return 0;
}
