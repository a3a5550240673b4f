/*
 * Small pieces, which are stored through a mapping, meet a full disk or a file that is being cut
 * short. No signal comes of it, and the program's handling of SIGBUS stays as it was.
 *
 * ranks: 2
 * variants: small_shm
 */
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "files.h"

enum { BYTES = 1 << 20 };
static const char PATH[] = "/dev/shm/pieces";
static char bytes[BYTES];

static void on_bus_error(int signal) { _exit(signal); }

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_File file;
    sigset_t mask;
    signal(SIGBUS, on_bus_error);
    sigemptyset(&mask), sigaddset(&mask, SIGBUS), sigprocmask(SIG_BLOCK, &mask, NULL);
    OK(MPI_File_open(MPI_COMM_WORLD, PATH, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
    view_blocks(file, MPI_BYTE, 64 * world_rank(), 64, 192, "native");
    if (world_rank() == 0) EXPECT_ERROR(MPI_File_write_at(file, 0, bytes, BYTES, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    OK(MPI_File_set_size(file, 0));
    EXPECT_ERROR(MPI_File_write_at_all(file, 0, bytes, BYTES, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    OK(MPI_File_set_size(file, 0));

    MPI_Request writer_is_done;
    for (int round = 0; world_rank() == 0 && round < 200; round++)
        OK(MPI_File_write_at(file, 0, bytes, BYTES / 8, MPI_BYTE, MPI_STATUS_IGNORE));
    MPI_Ibarrier(MPI_COMM_WORLD, &writer_is_done);
    for (int is_done = 0; !is_done; MPI_Test(&writer_is_done, &is_done, MPI_STATUS_IGNORE)) EXPECT(truncate(PATH, 0), 0);
    OK(MPI_File_close(&file));

    sigprocmask(SIG_BLOCK, NULL, &mask);
    CHECK(sigismember(&mask, SIGBUS));
    CHECK(signal(SIGBUS, SIG_DFL) == on_bus_error);
    return MPI_Finalize();
}
