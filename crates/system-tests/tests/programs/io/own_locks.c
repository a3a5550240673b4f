/*
 * A program that guards its file against other jobs with a lock of any kind can still read and write
 * it through MPI-IO, also in atomic mode, and keeps the lock. Arguments are mounts of one folder.
 *
 * ranks: 2
 * cflags: -D_GNU_SOURCE
 */
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "files.h"

enum kind { OF_PROCESS, OF_DESCRIPTOR, FLOCK, KINDS };
enum { INTS = 20 };

static int try_lock(int fd, enum kind kind) {
    struct flock whole = {.l_type = F_WRLCK};
    return kind == FLOCK ? flock(fd, LOCK_EX | LOCK_NB) : fcntl(fd, kind == OF_PROCESS ? F_SETLK : F_OFD_SETLK, &whole);
}

static void use(MPI_File file, int is_atomic) {
    int out[INTS], in[INTS];
    for (int i = 0; i < INTS; i++) out[i] = 100 * is_atomic + 2 * i + world_rank();
    OK(MPI_File_set_atomicity(file, is_atomic));
    OK(MPI_File_set_size(file, 0));
    view_blocks(file, MPI_INT, world_rank(), 1, 2, "native");
    OK(MPI_File_write_at(file, 0, out, 1, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_write_at(file, 0, out, INTS, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_write_at_all(file, 0, out, INTS, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_sync(file));
    OK(MPI_File_read_at(file, 0, in, INTS, MPI_INT, MPI_STATUS_IGNORE));
    CHECK(memcmp(in, out, sizeof in) == 0);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    const char *path = mounted(argc, argv, "locked");
    for (enum kind kind = 0; kind < KINDS; kind++) {
        MPI_File file;
        int holder = -1;
        OK(MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
        if (world_rank() == 0) EXPECT(try_lock(holder = open(path, O_RDWR), kind), 0);
        use(file, 0);
        use(file, 1);
        if (world_rank() == 0) {
            int rival = open(path, O_RDWR);
            EXPECT(try_lock(rival, kind == FLOCK ? FLOCK : OF_DESCRIPTOR), -1, "lock of kind %d", kind);
            close(rival), close(holder);
        }
        OK(MPI_File_close(&file));
    }
    return MPI_Finalize();
}
