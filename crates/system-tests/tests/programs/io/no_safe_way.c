/*
 * An unknown file system with neither direct I/O nor locks is written only by a program that vouches
 * for being alone with the file. Any other gets an error that says so.
 *
 * ranks: 2
 * variants: standard
 * cflags: -D_GNU_SOURCE
 */
#include "files.h"
#include "stand_in.h"

int main(int argc, char **argv) {
    char text[MPI_MAX_ERROR_STRING];
    int length, ranks[2];
    MPI_Init(&argc, &argv);
    do_without("kind direct locks");
    int rank = world_rank();
    MPI_File file = scratch_file(MPI_INFO_NULL);
    int code = MPI_File_write_at(file, 4 * rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    EXPECT_ERROR(code, MPI_ERR_IO);
    MPI_Error_string(code, text, &length);
    CHECK(strstr(text, "neither direct I/O nor locks"), "%s", text);
    EXPECT(snapshot(ranks, sizeof ranks), 0);
    OK(MPI_File_close(&file));

    OK(MPI_File_open(MPI_COMM_WORLD, "scratch", MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_UNIQUE_OPEN, MPI_INFO_NULL, &file));
    OK(MPI_File_write_at(file, 4 * rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_close(&file));
    EXPECT(snapshot(ranks, sizeof ranks), sizeof ranks);
    CHECK(ranks[0] == 0 && ranks[1] == 1);
    return MPI_Finalize();
}
