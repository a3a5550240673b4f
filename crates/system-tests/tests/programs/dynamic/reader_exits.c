/*
 * A spawned reader takes a shared lock many times, and exits without freeing the window. Its parent can
 * still lock that exclusively. A reader may also outlive its target.
 *
 * ranks: 1
 */
#include "check.h"
#include <unistd.h>

enum { EPOCHS = 12 };

/* A process that has ended may not have been reaped yet. */
static int is_running(int pid) {
    char path[32], state = 'Z';
    sprintf(path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "r");
    if (file && fscanf(file, "%*d %*s %c", &state) != 1) state = 'Z';
    if (file) fclose(file);
    return state != 'Z';
}

int main(int argc, char **argv) {
    static int value = 7;
    int pids[2], rank, got;
    MPI_Comm other, both;
    MPI_Win win;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    int is_child = other != MPI_COMM_NULL;
    if (!is_child) MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other, MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(other, is_child, &both);
    MPI_Comm_rank(both, &rank);
    MPI_Win_create(&value, sizeof value, 1, MPI_INFO_NULL, both, &win);
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        MPI_Win_lock(MPI_LOCK_SHARED, 1 - rank, 0, win);
        MPI_Get(&got, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, win);
        MPI_Win_unlock(1 - rank, win);
        EXPECT(got, 7);
    }
    MPI_Allgather(&(int){getpid()}, 1, MPI_INT, pids, 1, MPI_INT, both);
    if (!is_child) {
        while (is_running(pids[1])) usleep(1000);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Win_unlock(0, win);
    }
    return MPI_Finalize();
}
