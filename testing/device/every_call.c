/*
 * every_call KIND...: each call that takes a buffer gives the same bytes on such memory as on the host's, gaps
 * included. It is tried on either side and on both, and with ranks that differ.
 */
#include "memory.h"

#include <unistd.h>

#define WORLD MPI_COMM_WORLD
enum { MOST_RANKS = 8, MARGIN = 64 };

/* Each rank has a block of `count` items in `in` and in `out`. All types are made of ints. */
static struct { char *in, *out; int count; MPI_Datatype type; size_t block; } a;
static int rank, size, next, previous, counts[MOST_RANKS], places[MOST_RANKS], byte_places[MOST_RANKS];
static MPI_Datatype types[MOST_RANKS];
static MPI_Comm ring;
static MPI_Op user_op;

#define IN a.in, a.count, a.type
#define OUT a.out, a.count, a.type
#define NO_STATUS MPI_STATUS_IGNORE

static void wait_for(MPI_Request *request) { MPI_Wait(request, NO_STATUS); }

static void start_twice(MPI_Request *request) {
    for (int round = 0; round < 2; round++) MPI_Start(request), wait_for(request);
    MPI_Request_free(request);
}

static void messages(int way) {
    MPI_Request receive, both[2];
    MPI_Message message;
    void *attached;
    int bytes, attached_size;
    MPI_Pack_size(a.count, a.type, WORLD, &bytes);
    if (way < 4) MPI_Irecv(OUT, previous, 0, WORLD, &receive), MPI_Barrier(WORLD);
    switch (way) {
    case 0: MPI_Send(IN, next, 0, WORLD); break;
    case 1: MPI_Ssend(IN, next, 0, WORLD); break;
    case 2: MPI_Rsend(a.in, (a.count + 1) / 2, a.type, next, 0, WORLD); break;
    case 3:
        MPI_Buffer_attach(malloc(bytes + MPI_BSEND_OVERHEAD), bytes + MPI_BSEND_OVERHEAD);
        MPI_Bsend(IN, next, 0, WORLD);
        MPI_Buffer_detach(&attached, &attached_size), free(attached);
        break;
    case 4:
        MPI_Isend(IN, next, 0, WORLD, &receive);
        MPI_Mprobe(previous, 0, WORLD, &message, NO_STATUS), MPI_Mrecv(OUT, &message, NO_STATUS);
        break;
    case 5: return (void)MPI_Sendrecv(IN, rank, 0, OUT, rank, 0, WORLD, NO_STATUS);
    case 6: return (void)MPI_Sendrecv_replace(OUT, next, 0, previous, 0, WORLD, NO_STATUS);
    case 7:
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        EXPECT_ERROR(MPI_Sendrecv(IN, next, 0, a.out, a.count / 2, a.type, previous, 0, WORLD, NO_STATUS), MPI_ERR_TRUNCATE);
        return (void)MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    case 8:
        MPI_Send_init(IN, next, 0, WORLD, &both[0]), MPI_Recv_init(OUT, previous, 0, WORLD, &both[1]);
        MPI_Startall(2, both), usleep(2000), MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
        return (void)(MPI_Request_free(&both[0]), MPI_Request_free(&both[1]));
    case 9:
        MPI_Psend_init(a.in, size, a.count, a.type, next, 0, WORLD, MPI_INFO_NULL, &both[0]);
        MPI_Precv_init(a.out, size, a.count, a.type, previous, 0, WORLD, MPI_INFO_NULL, &both[1]);
        MPI_Startall(2, both), MPI_Pready_range(0, size - 1, both[0]), MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
        return (void)(MPI_Request_free(&both[0]), MPI_Request_free(&both[1]));
    }
    wait_for(&receive);
}

#define IN_FORM(Name, name, ...) \
    switch (form) { \
    case 0: MPI_##Name(__VA_ARGS__); return; \
    case 1: MPI_I##name(__VA_ARGS__, &request), wait_for(&request); return; \
    default: MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &request), start_twice(&request); return; \
    }

static void movements(int way) {
    MPI_Request request;
    int form = way % 3, root = size - 1;
    switch (way / 3) {
    case 0: IN_FORM(Bcast, bcast, OUT, root, WORLD)
    case 1: IN_FORM(Gather, gather, IN, OUT, root, WORLD)
    case 2: IN_FORM(Gatherv, gatherv, IN, a.out, counts, places, a.type, root, WORLD)
    case 3: IN_FORM(Scatter, scatter, IN, OUT, root, WORLD)
    case 4: IN_FORM(Scatterv, scatterv, a.in, counts, places, a.type, OUT, root, WORLD)
    case 5: IN_FORM(Allgather, allgather, IN, OUT, WORLD)
    case 6: IN_FORM(Allgatherv, allgatherv, MPI_IN_PLACE, 0, a.type, a.out, counts, places, a.type, WORLD)
    case 7: IN_FORM(Alltoall, alltoall, IN, OUT, WORLD)
    case 8: IN_FORM(Alltoallv, alltoallv, MPI_IN_PLACE, counts, places, a.type, a.out, counts, places, a.type, WORLD)
    case 9: IN_FORM(Alltoallw, alltoallw, a.in, counts, byte_places, types, a.out, counts, byte_places, types, WORLD)
    case 10: IN_FORM(Neighbor_allgather, neighbor_allgather, IN, OUT, ring)
    case 11: IN_FORM(Neighbor_alltoall, neighbor_alltoall, IN, OUT, ring)
    }
}

/* It sees host memory, in the layout of the type. Only an item's first int is combined. */
static void combine(void *left, void *right, int *count, MPI_Datatype *type) {
    MPI_Aint lb, extent, first, unused;
    MPI_Type_get_extent(*type, &lb, &extent), MPI_Type_get_true_extent(*type, &first, &unused);
    for (long at = first; at < first + *count * extent; at += extent) *(int *)(right + at) ^= *(int *)(left + at);
}

static void reductions(int way) {
    MPI_Request request;
    int form = way % 3;
    MPI_Op op = (MPI_Op[]){MPI_SUM, MPI_MAX, user_op, MPI_BXOR}[way % 4];
    switch (way / 3) {
    case 0: IN_FORM(Reduce, reduce, a.in, OUT, op, size - 1, WORLD)
    case 1: IN_FORM(Allreduce, allreduce, a.in, OUT, op, WORLD)
    case 2: IN_FORM(Allreduce, allreduce, MPI_IN_PLACE, OUT, op, WORLD)
    case 3: IN_FORM(Reduce_scatter, reduce_scatter, a.in, a.out, counts, a.type, op, WORLD)
    case 4: IN_FORM(Reduce_scatter_block, reduce_scatter_block, a.in, OUT, op, WORLD)
    case 5: IN_FORM(Scan, scan, a.in, OUT, op, WORLD)
    case 6: IN_FORM(Exscan, exscan, a.in, OUT, op, WORLD)
    case 7: MPI_Reduce_local(a.in, OUT, op);
    }
}

static void packing(int way) {
    int position = 4;
    MPI_Aint wide = 4;
    switch (way) {
    case 0: return (void)MPI_Pack(IN, a.out, 2 * a.block, &position, WORLD);
    case 1: return (void)MPI_Unpack(a.in, 2 * a.block, &position, OUT, WORLD);
    case 2: return (void)MPI_Pack_external("external32", IN, a.out, 2 * a.block, &wide);
    case 3: return (void)MPI_Unpack_external("external32", a.in, 2 * a.block, &wide, OUT);
    }
}

/* The window is over `out`. Its first block is the target, and what is fetched lands in the second. */
static void windows(int way) {
    MPI_Win win;
    MPI_Aint base = 0, bases[MOST_RANKS];
    int is_dynamic = way % 2, is_passive = way % 3, target = way % 5 ? next : rank;
    char *result = a.out + a.block;
    if (is_dynamic) MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win), MPI_Win_attach(win, a.out, a.block), MPI_Get_address(a.out, &base);
    else MPI_Win_create(a.out, a.block, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Allgather(&base, 1, MPI_AINT, bases, 1, MPI_AINT, WORLD);
    is_passive ? MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win) : MPI_Win_fence(0, win);
#define TARGET target, bases[target], a.count, a.type
    switch (way / 3) {
    case 0: MPI_Put(IN, TARGET, win); break;
    case 1: MPI_Get(result, a.count, a.type, TARGET, win); break;
    case 2: MPI_Accumulate(IN, TARGET, MPI_SUM, win); break;
    case 3: MPI_Get_accumulate(IN, result, a.count, a.type, TARGET, MPI_MAX, win); break;
    case 4: MPI_Fetch_and_op(a.in, result, MPI_INT, target, bases[target], MPI_SUM, win); break;
    case 5: MPI_Compare_and_swap(a.in, result + 4, result, MPI_INT, target, bases[target] + 4, win); break;
    }
    is_passive ? MPI_Win_unlock(target, win) : MPI_Win_fence(0, win);
    MPI_Win_free(&win);
}

static void files(int way) {
    MPI_File file;
    MPI_Request request;
    MPI_Datatype every_other;
    int bytes;
    MPI_Type_size(a.type, &bytes);
    MPI_Type_create_resized(MPI_INT, 0, way % 2 ? 4 : 4 * size, &every_other), MPI_Type_commit(&every_other);
    MPI_File_open(WORLD, "every_call.data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, way % 2 ? (MPI_Offset)rank * bytes * a.count : 4 * rank, MPI_INT, every_other,
                      way == 5 ? "external32" : "native", MPI_INFO_NULL);
    if (way < 2) MPI_File_write_at_all(file, 0, IN, NO_STATUS), MPI_File_read_at_all(file, 0, OUT, NO_STATUS);
    else if (way == 3) MPI_File_iwrite_at(file, 0, IN, &request), wait_for(&request), MPI_File_iread_at(file, 0, OUT, &request), wait_for(&request);
    else MPI_File_write_at(file, 0, IN, NO_STATUS), MPI_File_read_at(file, 0, OUT, NO_STATUS);
    MPI_File_close(&file), MPI_Type_free(&every_other);
}

static const struct { const char *name; void (*call)(int way); int ways; } FAMILIES[] = {
    {"messages", messages, 10}, {"movements", movements, 36}, {"reductions", reductions, 24},
    {"packing", packing, 4},    {"windows", windows, 18},     {"files", files, 6},
};

static MPI_Datatype layout(int which) {
    MPI_Datatype parts = MPI_INT, type;
    if (which == 1) MPI_Type_contiguous(3, MPI_INT, &parts);
    if (which == 2) MPI_Type_indexed(3, (int[]){1, 2, 1}, (int[]){5, 0, 3}, MPI_INT, &parts);
    if (which == 0) return MPI_INT;
    MPI_Type_create_resized(parts, 0, 4 * (which == 1 ? 5 : 7), &type), MPI_Type_commit(&type);
    return type;
}

/* Makes one call on `in` and `out`, and leaves in `result` what is then in and around `out`. */
static void attempt(void (*call)(int), int way, char *in, char *out, int *result, size_t bytes) {
    for (size_t i = 0; i < bytes / 4; i++) result[i] = (i * 7 + rank * 1000003) % 65521;
    copy(in, result, bytes);
    for (size_t i = 0; i < bytes / 4; i++) result[i] = i % (a.block / 4) == MARGIN / 4 + 1 ? 0 : -(int)(i % 4093) - rank;
    copy(out, result, bytes);
    a.in = in + MARGIN, a.out = out + MARGIN;
    call(way);
    copy(result, out, bytes);
}

int main(int argc, char **argv) {
    enum { LARGE = 1300 << 10 };
    MPI_Init(&argc, &argv);
    start_driver();
    rank = world_rank(), size = world_size(), next = (rank + 1) % size, previous = (rank + size - 1) % size;
    CHECK(size >= 2 && size <= MOST_RANKS && argc > 1);
    MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &ring);
    MPI_Op_create(combine, 1, &user_op);
    MPI_Datatype layouts[] = {layout(0), layout(1), layout(2)};
    size_t most = (size_t)size * LARGE + 2 * MARGIN;
    int *want = malloc(most), *got = malloc(most), trial = 0;
    char *host[] = {malloc(most), malloc(most)};
    for (int argument = 1; argument < argc; argument++) {
        Kind kind = kind_named(argv[argument]);
        char *other[] = {allocate(kind, most), allocate(kind, most)};
        for (size_t family = 0; family < sizeof FAMILIES / sizeof *FAMILIES; family++)
            for (int way = 0; way < FAMILIES[family].ways; way++, trial += kind)
                /* The sizes, the layouts and the sides go round at different paces. */
                for (int round = 0; round < 3; round++, trial++) {
                    MPI_Aint lb, extent;
                    int which = (round + way / 3 + way + kind) % 3, sides = (trial / 2 + way / 4) % 5;
                    MPI_Type_get_extent(a.type = layouts[which], &lb, &extent);
                    a.count = (int[]){60, 70000, LARGE}[round] / extent, a.block = a.count * extent;
                    for (int peer = 0; peer < size; peer++)
                        counts[peer] = a.count, places[peer] = (size - 1 - peer) * a.count, byte_places[peer] = peer * a.block, types[peer] = a.type;
                    size_t bytes = size * a.block + 2 * MARGIN;
                    int is_spared = sides == 2 && rank % 2;
                    attempt(FAMILIES[family].call, way, host[0], host[1], want, bytes);
                    attempt(FAMILIES[family].call, way, sides == 0 || is_spared ? host[0] : other[0],
                            sides == 1 || is_spared ? host[1] : other[1], got, bytes);
                    for (size_t i = 0; i < bytes / 4; i++)
                        EXPECT(got[i], want[i], "int %zu, %s %d on %s memory, %d items of layout %d, sides %d", i,
                               FAMILIES[family].name, way, KIND_NAMES[kind], a.count, which, sides);
                }
    }
    return MPI_Finalize();
}
