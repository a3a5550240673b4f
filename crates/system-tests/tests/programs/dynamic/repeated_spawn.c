/*
 * Spawning again and again holds on to no descriptors and little memory, here or in the launcher.
 * A send that was freed before the disconnection still arrives.
 *
 * ranks: 1
 * variants: standard
 */
#include "check.h"
#include <dirent.h>
#include <malloc.h>
#include <unistd.h>

enum { WARM_UP = 10, ROUNDS = 60, BYTES = 200000 };

static int open_files(pid_t process) {
    char path[64];
    int count = 0;
    snprintf(path, sizeof path, "/proc/%d/fd", process);
    DIR *folder = opendir(path);
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

static long heap_bytes(void) { return mallinfo2().uordblks + mallinfo2().hblkhd; }

/* Waits until the children are gone, while making the progress that lets this process see it. */
static void outlive(const pid_t children[2]) {
    char path[64];
    int flag;
    for (int i = 0; i < 2; i++) {
        snprintf(path, sizeof path, "/proc/%d", children[i]);
        do MPI_Iprobe(0, 0, MPI_COMM_SELF, &flag, MPI_STATUS_IGNORE);
        while (access(path, F_OK) == 0 && usleep(500) == 0);
    }
}

int main(int argc, char **argv) {
    static char data[BYTES];
    MPI_Comm other;
    MPI_Request request;
    pid_t me = getpid(), children[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) {
        MPI_Gather(&me, 1, MPI_INT, NULL, 0, MPI_INT, 0, other);
        if (world_rank() == 1) MPI_Recv(data, BYTES, MPI_CHAR, 0, 0, other, MPI_STATUS_IGNORE);
        EXPECT(data[BYTES - 1], world_rank());
        MPI_Comm_disconnect(&other);
        return MPI_Finalize();
    }
    long files = 0, launcher_files = 0, heap = 0;
    data[BYTES - 1] = 1;
    for (int round = 1; round <= ROUNDS; round++) {
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other, MPI_ERRCODES_IGNORE);
        MPI_Gather(NULL, 0, MPI_INT, children, 1, MPI_INT, MPI_ROOT, other);
        MPI_Isend(data, BYTES, MPI_CHAR, 1, 0, other, &request);
        MPI_Request_free(&request);
        MPI_Comm_disconnect(&other);
        outlive(children);
        if (round == WARM_UP) files = open_files(me), launcher_files = open_files(getppid()), heap = heap_bytes();
    }
    /* The last few rounds may not be cleared away yet; one descriptor lost in each would be 50. */
    CHECK(open_files(me) < files + 15, "%d from %ld", open_files(me), files);
    CHECK(open_files(getppid()) < launcher_files + 15, "%d from %ld", open_files(getppid()), launcher_files);
    CHECK(heap_bytes() < heap + (1 << 20), "%ld from %ld", heap_bytes(), heap);
    return MPI_Finalize();
}
