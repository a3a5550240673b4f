/* Grids, graphs and distributed graphs, and the neighbourhood collectives on each.
 *
 * ranks: 7
 * variants: standard mpich tcp
 */
#include "forms.h"

#define SAME(array, ...) CHECK(memcmp(array, (int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__})) == 0)
#define REFUSED(comm, call, class) do { \
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN); \
    EXPECT_ERROR(call, class); \
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL); \
} while (0)
enum { UNTOUCHED = -1 };
static int me, size;

static int kind_of(MPI_Comm comm) {
    int kind;
    MPI_Topo_test(comm, &kind);
    return kind;
}

static void clear(int *in) {
    for (int i = 0; i < MAX_RANKS; i++) in[i] = UNTOUCHED;
}

/* Source `s` sends this rank its block `their_block[s]`. */
static void exchange(MPI_Comm comm, int degree, const int *sources, const int *their_block) {
    int out[MAX_RANKS], in[MAX_RANKS];
    MPI_Datatype types[MAX_RANKS];
    Blocks plain, spread, plain_bytes, spread_bytes;
    for (int i = 0; i < MAX_RANKS; i++) {
        out[i] = 100 * me + i;
        types[i] = MPI_INT;
        set_block(&plain, i, 1, i);
        set_block(&spread, i, 1, 2 * i);
        set_block(&plain_bytes, i, 1, i * sizeof(int));
        set_block(&spread_bytes, i, 1, 2 * i * sizeof(int));
    }
    for (form = 0; form < FORMS; form++) {
        for (int call = 0; call < 5; call++) {
            clear(in);
            if (call == 0) CALL(MPI_Neighbor_allgather, MPI_Ineighbor_allgather, out, 1, MPI_INT, in, 1, MPI_INT, comm);
            if (call == 1)
                CALL_V(MPI_Neighbor_allgatherv, MPI_Ineighbor_allgatherv, (out, 1, MPI_INT, in, SMALL(spread), MPI_INT, comm),
                       (out, 1, MPI_INT, in, LARGE(spread), MPI_INT, comm));
            if (call == 2) CALL(MPI_Neighbor_alltoall, MPI_Ineighbor_alltoall, out, 1, MPI_INT, in, 1, MPI_INT, comm);
            if (call == 3)
                CALL_V(MPI_Neighbor_alltoallv, MPI_Ineighbor_alltoallv,
                       (out, SMALL(plain), MPI_INT, in, SMALL(spread), MPI_INT, comm),
                       (out, LARGE(plain), MPI_INT, in, LARGE(spread), MPI_INT, comm));
            if (call == 4)
                CALL_V(MPI_Neighbor_alltoallw, MPI_Ineighbor_alltoallw,
                       (out, plain.counts, plain_bytes.large_displs, types, in, plain.counts, spread_bytes.large_displs, types, comm),
                       (out, LARGE(plain_bytes), types, in, LARGE(spread_bytes), types, comm));
            for (int s = 0; s < degree; s++) {
                int expected = 100 * sources[s] + (call < 2 ? 0 : their_block[s]);
                CHECK(in[call == 0 || call == 2 ? s : 2 * s] == (sources[s] == MPI_PROC_NULL ? UNTOUCHED : expected));
            }
        }
    }
}

static void dimensions(void) {
    int two[2] = {0}, three[3] = {0}, fixed[3] = {0, 3, 0};
    MPI_Dims_create(72, 2, two);
    SAME(two, 9, 8);
    MPI_Dims_create(16, 3, three);
    SAME(three, 4, 2, 2);
    REFUSED(MPI_COMM_SELF, MPI_Dims_create(7, 3, fixed), MPI_ERR_DIMS);
    MPI_Dims_create(6, 3, fixed);
    SAME(fixed, 2, 3, 1);
}

static void grid(void) {
    const int dims[3] = {2, 3, 1}, periods[3] = {1, 0, 1};
    int number, got[3][3], around[6];
    MPI_Comm cart, copy, row;
    REFUSED(MPI_COMM_WORLD, MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){8}, periods, 0, &cart), MPI_ERR_ARG);
    MPI_Cart_map(MPI_COMM_WORLD, 3, dims, periods, &number);
    CHECK(number == (me < 6 ? me : MPI_UNDEFINED));
    MPI_Cart_create(MPI_COMM_WORLD, 3, dims, periods, 0, &cart);
    CHECK((cart == MPI_COMM_NULL) == (me == 6));
    if (me == 6) return;
    MPI_Comm_dup(cart, &copy);
    MPI_Comm_free(&cart);
    CHECK(kind_of(copy) == MPI_CART);
    MPI_Cartdim_get(copy, &number);
    CHECK(number == 3);
    MPI_Cart_get(copy, 3, got[0], got[1], got[2]);
    SAME(got, 2, 3, 1, 1, 0, 1, me / 3, me % 3, 0);
    MPI_Cart_coords(copy, 5, 3, got[0]);
    SAME(got[0], 1, 2, 0);
    MPI_Cart_rank(copy, (int[]){-1, 1, 7}, &number);
    CHECK(number == 4);
    REFUSED(copy, MPI_Cart_rank(copy, (int[]){0, 3, 0}, &number), MPI_ERR_ARG);
    for (int d = 0; d < 3; d++) MPI_Cart_shift(copy, d, 1, &around[2 * d], &around[2 * d + 1]);
    SAME(around, (me + 3) % 6, (me + 3) % 6, me % 3 == 0 ? MPI_PROC_NULL : me - 1, me % 3 == 2 ? MPI_PROC_NULL : me + 1, me, me);
    exchange(copy, 6, around, (int[]){1, 0, 3, 2, 5, 4});

    MPI_Cart_sub(copy, (int[]){0, 1, 1}, &row);
    MPI_Cart_get(row, 2, got[0], got[1], got[2]);
    SAME(got[0], 3, 1);
    SAME(got[1], 0, 1);
    MPI_Allreduce(&me, &number, 1, MPI_INT, MPI_MIN, row);
    CHECK(number == me / 3 * 3);
    MPI_Comm_free(&row);
    MPI_Comm_free(&copy);
}

/* A path of three ranks. */
static void graph(void) {
    const int index[3] = {1, 3, 4}, edges[4] = {1, 0, 2, 1};
    int counts[2], got[2][4];
    MPI_Comm comm;
    MPI_Graph_map(MPI_COMM_WORLD, 3, index, edges, counts);
    CHECK(counts[0] == (me < 3 ? me : MPI_UNDEFINED));
    MPI_Graph_create(MPI_COMM_WORLD, 3, index, edges, 0, &comm);
    CHECK((comm == MPI_COMM_NULL) == (me >= 3));
    if (me >= 3) return;
    CHECK(kind_of(comm) == MPI_GRAPH);
    MPI_Graphdims_get(comm, &counts[0], &counts[1]);
    SAME(counts, 3, 4);
    MPI_Graph_get(comm, 3, 4, got[0], got[1]);
    SAME(got[0], 1, 3, 4);
    SAME(got[1], 1, 0, 2, 1);
    MPI_Graph_neighbors_count(comm, me, counts);
    CHECK(counts[0] == (me == 1 ? 2 : 1));
    MPI_Graph_neighbors(comm, me, 4, got[0]);
    CHECK(got[0][0] == (me != 1));
    exchange(comm, counts[0], got[0], (int[]){me == 2, 0});
    REFUSED(comm, MPI_Cartdim_get(comm, counts), MPI_ERR_TOPOLOGY);
    MPI_Comm_free(&comm);
}

/* A ring, described by each rank for itself and then by rank 0 for all. */
static void distributed_graph(void) {
    int before = (me + size - 1) % size, after = (me + 1) % size;
    int ranks[MAX_RANKS], ones[MAX_RANKS], next[MAX_RANKS], got[4];
    MPI_Comm comm;
    for (int r = 0; r < size; r++) ranks[r] = r, ones[r] = 1, next[r] = (r + 1) % size;
    for (int weighted = 0; weighted < 2; weighted++) {
        if (weighted)
            MPI_Dist_graph_create(MPI_COMM_WORLD, me ? 0 : size, ranks, ones, next, me ? MPI_WEIGHTS_EMPTY : ranks,
                                     MPI_INFO_NULL, 0, &comm);
        else
            MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &before, MPI_UNWEIGHTED, 1, &after, MPI_UNWEIGHTED,
                                              MPI_INFO_NULL, 0, &comm);
        CHECK(kind_of(comm) == MPI_DIST_GRAPH);
        MPI_Dist_graph_neighbors_count(comm, &got[0], &got[1], &got[2]);
        SAME(got, 1, 1, weighted);
        MPI_Dist_graph_neighbors(comm, 1, &got[0], &got[2], 1, &got[1], &got[3]);
        SAME(got, before, after);
        if (weighted) SAME(got + 2, before, me);
        exchange(comm, 1, &before, (int[]){0});
        MPI_Comm_free(&comm);
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(kind_of(MPI_COMM_WORLD) == MPI_UNDEFINED);
    dimensions();
    grid();
    graph();
    distributed_graph();
    MPI_Finalize();
    return 0;
}
