/* The collectives that move data, in every form, in place or not, within a group and between two.
 * Receivers use a type with gaps and senders plain ints.
 *
 * ranks: 1 2 5
 * cflags: -O1
 * variants: standard mpich tcp
 */
#include "forms.h"

enum { LONGEST = 17000, GAP = -7 };
static MPI_Comm comm;
static MPI_Datatype gapped;
static int rank, peers, inter, in_first_group, n;
static int *out, *in;

static int value(int from, int to, int i) { return (from * MAX_RANKS + to) * 4 * LONGEST + i; }
static int varied(int a, int b) { return (a + b) % 3 * n / 2; }

static void put(int *at, int stride, int count, int from, int to) {
    for (int i = 0; i < count; i++) at[i * stride] = value(from, to, i);
}

static void expect(int first, int count, int from, int to) {
    for (int i = 0; i < count; i++) {
        CHECK(in[2 * (first + i)] == value(from, to, i));
        CHECK(in[2 * (first + i) + 1] == GAP);
    }
}

static void clear(void) {
    for (int i = 0; i < 2 * n * peers; i++) in[i] = GAP;
}

/* Blocks of the v forms lie in reverse order. */
static int place(int peer) { return (peers - 1 - peer) * n; }

static void rooted(int root, int in_place) {
    int is_root = rank == root && (!inter || in_first_group), is_served = !inter || !in_first_group;
    int named = is_served ? root : is_root ? MPI_ROOT : MPI_PROC_NULL;
    Blocks blocks;
    in_place &= is_root;
    const void *source = in_place ? MPI_IN_PLACE : out;
    void *target = in_place ? MPI_IN_PLACE : in;
    for (int p = 0; p < peers; p++) set_block(&blocks, p, varied(p, root), place(p));

    clear();
    put(out, 1, n, root, 0);
    CALL(MPI_Bcast, MPI_Ibcast, is_root ? out : in, n, is_root ? MPI_INT : gapped, named, comm);
    if (is_served && !is_root) expect(0, n, root, 0);

    clear();
    put(out, 1, n, rank, root);
    if (in_place) put(in + 2 * rank * n, 2, n, rank, root);
    CALL(MPI_Gather, MPI_Igather, source, n, MPI_INT, is_root ? in : NULL, n, gapped, named, comm);
    for (int p = 0; p < peers && is_root; p++) expect(p * n, n, p, root);

    clear();
    int mine = varied(rank, root);
    if (in_place) put(in + 2 * place(rank), 2, mine, rank, root);
    CALL_V(MPI_Gatherv, MPI_Igatherv, (source, mine, MPI_INT, in, SMALL(blocks), gapped, named, comm),
           (source, mine, MPI_INT, in, LARGE(blocks), gapped, named, comm));
    for (int p = 0; p < peers && is_root; p++) expect(place(p), varied(p, root), p, root);

    clear();
    for (int p = 0; p < peers; p++) put(out + p * n, 1, n, root, p);
    CALL(MPI_Scatter, MPI_Iscatter, is_root ? out : NULL, n, MPI_INT, target, n, gapped, named, comm);
    if (is_served && !in_place) expect(0, n, root, rank);

    clear();
    for (int p = 0; p < peers; p++) put(out + place(p), 1, n, root, p);
    CALL_V(MPI_Scatterv, MPI_Iscatterv, (out, SMALL(blocks), MPI_INT, target, mine, gapped, named, comm),
           (out, LARGE(blocks), MPI_INT, target, mine, gapped, named, comm));
    if (is_served && !in_place) expect(0, mine, root, rank);
}

static void allgathers(int in_place) {
    const void *source = in_place ? MPI_IN_PLACE : out;
    Blocks blocks;
    clear();
    put(out, 1, n, rank, 0);
    if (in_place) put(in + 2 * rank * n, 2, n, rank, 0);
    CALL(MPI_Allgather, MPI_Iallgather, source, n, MPI_INT, in, n, gapped, comm);
    for (int p = 0; p < peers; p++) expect(p * n, n, p, 0);

    clear();
    int mine = varied(rank, 1);
    for (int p = 0; p < peers; p++) set_block(&blocks, p, varied(p, 1), place(p));
    if (in_place) put(in + 2 * place(rank), 2, mine, rank, 0);
    CALL_V(MPI_Allgatherv, MPI_Iallgatherv, (source, mine, MPI_INT, in, SMALL(blocks), gapped, comm),
           (source, mine, MPI_INT, in, LARGE(blocks), gapped, comm));
    for (int p = 0; p < peers; p++) expect(place(p), varied(p, 1), p, 0);
}

static void alltoalls(int in_place) {
    const void *source = in_place ? MPI_IN_PLACE : out;
    int *origin = in_place ? in : out, stride = in_place ? 2 : 1;
    MPI_Datatype plain_types[MAX_RANKS], gapped_types[MAX_RANKS];
    Blocks blocks, sent, received;
    clear();
    for (int p = 0; p < peers; p++) put(origin + stride * p * n, stride, n, rank, p);
    CALL(MPI_Alltoall, MPI_Ialltoall, source, n, MPI_INT, in, n, gapped, comm);
    for (int p = 0; p < peers; p++) expect(p * n, n, p, rank);

    for (int with_types = 0; with_types < 2; with_types++) {
        clear();
        for (int p = 0; p < peers; p++) {
            put(origin + stride * place(p), stride, n, rank, p);
            set_block(&blocks, p, varied(p, rank), place(p));
            set_block(&sent, p, varied(p, rank), place(p) * sizeof(int));
            set_block(&received, p, varied(p, rank), place(p) * 2 * sizeof(int));
            plain_types[p] = MPI_INT;
            gapped_types[p] = gapped;
        }
        if (with_types)
            CALL_V(MPI_Alltoallw, MPI_Ialltoallw,
                   (source, SMALL(sent), plain_types, in, SMALL(received), gapped_types, comm),
                   (source, LARGE(sent), plain_types, in, LARGE(received), gapped_types, comm));
        else
            CALL_V(MPI_Alltoallv, MPI_Ialltoallv, (source, SMALL(blocks), MPI_INT, in, SMALL(blocks), gapped, comm),
                   (source, LARGE(blocks), MPI_INT, in, LARGE(blocks), gapped, comm));
        for (int p = 0; p < peers; p++) expect(place(p), varied(p, rank), p, rank);
    }
}

static void everything(MPI_Comm on, int first_group_size) {
    static const int lengths[] = {0, 1, 50, LONGEST};
    comm = on;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_test_inter(comm, &inter);
    inter ? MPI_Comm_remote_size(comm, &peers) : MPI_Comm_size(comm, &peers);
    for (int length = 0; length < 4; length++) {
        n = lengths[length];
        for (form = 0; form < FORMS; form += n == LONGEST ? FORMS : 1) {
            for (int in_place = 0; in_place <= !inter; in_place++) {
                rooted((form + length) % first_group_size, in_place);
                allgathers(in_place);
                alltoalls(in_place);
            }
        }
    }
}

/* Rank 0 tells the last rank that the barrier is not over, before that one enters it. */
static void barriers(int me, int size) {
    MPI_Request request;
    int done = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    for (int persistent = 0; persistent < 2 && size > 1; persistent++) {
        if (persistent) MPI_Barrier_init(MPI_COMM_WORLD, MPI_INFO_NULL, &request);
        if (me == size - 1) MPI_Recv(&done, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        persistent ? MPI_Start(&request) : MPI_Ibarrier(MPI_COMM_WORLD, &request);
        for (int i = 0; i < 50 && me == 0 && !done; i++) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        CHECK(!done);
        if (me == 0) MPI_Send(&done, 1, MPI_INT, size - 1, 0, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (persistent) MPI_Request_free(&request);
    }
}

int main(int argc, char **argv) {
    int me, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    out = malloc(size * LONGEST * sizeof *out);
    in = malloc(2 * size * LONGEST * sizeof *in);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &gapped);
    MPI_Type_commit(&gapped);
    barriers(me, size);
    everything(MPI_COMM_WORLD, size);
    if (size > 1) {
        MPI_Comm half, both;
        in_first_group = me < size / 2;
        MPI_Comm_split(MPI_COMM_WORLD, in_first_group, me, &half);
        MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, in_first_group ? size / 2 : 0, 3, &both);
        MPI_Barrier(both);
        everything(both, size / 2);
        MPI_Comm_free(&both);
        MPI_Comm_free(&half);
    }
    MPI_Type_free(&gapped);
    free(out);
    free(in);
    MPI_Finalize();
    return 0;
}
