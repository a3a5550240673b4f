/* Collective episodes. The model: every rank can compute every rank's input, and so its own result. */
#include "soak.h"

enum { MOST_AT_ONCE = 4 };
#define UNTOUCHED 0xa5a5a5a5a5a5a5a5u

typedef enum {
    BARRIER, BCAST, GATHER, SCATTER, ALLGATHER, ALLTOALL, ALLTOALLV,
    REDUCE, ALLREDUCE, REDUCE_SCATTER, SCAN, EXSCAN, KINDS
} Kind;
typedef enum { BLOCKING, NONBLOCKING, PERSISTENT } Form;

typedef struct {
    Kind kind;
    int root, count, is_in_place;
    MPI_Op op;
    uint64_t key, *input, *output;
    int send_counts[MAX_RANKS], receive_counts[MAX_RANKS], displacements[MAX_RANKS];
} Collective;

/* Composes the maps x -> high * x + low. It is associative, but the order of operands matters. */
static uint64_t compose(uint64_t first, uint64_t second) {
    uint32_t high = (first >> 32 | 1) * (second >> 32 | 1), low = (second >> 32 | 1) * first + second;
    return (uint64_t)high << 32 | low;
}

static void compose_all(void *first, void *second, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++) ((uint64_t *)second)[i] = compose(((uint64_t *)first)[i], ((uint64_t *)second)[i]);
}

static uint64_t input_of(const Collective *c, int rank, int index) { return value_at(c->key + ((uint64_t)rank << 32), index); }

static uint64_t reduced(const Collective *c, int ranks, int index) {
    uint64_t result = input_of(c, 0, index);
    for (int rank = 1; rank < ranks; rank++) {
        uint64_t next = input_of(c, rank, index);
        result = c->op == MPI_SUM ? result + next : c->op == MPI_MAX ? (next > result ? next : result) : compose(result, next);
    }
    return result;
}

static int uneven_count(const Collective *c, int from, int to) {
    return value_at(c->root + c->count, from * MAX_RANKS + to) % (c->count + 1);
}

static int output_length(const Player *player, const Collective *c) {
    return c->kind == GATHER || (c->kind >= ALLGATHER && c->kind <= ALLTOALLV) ? player->size * c->count : c->count;
}

static uint64_t expected(const Player *player, const Collective *c, int index) {
    if (index == output_length(player, c)) return UNTOUCHED;
    int me = player->rank, block = index / c->count, within = index % c->count;
    switch (c->kind) {
    case BCAST: return input_of(c, c->root, index);
    case GATHER: return me == c->root ? input_of(c, block, within) : UNTOUCHED;
    case SCATTER: return input_of(c, c->root, me * c->count + index);
    case ALLGATHER: return input_of(c, block, within);
    case ALLTOALLV: if (within >= c->receive_counts[block]) return UNTOUCHED; /* fall through */
    case ALLTOALL: return input_of(c, block, me * c->count + within);
    case REDUCE: return me == c->root ? reduced(c, player->size, index) : UNTOUCHED;
    case ALLREDUCE: return reduced(c, player->size, index);
    case REDUCE_SCATTER: return reduced(c, player->size, me * c->count + index);
    case SCAN: return reduced(c, me + 1, index);
    case EXSCAN: return me ? reduced(c, me, index) : c->output[index];
    default: return UNTOUCHED;
    }
}

static void choose(Player *player, Collective *c, MPI_Op ordered) {
    Random *script = &player->script;
    c->kind = below(script, KINDS);
    c->root = below(script, player->size);
    c->count = any_size(script, player->largest / 8 / player->size);
    c->op = (MPI_Op[]){MPI_SUM, MPI_MAX, ordered}[below(script, 3)];
    c->is_in_place = below(script, 3) == 0 && (c->kind == ALLREDUCE || c->kind == SCAN || c->kind == ALLTOALL);
    c->input = new_buffer((player->size * c->count + 1) * sizeof *c->input);
    c->output = new_buffer((output_length(player, c) + 1) * sizeof *c->output);
    for (int peer = 0; peer < player->size; peer++) {
        c->send_counts[peer] = uneven_count(c, player->rank, peer);
        c->receive_counts[peer] = uneven_count(c, peer, player->rank);
        c->displacements[peer] = peer * c->count;
    }
}

static void fill(Player *player, Collective *c) {
    int length = output_length(player, c);
    c->key = draw(&player->script);
    for (int i = 0; i < player->size * c->count; i++) c->input[i] = input_of(c, player->rank, i);
    for (int i = 0; i <= length; i++) c->output[i] = UNTOUCHED;
    if (c->is_in_place || (c->kind == BCAST && player->rank == c->root)) memcpy(c->output, c->input, length * sizeof *c->input);
}

#define CALL(Name, name, ...) \
    (form == BLOCKING ? MPI_##Name(__VA_ARGS__) : form == NONBLOCKING ? MPI_I##name(__VA_ARGS__, request) \
                                                                      : MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, request))

static int call(const Collective *c, MPI_Comm comm, Form form, MPI_Request *request) {
    const void *in = c->is_in_place ? MPI_IN_PLACE : c->input;
    void *out = c->output;
    MPI_Datatype type = MPI_UINT64_T;
    int count = c->count;
    switch (c->kind) {
    case BCAST: return CALL(Bcast, bcast, out, count, type, c->root, comm);
    case GATHER: return CALL(Gather, gather, in, count, type, out, count, type, c->root, comm);
    case SCATTER: return CALL(Scatter, scatter, in, count, type, out, count, type, c->root, comm);
    case ALLGATHER: return CALL(Allgather, allgather, in, count, type, out, count, type, comm);
    case ALLTOALL: return CALL(Alltoall, alltoall, in, count, type, out, count, type, comm);
    case ALLTOALLV:
        return CALL(Alltoallv, alltoallv, in, c->send_counts, c->displacements, type, out, c->receive_counts,
                    c->displacements, type, comm);
    case REDUCE: return CALL(Reduce, reduce, in, out, count, type, c->op, c->root, comm);
    case ALLREDUCE: return CALL(Allreduce, allreduce, in, out, count, type, c->op, comm);
    case REDUCE_SCATTER: return CALL(Reduce_scatter_block, reduce_scatter_block, in, out, count, type, c->op, comm);
    case SCAN: return CALL(Scan, scan, in, out, count, type, c->op, comm);
    case EXSCAN: return CALL(Exscan, exscan, in, out, count, type, c->op, comm);
    default: return CALL(Barrier, barrier, comm);
    }
}

static void judge(Player *player, const Collective *c) {
    for (int i = 0; i <= output_length(player, c); i++)
        if (c->output[i] != expected(player, c, i))
            fail("wrong byte in word %d of collective %d, with count %d and root %d on %d ranks", i, c->kind, c->count,
                 c->root, player->size);
    player->collectives++;
}

/* A few collectives. If they do not block they overlap each other, and sometimes an exchange of messages. */
void play_collective(Player *player) {
    Collective all[MOST_AT_ONCE];
    MPI_Request requests[MOST_AT_ONCE];
    MPI_Status statuses[MOST_AT_ONCE];
    MPI_Op ordered;
    MPI_Op_create(compose_all, 0, &ordered);
    Form form = below(&player->script, 3);
    int count = 1 + below(&player->script, MOST_AT_ONCE), repeats = 1 + below(&player->script, 3);
    for (int i = 0; i < count; i++) {
        choose(player, &all[i], ordered);
        if (form == PERSISTENT) call(&all[i], player->comm, form, &requests[i]);
    }
    for (int repeat = 0; repeat < repeats; repeat++) {
        for (int i = 0; i < count; i++) {
            fill(player, &all[i]);
            if (form == PERSISTENT) MPI_Start(&requests[i]);
            else call(&all[i], player->comm, form, &requests[i]);
        }
        if (repeat == 0 && below(&player->script, 4) == 0) play_exchange(player);
        if (form != BLOCKING) complete(player, count, requests, statuses);
        for (int i = 0; i < count; i++) judge(player, &all[i]);
    }
    for (int i = 0; i < count; i++) {
        if (form == PERSISTENT) MPI_Request_free(&requests[i]);
        free_buffer(all[i].input), free_buffer(all[i].output);
    }
    MPI_Op_free(&ordered);
}
