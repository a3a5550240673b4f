/*
 * One-sided episodes. Each rank's window is a row of equal parts: one that each origin puts to, one that all add to
 * and one that all read. Two counters follow. The model is a function of the epoch's key.
 */
#include "soak.h"

typedef enum { ALLOCATED, CREATED, FROM_ALLOC_MEM, DYNAMIC, FLAVOURS } Flavour;
typedef enum { FENCE, POST_AND_START, LOCK_EACH, LOCK_ALL, EPOCHS } Epoch;

typedef struct {
    MPI_Win win;
    Flavour flavour;
    uint64_t *memory;
    MPI_Aint bases[MAX_RANKS];
    int part, sums, constants, tickets, guarded, words; /* a part's length, and where things are, in words */
} Window;

static MPI_Aint place(const Window *w, int target, int word) { return w->bases[target] + word * sizeof(uint64_t); }

static uint64_t word_of(uint64_t key, int origin, int target, int index) {
    return value_at(key + ((uint64_t)(origin * (MAX_RANKS + 1) + target) << 32), index);
}

static void open_window(Player *player, Window *w) {
    *w = (Window){.flavour = below(&player->script, FLAVOURS)};
    w->part = 1 + any_size(&player->script, player->largest / 16 / player->size);
    w->sums = player->size * w->part, w->constants = w->sums + w->part, w->tickets = w->constants + w->part;
    w->guarded = w->tickets + 1, w->words = w->guarded + 1;
    MPI_Aint bytes = w->words * sizeof(uint64_t);
    if (w->flavour == ALLOCATED) return (void)MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, player->comm, &w->memory, &w->win);
    if (w->flavour == FROM_ALLOC_MEM) MPI_Alloc_mem(bytes, MPI_INFO_NULL, &w->memory);
    else w->memory = malloc(bytes);
    if (w->flavour != DYNAMIC) return (void)MPI_Win_create(w->memory, bytes, 1, MPI_INFO_NULL, player->comm, &w->win);
    MPI_Win_create_dynamic(MPI_INFO_NULL, player->comm, &w->win);
    MPI_Win_attach(w->win, w->memory, bytes);
    MPI_Get_address(w->memory, &w->bases[player->rank]);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_AINT, w->bases, 1, MPI_AINT, player->comm);
}

static void close_window(Window *w) {
    if (w->flavour == DYNAMIC) MPI_Win_detach(w->win, w->memory);
    MPI_Win_free(&w->win);
    if (w->flavour == FROM_ALLOC_MEM) MPI_Free_mem(w->memory);
    else if (w->flavour != ALLOCATED) free(w->memory);
}

static void reset(Player *player, Window *w, uint64_t key) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, player->rank, 0, w->win);
    memset(w->memory, 0, w->words * sizeof(uint64_t));
    for (int i = 0; i < w->part; i++) w->memory[w->constants + i] = word_of(key, MAX_RANKS, player->rank, i);
    MPI_Win_unlock(player->rank, w->win);
    MPI_Barrier(player->comm);
}

/* `local` holds the part to send, the part fetched, and the ticket drawn. */
static void access_target(Player *player, Window *w, uint64_t key, int target, uint64_t *local) {
    static const uint64_t one = 1;
    MPI_Datatype type = MPI_UINT64_T;
    int part = w->part, cut = below(&player->whim, part + 1);
    for (int i = 0; i < part; i++) local[i] = word_of(key, player->rank, target, i);
    MPI_Put(local, cut, type, target, place(w, target, player->rank * part), cut, type, w->win);
    MPI_Put(local + cut, part - cut, type, target, place(w, target, player->rank * part + cut), part - cut, type, w->win);
    MPI_Accumulate(local, part, type, target, place(w, target, w->sums), part, type, MPI_SUM, w->win);
    MPI_Get(local + part, part, type, target, place(w, target, w->constants), part, type, w->win);
    MPI_Fetch_and_op(&one, local + 2 * part, type, target, place(w, target, w->tickets), MPI_SUM, w->win);
    player->accesses += 5;
}

/* An increment that is not atomic, so it counts right only if the lock excludes. */
static void increment_under_lock(Player *player, Window *w, int target) {
    uint64_t count;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, w->win);
    MPI_Get(&count, 1, MPI_UINT64_T, target, place(w, target, w->guarded), 1, MPI_UINT64_T, w->win);
    MPI_Win_flush(target, w->win);
    count++;
    MPI_Put(&count, 1, MPI_UINT64_T, target, place(w, target, w->guarded), 1, MPI_UINT64_T, w->win);
    MPI_Win_unlock(target, w->win);
    player->accesses += 2;
}

static void run_epoch(Player *player, Window *w, Epoch epoch, uint64_t key, uint64_t *local) {
    MPI_Group all;
    MPI_Win_get_group(w->win, &all);
    if (epoch == FENCE) MPI_Win_fence(0, w->win);
    if (epoch == POST_AND_START) MPI_Win_post(all, 0, w->win), MPI_Win_start(all, 0, w->win);
    if (epoch == LOCK_ALL) MPI_Win_lock_all(0, w->win);
    for (int i = 0, first = below(&player->whim, player->size); i < player->size; i++) {
        int target = (first + i) % player->size;
        if (epoch == LOCK_EACH) increment_under_lock(player, w, target), MPI_Win_lock(MPI_LOCK_SHARED, target, 0, w->win);
        access_target(player, w, key, target, local + target * (2 * w->part + 1));
        if (epoch == LOCK_EACH) MPI_Win_unlock(target, w->win);
    }
    dawdle(player);
    if (epoch == FENCE) MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
    if (epoch == POST_AND_START) MPI_Win_complete(w->win), MPI_Win_wait(w->win);
    if (epoch == LOCK_ALL) MPI_Win_unlock_all(w->win);
    if (epoch >= LOCK_EACH) MPI_Barrier(player->comm);
    MPI_Group_free(&all);
}

static void judge(Player *player, Window *w, Epoch epoch, uint64_t key, const uint64_t *local) {
    int size = player->size, part = w->part;
    uint64_t tickets[MAX_RANKS];
    /* After an active epoch the data must be there with no further call. */
    if (epoch >= LOCK_EACH) MPI_Win_lock(MPI_LOCK_SHARED, player->rank, 0, w->win);
    for (int i = 0; i < part; i++) {
        uint64_t sum = 0;
        for (int peer = 0; peer < size; peer++) {
            sum += word_of(key, peer, player->rank, i);
            if (w->memory[peer * part + i] != word_of(key, peer, player->rank, i))
                fail("wrong byte in word %d of %d put by rank %d; flavour %d, epoch %d", i, part, peer, w->flavour, epoch);
            if (local[peer * (2 * part + 1) + part + i] != word_of(key, MAX_RANKS, peer, i))
                fail("wrong byte in word %d of %d got from rank %d; flavour %d, epoch %d", i, part, peer, w->flavour, epoch);
        }
        if (w->memory[w->sums + i] != sum) fail("wrong byte in sum %d of %d; flavour %d, epoch %d", i, part, w->flavour, epoch);
    }
    if (w->memory[w->tickets] != (uint64_t)size || w->memory[w->guarded] != (uint64_t)(epoch == LOCK_EACH ? size : 0))
        fail("wrong byte in a counter; flavour %d, epoch %d", w->flavour, epoch);
    if (epoch >= LOCK_EACH) MPI_Win_unlock(player->rank, w->win);

    for (int peer = 0; peer < size; peer++) tickets[peer] = (uint64_t)1 << local[peer * (2 * part + 1) + 2 * part] % 64;
    MPI_Allreduce(MPI_IN_PLACE, tickets, size, MPI_UINT64_T, MPI_BOR, player->comm);
    if (tickets[player->rank] != UINT64_MAX >> (64 - size)) fail("wrong byte: two ranks drew the same ticket");
}

/* A few epochs on a new window, in which every rank reaches every rank. */
void play_window(Player *player) {
    Window window;
    open_window(player, &window);
    uint64_t *local = malloc(player->size * (2 * window.part + 1) * sizeof *local);
    for (int epochs = 1 + below(&player->script, 3); epochs--;) {
        Epoch epoch = below(&player->script, EPOCHS);
        uint64_t key = draw(&player->script);
        reset(player, &window, key);
        run_epoch(player, &window, epoch, key, local);
        judge(player, &window, epoch, key, local);
    }
    close_window(&window);
    free(local);
}
