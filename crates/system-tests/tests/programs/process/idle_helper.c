/*
 * With a window and a receive open, and nobody using them, no thread of the library ticks.
 *
 * ranks: 2
 * variants: standard tcp
 */
#include "check.h"
#include <sys/resource.h>
#include <unistd.h>

static long wakeups(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

int main(int argc, char **argv) {
    static int memory, value;
    MPI_Win window;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Win_create(&memory, sizeof memory, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Irecv(&value, 1, MPI_INT, 1 - world_rank(), 0, MPI_COMM_WORLD, &request);
    MPI_Barrier(MPI_COMM_WORLD);
    long before = wakeups();
    sleep(1);
    long count = wakeups() - before;
    CHECK(count < 40, "%ld wake-ups in a second", count);
    MPI_Send(&memory, 1, MPI_INT, 1 - world_rank(), 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
