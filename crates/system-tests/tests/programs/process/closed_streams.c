/*
 * A process may close its standard streams, before MPI_Init or after, and still write to them.
 * That fails with EBADF and harms nothing, and the program's next file gets the free number.
 * With an argument all close them first, and a library that Ferry loads may keep the numbers taken.
 *
 * ranks: 2 3
 */
#include "check.h"
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static int real_stderr;

static void close_streams(void) {
    for (int fd = 0; fd < 3; fd++) close(fd);
}

static void expect_closed(const char *when) {
    for (int fd = 0; fd < 3; fd++) {
        char byte = 'x';
        int refuses = write(fd, &byte, 1) < 0 && errno == EBADF && read(fd, &byte, 1) < 0 && errno == EBADF;
        if (!refuses) dup2(real_stderr, 2);
        CHECK(refuses, "stream %d %s", fd, when);
    }
}

static void talk(MPI_Comm comm, const char *when) {
    int size, sum;
    MPI_Comm_size(comm, &size);
    for (int step = 0; step < 200; step++) {
        MPI_Allreduce(&step, &sum, 1, MPI_INT, MPI_SUM, comm);
        expect_closed(when);
        EXPECT(sum, size * step);
    }
}

int main(int argc, char **argv) {
    real_stderr = dup(2);
    /* Rank 1 closes them only when MPI has started. */
    const char *rank = getenv("PMI_RANK");
    if (argc > 1 || !rank || atoi(rank) != 1) close_streams();
    MPI_Init(&argc, &argv);
    MPI_Comm parent, others, all;
    MPI_Comm_get_parent(&parent);
    if (argc == 1 && world_rank() == 1) close_streams();
    expect_closed("after MPI_Init");
    talk(MPI_COMM_WORLD, "after the first messages");

    MPI_File file;
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    const char *name = parent == MPI_COMM_NULL ? "parents" : "children";
    EXPECT(MPI_File_open(MPI_COMM_WORLD, name, mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    EXPECT(MPI_File_write_shared(file, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE), MPI_SUCCESS);
    expect_closed("with an open file");
    MPI_File_close(&file);

    others = parent;
    if (parent == MPI_COMM_NULL)
        MPI_Comm_spawn(argv[0], argv + 1, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others, MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(others, parent != MPI_COMM_NULL, &all);
    talk(all, "after a spawn");
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&others);
    MPI_Finalize();
    if (argc == 1) EXPECT(open("/dev/null", O_RDONLY), 0);
    return 0;
}
