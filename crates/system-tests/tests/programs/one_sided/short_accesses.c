/*
 * Short accesses under a lock are each done once and in order, whether the target is in MPI, computes,
 * changes between the two at any moment, or has been stopped.
 *
 * ranks: 2
 * ranks: 3
 * variants: standard tcp
 */
#define _GNU_SOURCE
#include "kinds.h"
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
/* Rank 0's window has a counter for all, and then a row for each origin. */
enum { ROW = 2100, EPOCHS = 1500, MOST_IN_EPOCH = 12, INTS = 1 + 3 * ROW };

static int model[ROW], data[MOST_IN_EPOCH][ROW], fetched[MOST_IN_EPOCH][ROW], expected[MOST_IN_EPOCH][ROW];
static MPI_Datatype every_other;

/* Updates the start of this rank's row, and says how many values that fetches. */
static int update(MPI_Win win, MPI_Aint row, int step, int is_contiguous) {
    int *operand = data[step], way = rand() % (is_contiguous ? 5 : 6);
    int count = way < 2 ? 1 : way == 5 ? 4 : rand() % 16 ? 1 + rand() % 8 : is_contiguous ? 1500 : ROW;
    MPI_Op op = rand() % 3 ? MPI_BXOR : MPI_REPLACE;
    MPI_Request request;
    for (int i = 0; i < count; i++) operand[i] = rand();
    memcpy(expected[step], model, count * sizeof(int));
    if (way == 0) {
        operand[1] = model[0] ^ rand() % 2;
        MPI_Compare_and_swap(operand, operand + 1, fetched[step], MPI_INT, 0, row, win);
        if (operand[1] == model[0]) model[0] = operand[0];
        return 1;
    }
    if (way == 1) MPI_Fetch_and_op(operand, fetched[step], MPI_INT, 0, row, op, win);
    if (way == 2) MPI_Accumulate(operand, count, MPI_INT, 0, row, count, MPI_INT, op, win);
    if (way == 3) MPI_Get_accumulate(operand, count, MPI_INT, fetched[step], count, MPI_INT, 0, row, count, MPI_INT, op, win);
    if (way == 4) {
        MPI_Raccumulate(operand, count, MPI_INT, 0, row, count, MPI_INT, op, win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    if (way == 5) MPI_Accumulate(operand, count, MPI_INT, 0, row, 1, every_other, op, win);
    for (int i = 0, stride = way == 5 ? 2 : 1; i < count; i++)
        model[i * stride] = operand[i] ^ (op == MPI_BXOR ? model[i * stride] : 0);
    return way == 1 || way == 3 ? count : 0;
}

static void access_rank_0(MPI_Win win, MPI_Aint base, int is_contiguous) {
    MPI_Aint row = base + (1 + world_rank() * ROW) * sizeof(int);
    int one = 1, last = -1, ticket, counts[MOST_IN_EPOCH];
    memset(model, 0, sizeof model);
    for (int epoch = 0; epoch < EPOCHS; epoch++, last = ticket) {
        int steps = rand() % MOST_IN_EPOCH, count = 1 + rand() % 64;
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
        MPI_Fetch_and_op(&one, &ticket, MPI_INT, 0, base, MPI_SUM, win);
        for (int step = 0; step < steps; step++) {
            counts[step] = update(win, row, step, is_contiguous);
            if (rand() % 8 == 0) MPI_Win_flush_local(0, win);
        }
        MPI_Win_flush(0, win);
        CHECK(ticket > last, "epoch %d", epoch);
        for (int step = 0; step < steps; step++)
            CHECK(!memcmp(fetched[step], expected[step], counts[step] * sizeof(int)), "epoch %d, step %d", epoch, step);
        MPI_Get(fetched[0], count, MPI_INT, 0, row, count, MPI_INT, win);
        MPI_Win_flush_local(0, win);
        CHECK(!memcmp(fetched[0], model, count * sizeof(int)), "epoch %d", epoch);
        model[count] = rand();
        int length = rand() % 16 ? 1 : ROW - count;
        model[count + length - 1] = rand();
        MPI_Put(model + count, length, MPI_INT, 0, row + count * sizeof(int), length, MPI_INT, win);
        MPI_Win_unlock(0, win);
    }
}

static void compute(double seconds) {
    for (double end = MPI_Wtime() + seconds; MPI_Wtime() < end;) continue;
}

static void check_rank_0(MPI_Win win, const int *memory) {
    static int rows[3][ROW];
    MPI_Gather(model, ROW, MPI_INT, rows, ROW, MPI_INT, 0, WORLD);
    if (world_rank() > 0) return;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    EXPECT(memory[0], (world_size() - 1) * EPOCHS);
    CHECK(!memcmp(memory + 1 + ROW, rows[1], (world_size() - 1) * sizeof model));
    MPI_Win_unlock(0, win);
}

static void with_fickle_target(MPI_Win win, MPI_Aint base, const int *memory) {
    MPI_Request end;
    if (world_rank() > 0) access_rank_0(win, base, 0);
    MPI_Ibarrier(WORLD, &end);
    for (int is_over = 0; !is_over; compute(rand() % 64 ? 0 : rand() % 20 * 1e-6))
        MPI_Test(&end, &is_over, MPI_STATUS_IGNORE);
    check_rank_0(win, memory);
}

/* More is put in one epoch than the origin keeps copies of. */
static void with_long_epoch(void) {
    enum { PUTS = 1000, LENGTH = 3500 };
    static int source[PUTS * LENGTH];
    Window w = open_window(CREATED, sizeof source);
    for (int is_away = 0; is_away < 2; is_away++) {
        for (int i = 0; i < PUTS * LENGTH; i++) source[i] = i + is_away;
        MPI_Barrier(WORLD);
        if (world_rank() == 0 && is_away) compute(0.02);
        if (world_rank() == 1) {
            MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w.win);
            for (int at = 0; at < PUTS * LENGTH; at += LENGTH)
                MPI_Put(source + at, LENGTH, MPI_INT, 0, at * sizeof(int), LENGTH, MPI_INT, w.win);
            MPI_Win_unlock(0, w.win);
        }
        MPI_Barrier(WORLD);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, world_rank(), 0, w.win);
        CHECK(world_rank() > 0 || !memcmp(w.memory, source, sizeof source));
        MPI_Win_unlock(world_rank(), w.win);
    }
    close_window(&w);
}

static int uses_shared_memory(void) {
    int index, count;
    MPI_T_cvar_handle handle;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &count);
    EXPECT(MPI_T_cvar_get_index("btl", &index), MPI_SUCCESS);
    MPI_T_cvar_handle_alloc(index, NULL, &handle, &count);
    char transports[count];
    MPI_T_cvar_read(handle, transports);
    MPI_T_cvar_handle_free(&handle), MPI_T_finalize();
    return !transports[0];
}

static void stop(long pid) {
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/%ld/stat", pid);
    for (kill(pid, SIGSTOP); state != 'T'; usleep(100)) {
        FILE *file = fopen(path, "r");
        EXPECT(fscanf(file, "%*d (%*[^)]) %c", &state), 1);
        fclose(file);
    }
}

/* Where the kernel copies, not even the target's progress thread is needed. */
static void with_stopped_target(int kind) {
    Window w = open_window(kind, INTS * sizeof(int));
    long target[2] = {getpid(), (long)w.memory}, word;
    MPI_Bcast(target, 2, MPI_LONG, 0, WORLD);
    struct iovec here = {&word, sizeof word}, there = {(void *)target[1], sizeof word};
    int has_kernel_copy = uses_shared_memory() && process_vm_readv(target[0], &here, 1, &there, 1, 0) > 0;
    if (world_rank() == 1) {
        if (has_kernel_copy) stop(target[0]);
        access_rank_0(w.win, w.bases[0], 1);
        kill(target[0], SIGCONT);
    }
    check_rank_0(w.win, w.memory);
    close_window(&w);
}

/* The kernel copies no secret memory for another process. */
static void with_secret_memory(void) {
    int file = syscall(SYS_memfd_secret, 0), all_have_it;
    int *memory = file < 0 || ftruncate(file, INTS * sizeof(int)) ? MAP_FAILED
        : mmap(NULL, INTS * sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    MPI_Win win;
    MPI_Allreduce(&(int){memory != MAP_FAILED}, &all_have_it, 1, MPI_INT, MPI_LAND, WORLD);
    if (!all_have_it) return (void)puts("skipped: this kernel has no secret memory");
    MPI_Win_create(memory, INTS * sizeof(int), 1, MPI_INFO_NULL, WORLD, &win);
    with_fickle_target(win, 0, memory);
    MPI_Win_free(&win);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    srand(world_rank() + 1);
    MPI_Type_vector(4, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    for (int kind = CREATED; kind < KINDS; kind += DYNAMIC) {
        Window w = open_window(kind, INTS * sizeof(int));
        with_fickle_target(w.win, w.bases[0], w.memory);
        close_window(&w);
        if (world_size() == 2) with_stopped_target(kind);
    }
    with_long_epoch();
    with_secret_memory();
    MPI_Type_free(&every_other);
    return MPI_Finalize();
}
