/*
 * A forked child gets a copy of memory from MPI_Alloc_mem, as it was at the fork: also under a window,
 * and from any thread. The same holds for the allocated window of a single rank.
 *
 * ranks: 1 2
 * variants: standard mpich openmpi tcp
 * cflags: -pthread
 */
#include "kinds.h"
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BYTES = 4000, LARGE = 32 << 20 };

/* The child looks at its copy after the parent has gone on, and then uses it as scratch. */
static void *expect_copy(void *memory) {
    volatile int *field = memory;
    int go[2], status;
    char byte;
    field[0] = 1, field[1] = 7;
    EXPECT(pipe(go), 0);
    pid_t child = fork();
    if (child == 0) {
        int seen = read(go[0], &byte, 1) == 1 ? field[0] : 0;
        field[1] = -1;
        _exit(seen);
    }
    field[0] = 2;
    EXPECT(write(go[1], "x", 1), 1);
    EXPECT(waitpid(child, &status, 0), child);
    EXPECT(WEXITSTATUS(status), 1, "the value in the child's copy");
    EXPECT(field[1], 7, "the parent's value after the child wrote to its copy");
    close(go[0]), close(go[1]);
    return NULL;
}

int main(int argc, char **argv) {
    int provided;
    char *memory;
    pthread_t thread;
    MPI_Win win;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);

    MPI_Alloc_mem(LARGE, MPI_INFO_NULL, &memory);
    expect_copy(memory + LARGE - BYTES);
    pthread_create(&thread, NULL, expect_copy, memory);
    pthread_join(thread, NULL);
    MPI_Free_mem(memory);

    Window w = open_window(ON_ALLOC_MEM, BYTES);
    expect_copy(w.memory);
    close_window(&w);

    MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, MPI_COMM_SELF, &memory, &win);
    expect_copy(memory);
    MPI_Win_free(&win);
    MPI_Win_allocate_shared(BYTES, 1, MPI_INFO_NULL, MPI_COMM_SELF, &memory, &win);
    expect_copy(memory);
    MPI_Win_free(&win);
    return MPI_Finalize();
}
