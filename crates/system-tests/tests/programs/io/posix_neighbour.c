/*
 * A write through a view changes only the bytes of the view, made alone or in two phases. Ranks 0 and 1
 * write two of every three blocks through MPI-IO, while rank 2 writes the third with pwrite().
 * Arguments are mounts of one folder.
 *
 * ranks: 3
 */
#include <fcntl.h>
#include <unistd.h>

#include "files.h"

enum { BLOCK = 125, BLOCKS = SCALED(1000, 40), ROUNDS = SCALED(60, 4) };
static int data[BLOCK * BLOCKS], all[3 * BLOCK * BLOCKS];

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank = world_rank();
    const char *path = mounted(argc, argv, "blocks");
    MPI_Comm side;
    MPI_File file;
    MPI_Comm_split(MPI_COMM_WORLD, rank == 2, 0, &side);
    if (rank < 2) {
        OK(MPI_File_open(side, path, MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
        view_blocks(file, MPI_INT, rank * BLOCK, BLOCK, 3 * BLOCK, "native");
    }
    MPI_Barrier(MPI_COMM_WORLD);
    int fd = rank == 2 ? open(path, O_RDWR) : -1;
    for (int round = 1; round <= ROUNDS; round++) {
        for (int i = 0; i < BLOCK * BLOCKS; i++) data[i] = 3 * round + rank;
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank < 2)
            OK((round % 2 ? MPI_File_write_at : MPI_File_write_at_all)(file, 0, data, BLOCK * BLOCKS, MPI_INT, MPI_STATUS_IGNORE));
        for (int b = 0; rank == 2 && b < BLOCKS; b++) EXPECT(pwrite(fd, data, 4 * BLOCK, (3 * b + 2) * 4 * BLOCK), 4 * BLOCK);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank < 2) continue;
        EXPECT(pread(fd, all, sizeof all, 0), sizeof all);
        for (int i = 0; i < 3 * BLOCK * BLOCKS; i++) EXPECT(all[i], 3 * round + i / BLOCK % 3, "int %d", i);
    }
    if (rank < 2) OK(MPI_File_close(&file));
    MPI_Comm_free(&side);
    return MPI_Finalize();
}
