/*
 * Starting and ending, window and file calls, and empty exchanges with neighbours wait for all ranks on both Open MPI
 * and MPICH, though the standard does not ask it.
 *
 * ranks: 3
 */
#include "order.h"

static void windows(void) {
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Info none = MPI_INFO_NULL;
    MPI_Win win;
    char memory[64], *base;
    SYNCHRONISES(MPI_Win_create(memory, 64, 1, none, world, &win), MPI_Win_free(&win));
    SYNCHRONISES(MPI_Win_allocate(64, 1, none, world, &base, &win), MPI_Win_free(&win));
    SYNCHRONISES(MPI_Win_create_dynamic(none, world, &win), MPI_Win_free(&win));
    MPI_Win_create(memory, 64, 1, none, world, &win);
    SYNCHRONISES(MPI_Win_fence(MPI_MODE_NOPRECEDE, win), MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    SYNCHRONISES(MPI_Win_fence(MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED, win), );
    SYNCHRONISES(MPI_Win_free(&win), MPI_Win_create(memory, 64, 1, none, world, &win));
    MPI_Win_free(&win);
}

static void open_file(MPI_File *file) {
    EXPECT(MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, file), MPI_SUCCESS);
}

static void files(void) {
    MPI_File file;
    int rank = world_rank();
    SYNCHRONISES(open_file(&file), MPI_File_close(&file));
    open_file(&file);
    SYNCHRONISES(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL), );
    SYNCHRONISES(MPI_File_set_size(file, 100), );
    SYNCHRONISES(MPI_File_seek_shared(file, 0, MPI_SEEK_SET), );
    SYNCHRONISES(MPI_File_write_at_all(file, rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE), );
    SYNCHRONISES(MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE), );
    SYNCHRONISES(MPI_File_close(&file), open_file(&file));
    MPI_File_close(&file);
}

/* In a ring of three, each rank is a neighbour of both others. */
static void neighbours(void) {
    MPI_Comm ring;
    int zeros[2] = {0}, out, in;
    MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){3}, (int[]){1}, 0, &ring);
    SYNCHRONISES(MPI_Neighbor_alltoallv(&out, zeros, zeros, MPI_INT, &in, zeros, zeros, MPI_INT, ring), );
}

int main(int argc, char **argv) {
    const int last = 2, is_last = atoi(getenv("PMI_RANK") ?: getenv("OMPI_COMM_WORLD_RANK")) == last;
    if (is_last) usleep(100000), fclose(fopen(mark_of(last), "w"));
    MPI_Init(&argc, &argv);
    CHECK(access(mark_of(last), F_OK) == 0, "MPI_Init did not wait");
    windows();
    files();
    neighbours();
    come_late(last);
    MPI_Finalize();
    CHECK(access(mark_of(last), F_OK) == 0, "MPI_Finalize did not wait");
    return 0;
}
