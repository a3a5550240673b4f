/*
 * A call on a coroutine's stack may wait or poll for long. The coroutine's return address is made
 * up, as minicoro's is, and watching the wait takes next to nothing of its stack.
 *
 * ranks: 2
 * cflags: -g -Wl,-z,now
 */
#include "check.h"
#include <stdint.h>
#include <unistd.h>

enum { STACK = 1 << 20, PAINT = 0x5a, SLACK = 3072 };
static unsigned char stack[STACK] __attribute__((aligned(16)));
static void *back[5];
static int rank, value, delay_ms, is_stuck;

static void coroutine(void) {
    MPI_Request request;
    if (rank == 0 && !is_stuck) {
        for (int tag = 0; tag < 2; tag++) {
            usleep(1000 * delay_ms);
            MPI_Send(&delay_ms, 1, MPI_INT, 1, tag, MPI_COMM_WORLD);
        }
    } else {
        MPI_Recv(&value, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* stuck */
        MPI_Irecv(&value, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, &request);
        for (int done = 0; !done;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
    __builtin_longjmp(back, 1);
}

/* Gives how much of its stack the coroutine used. */
__attribute__((noinline)) static int run(int milliseconds) {
    delay_ms = milliseconds;
    memset(stack, PAINT, STACK);
    uint64_t *top = (uint64_t *)(stack + STACK - 128), dummy = 0xdeaddeaddeaddead;
    if (!__builtin_setjmp(back)) {
#if defined(__x86_64__)
        *--top = dummy;
        __asm__ volatile("mov %0, %%rsp; jmp *%1" : : "r"(top), "r"(coroutine) : "memory");
#else
        __asm__ volatile("mov sp, %0; mov x30, %1; br %2" : : "r"(top), "r"(dummy), "r"(coroutine) : "x30", "memory");
#endif
    }
    int untouched = 0;
    while (stack[untouched] == PAINT) untouched++;
    return STACK - untouched;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    rank = world_rank();
    is_stuck = argc > 1;
    MPI_Barrier(MPI_COMM_WORLD);
    /* A rank says what it waits for after 0.4 s. */
    int usual = run(200), watched = run(600);
    if (rank == 1) {
        EXPECT(value, 600);
        CHECK(watched <= usual + SLACK, "%d bytes against %d", watched, usual);
    }
    return MPI_Finalize();
}
