/*
 * MPI_SEEK_END finds the true end of a file several megabytes long, and a read from one byte
 * before it returns the last byte. Makes a file in the working directory.
 *
 * ranks: 1
 * variants: standard mpich openmpi tcp tiny small_shm
 */
#include "check.h"
#include <unistd.h>

static int rank;

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    enum { LENGTH = 7000001 };
    char path[64], last = 0;
    snprintf(path, sizeof path, "file_seek_end.%ld.tmp", (long)getpid());
    FILE *f = fopen(path, "wb");
    EXPECT(f && fseek(f, LENGTH - 1, SEEK_SET) == 0 && fputc('z', f) == 'z' && fclose(f) == 0, 1,
           "%s written", path);

    MPI_File file;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_SELF, path, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    for (int back = 0; back < 2; back++) {
        MPI_Offset position = -1;
        MPI_File_seek(file, -back, MPI_SEEK_END);
        MPI_File_get_position(file, &position);
        EXPECT(position, LENGTH - back, "position %d before the end", back);
    }
    MPI_File_read(file, &last, 1, MPI_BYTE, MPI_STATUS_IGNORE);
    EXPECT(last, 'z', "last byte");

    MPI_File_close(&file);
    MPI_Finalize();
    return 0;
}
