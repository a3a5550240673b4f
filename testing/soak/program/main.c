/* soak SEED EPISODES THREADS LARGEST STREAM: plays random episodes, and checks every byte that arrives. */
#include "soak.h"

#include <dirent.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum { MAX_THREADS = 8 };

static int episodes, world_rank;
static _Thread_local int episode;

void fail(const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    fprintf(stderr, "soak: rank %d, episode %d: %s\n", world_rank, episode, text);
    _exit(1);
}

void dawdle(Player *player) {
    if (below(&player->whim, 8 * player->size) == 0) usleep(any_size(&player->whim, 4000));
}

/* Stays out of MPI with operations open, asleep or at work. Some episodes never do, so the library's guess keeps changing. */
static void compute(Player *player) {
    if (episode / 8 % 2 || below(&player->whim, 2)) return;
    int microseconds = any_size(&player->whim, 2000);
    if (below(&player->whim, 2)) usleep(microseconds);
    else for (double end = MPI_Wtime() + microseconds * 1e-6; MPI_Wtime() < end;) {}
}

void complete(Player *player, int count, MPI_Request *requests, MPI_Status *statuses) {
    compute(player);
    int way = below(&player->whim, count > 64 ? 3 : 5), done = 0, index;
    int indices[64];
    MPI_Status some[64];
    if (way == 0) MPI_Waitall(count, requests, statuses);
    if (way == 1) while (count--) MPI_Wait(&requests[count], &statuses[count]);
    if (way == 2) while (!done) MPI_Testall(count, requests, &done, statuses);
    if (way == 3) while (MPI_Waitany(count, requests, &index, some), index != MPI_UNDEFINED) statuses[index] = *some;
    if (way == 4)
        while (MPI_Waitsome(count, requests, &done, indices, some), done != MPI_UNDEFINED)
            while (done--) statuses[indices[done]] = some[done];
}

static void play_one(Player *player) {
    static void (*const kinds[])(Player *) = {
        play_exchange, play_exchange, play_stream, play_collective, play_collective, play_window,
    };
    player->first_tag = (episode * MAX_THREADS + player->thread) * TAGS_PER_EPISODE;
    dawdle(player);
    kinds[below(&player->script, sizeof kinds / sizeof *kinds)](player);
}

/* Each half of a random split plays a script of its own, with its ranks in a new order. */
static void play_in_halves(Player *player) {
    Player half = *player;
    uint64_t key = draw(&player->script);
    int colour = value_at(key, player->rank) % 3 == 0;
    MPI_Comm_split(player->comm, colour, below(&half.whim, 100), &half.comm);
    MPI_Comm_rank(half.comm, &half.rank);
    MPI_Comm_size(half.comm, &half.size);
    half.script.state = value_at(key, MAX_RANKS + colour);
    play_one(&half);
    MPI_Comm_free(&half.comm);
    player->whim = half.whim;
    player->messages = half.messages, player->collectives = half.collectives, player->accesses = half.accesses;
}

static void *play(void *argument) {
    Player *player = argument;
    for (episode = 0; episode < episodes; episode++) {
        (below(&player->script, 5) ? play_one : play_in_halves)(player);
        if (world_rank == 0) dprintf(STDOUT_FILENO, "played %d\n", episode);
    }
    return NULL;
}

/* Once all episodes are over, the library must hold nothing of them. */
static void expect_empty_queues(void) {
    static const char *const names[] = {
        "pml_posted_receives", "pml_unmatched_messages", "pml_unmatched_bytes", "pml_open_sends",
    };
    MPI_T_pvar_session session;
    int unused;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &unused);
    MPI_T_pvar_session_create(&session);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        MPI_T_pvar_handle handle;
        unsigned long long level;
        int index;
        if (MPI_T_pvar_get_index(names[i], MPI_T_PVAR_CLASS_LEVEL, &index) ||
            MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &unused) || MPI_T_pvar_read(session, handle, &level))
            fail("cannot read %s", names[i]);
        if (level) fail("leak: %s is %llu at the end", names[i], level);
    }
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
}

/* Runs `look` on each rank while no message is on its way there. */
static void in_turn(void (*look)(void), int size) {
    int next = (world_rank + 1) % size, previous = (world_rank + size - 1) % size;
    MPI_Barrier(MPI_COMM_WORLD);
    if (size == 1) return look();
    for (int lap = 0; lap < 3; lap++) {
        if (world_rank > 0) MPI_Recv(NULL, 0, MPI_INT, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (lap == 1) look();
        MPI_Send(NULL, 0, MPI_INT, next, 0, MPI_COMM_WORLD);
        if (world_rank == 0) MPI_Recv(NULL, 0, MPI_INT, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

static int uses_alloc_mem;

void *new_buffer(size_t bytes) {
    void *buffer;
    if (!uses_alloc_mem) return malloc(bytes);
    MPI_Alloc_mem(bytes, MPI_INFO_NULL, &buffer);
    return buffer;
}

void free_buffer(void *buffer) {
    if (uses_alloc_mem) MPI_Free_mem(buffer);
    else free(buffer);
}

static int open_descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

int main(int argc, char **argv) {
    if (argc != 6) fail("usage: soak SEED EPISODES THREADS LARGEST STREAM");
    uint64_t seed = value_at(strtoull(argv[1], NULL, 10), 1);
    int threads = atoi(argv[3]), size, provided;
    episodes = atoi(argv[2]);
    MPI_Init_thread(&argc, &argv, threads > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size > MAX_RANKS || threads < 1 || threads > MAX_THREADS) fail("too many ranks or threads");
    uses_alloc_mem = seed % 4 == 0 || (seed % 4 == 1 && world_rank % 2);
    printf("process %d\n", getpid());
    fflush(stdout);

    Player players[MAX_THREADS];
    pthread_t ids[MAX_THREADS];
    for (int t = 0; t < threads; t++) {
        players[t] = (Player){.rank = world_rank, .size = size, .thread = t, .threads = threads,
                              .largest = atoi(argv[4]), .stream = atoi(argv[5]), .script = {value_at(seed, t)},
                              .whim = {value_at(seed, (world_rank + 1) * MAX_THREADS + t)}};
        /* MPI_COMM_WORLD has short cuts of its own. */
        if (t == 0) players[t].comm = MPI_COMM_WORLD;
        else MPI_Comm_dup(MPI_COMM_WORLD, &players[t].comm);
    }
    for (int t = 1; t < threads; t++) pthread_create(&ids[t], NULL, play, &players[t]);
    play(&players[0]);
    for (int t = 1; t < threads; t++) {
        pthread_join(ids[t], NULL);
        players[0].messages += players[t].messages;
        players[0].collectives += players[t].collectives;
        players[0].accesses += players[t].accesses;
    }
    for (int t = 1; t < threads; t++) MPI_Comm_free(&players[t].comm);

    in_turn(expect_empty_queues, size);
    MPI_Finalize();

    /* Three for each peer allow for two rails and a connection that is being replaced. */
    if (open_descriptors() > 64 + 3 * size) fail("leak: %d descriptors are open at the end", open_descriptors());
    printf("checked %ld %ld %ld\n", players->messages, players->collectives, players->accesses);
    return 0;
}
