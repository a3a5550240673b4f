/*
 * Large nonblocking transfers go on while the program stays out of MPI, and take effect in the order
 * of their calls. A failure reaches the file's handler when the request is completed.
 *
 * ranks: 2
 */
#define _GNU_SOURCE
#include "files.h"
#include <fcntl.h>
#include <glob.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

enum { COUNT = 1 << 20 };
static int data[2][COUNT], got[COUNT];

static void unattended(MPI_File file, MPI_Offset start) {
    MPI_Request request;
    MPI_Status status;
    int descriptor = open("scratch", O_RDONLY), last = 0;
    OK(MPI_File_iwrite_at_all(file, start, data[0], COUNT, MPI_INT, &request));
    while (pread(descriptor, &last, sizeof last, start + sizeof got - sizeof last) <= 0 || last == 0) usleep(1000);
    OK(MPI_Wait(&request, &status));
    EXPECT(count_of(&status, MPI_INT), COUNT);
    OK(MPI_File_iread_at(file, start, got, COUNT, MPI_INT, &request));
    while (((volatile int *)got)[COUNT - 1] == 0) usleep(1000);
    OK(MPI_Wait(&request, &status));
    EXPECT(memcmp(got, data[0], sizeof got), 0);
}

/* Or it would take the core from the call that wakes it, which then lasts as long as the transfer. */
static void worker_wakes_politely(void) {
    glob_t threads;
    int worker = 0;
    EXPECT(glob("/proc/self/task/*/comm", 0, NULL, &threads), 0);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char name[16] = "";
        int descriptor = open(threads.gl_pathv[i], O_RDONLY);
        if (read(descriptor, name, sizeof name - 1) > 0 && !strcmp(name, "ferry-files\n"))
            sscanf(threads.gl_pathv[i], "/proc/self/task/%d", &worker);
        close(descriptor);
    }
    globfree(&threads);
    CHECK(worker != 0);
    for (int looks = 0; sched_getscheduler(0) == SCHED_OTHER && sched_getscheduler(worker) != SCHED_BATCH; looks++) {
        CHECK(looks < 30000, "the idle worker does not sleep under SCHED_BATCH");
        usleep(1000);
    }
}

static void in_order(MPI_File file, MPI_Offset start) {
    MPI_Request requests[3];
    MPI_Offset position;
    int header = -1;
    OK(MPI_File_seek(file, start, MPI_SEEK_SET));
    OK(MPI_File_iwrite(file, data[0], COUNT, MPI_INT, &requests[0]));
    OK(MPI_File_get_position(file, &position));
    EXPECT(position, start + sizeof got);
    OK(MPI_File_iwrite_at(file, start, data[1], COUNT, MPI_INT, &requests[1]));
    OK(MPI_File_iwrite_at(file, start, &header, 1, MPI_INT, &requests[2]));
    OK(MPI_Request_free(&requests[1]));
    OK(MPI_File_read_at(file, start, got, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    EXPECT(got[0], header);
    EXPECT(memcmp(got + 1, data[1] + 1, sizeof got - sizeof *got), 0);
    OK(MPI_Waitall(3, requests, MPI_STATUSES_IGNORE));
}

static void at_the_end(MPI_File file, MPI_Offset start) {
    MPI_Request request;
    MPI_Offset position, end = start + sizeof got;
    OK(MPI_File_iwrite_at(file, start, data[0], COUNT, MPI_INT, &request));
    OK(MPI_File_seek(file, -4, MPI_SEEK_END));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_File_get_position(file, &position));
    EXPECT(position, end - 4);
    OK(MPI_File_iread(file, got, COUNT, MPI_INT, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_File_get_position(file, &position));
    EXPECT(position, end);
}

static void failing(MPI_File file) {
    MPI_Request request;
    MPI_Status status;
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 30, 1 << 30});
    OK(MPI_File_iwrite_at(file, 1 << 30, data[0], COUNT, MPI_INT, &request));
    EXPECT_ERROR(MPI_Wait(&request, &status), MPI_ERR_IO);
    OK(MPI_File_iwrite_at(file, 1 << 30, data[0], COUNT, MPI_INT, &request));
    EXPECT_ERROR(MPI_Waitall(1, &request, &status), MPI_ERR_IN_STATUS);
    EXPECT_ERROR(status.MPI_ERROR, MPI_ERR_IO);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    for (int i = 0; i < COUNT; i++) data[0][i] = i + 1 + world_rank(), data[1][i] = ~i;
    MPI_File file = scratch_file(MPI_INFO_NULL);
    unattended(file, world_rank() * sizeof got);
    worker_wakes_politely();
    in_order(file, world_rank() * sizeof got);
    if (world_rank() == 0) at_the_end(file, world_size() * sizeof got);
    failing(file);
    OK(MPI_File_close(&file));
    return MPI_Finalize();
}
