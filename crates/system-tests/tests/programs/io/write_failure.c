/*
 * A write that the file system refuses or cuts short is an error, on every rank whose data it
 * may have held.
 *
 * ranks: 2
 * variants: standard mpich
 */
#include <signal.h>
#include <sys/resource.h>

#include "files.h"

enum { LIMIT = 1 << 20 };
static char bytes[LIMIT];

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_File file;
    MPI_Status status;
    MPI_Request request;
    OK(MPI_File_open(MPI_COMM_SELF, "/dev/full", MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    EXPECT_ERROR(MPI_File_write(file, bytes, 10, MPI_BYTE, &status), MPI_ERR_NO_SPACE);
    EXPECT_ERROR(MPI_File_iwrite(file, bytes, 10, MPI_BYTE, &request), MPI_ERR_NO_SPACE);
    OK(MPI_File_close(&file));

    file = scratch_file(MPI_INFO_NULL);
    view_blocks(file, MPI_BYTE, 8 * world_rank(), 8, 16, "native");
    struct rlimit before, lowered;
    getrlimit(RLIMIT_FSIZE, &before);
    lowered = (struct rlimit){LIMIT, before.rlim_max};
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &lowered);
    EXPECT_ERROR(MPI_File_write_at(file, LIMIT / 2 - 16, bytes, 32, MPI_BYTE, &status), MPI_ERR_IO);
    EXPECT_ERROR(MPI_File_write_at_all(file, 0, bytes, LIMIT / 2 + 8, MPI_BYTE, &status), MPI_ERR_IO);
    EXPECT_ERROR(MPI_File_preallocate(file, 2 * LIMIT), MPI_ERR_IO);
    setrlimit(RLIMIT_FSIZE, &before);
    OK(MPI_File_close(&file));
    return MPI_Finalize();
}
