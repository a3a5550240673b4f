/*
 * Times MPI-IO on blocks that the ranks deal among themselves in turn, for several block sizes.
 * Prints the best of a few runs in MB/s, for the whole job. The file stays in the page cache.
 *
 *     mpicc -O2 bench/iobench.c -o iobench && mpiexec -n 2 ./iobench [FILE [collective]]
 *
 * The second argument leaves out the independent calls.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_BYTES = 16 << 20, MOST_BLOCKS = 1 << 16, RUNS = 5 };
enum { WRITE_ALL, READ_ALL, WRITE, READ, CALLS };

static const char *names[CALLS] = {"write_all", "read_all", "write", "read"};
static char out[MOST_BYTES], in[MOST_BYTES];

static double seconds_for(int call, MPI_File file, int bytes) {
    if (call == READ_ALL || call == READ) memset(in, 0, bytes);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    if (call == WRITE_ALL) MPI_File_write_at_all(file, 0, out, bytes, MPI_BYTE, MPI_STATUS_IGNORE);
    if (call == READ_ALL) MPI_File_read_at_all(file, 0, in, bytes, MPI_BYTE, MPI_STATUS_IGNORE);
    if (call == WRITE) MPI_File_write_at(file, 0, out, bytes, MPI_BYTE, MPI_STATUS_IGNORE);
    if (call == READ) MPI_File_read_at(file, 0, in, bytes, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = MPI_Wtime() - start;
    if ((call == READ_ALL || call == READ) && memcmp(in, out, bytes) != 0) {
        fprintf(stderr, "iobench: read other bytes than were written\n");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return seconds;
}

int main(int argc, char **argv) {
    int rank, size, blocks[] = {8, 128, 1024, 4096, 16384, 65536, 1 << 20};
    MPI_File file;
    MPI_Init(&argc, &argv);
    int calls = argc > 2 ? READ_ALL + 1 : CALLS;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 0; i < MOST_BYTES; i++) out[i] = i % 251 + rank;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, argc > 1 ? argv[1] : "iobench.tmp",
                  MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    if (rank == 0) {
        printf("%8s", "block");
        for (int call = 0; call < calls; call++) printf(" %10s", names[call]);
        printf("\n");
    }

    for (size_t which = 0; which < sizeof blocks / sizeof *blocks; which++) {
        int block = blocks[which], count = MOST_BYTES / block < MOST_BLOCKS ? MOST_BYTES / block : MOST_BLOCKS;
        MPI_Datatype view;
        MPI_Type_vector(count, block, block * size, MPI_BYTE, &view);
        MPI_Type_commit(&view);
        MPI_File_set_view(file, (MPI_Offset)rank * block, MPI_BYTE, view, "native", MPI_INFO_NULL);
        if (rank == 0) printf("%8d", block);
        for (int call = 0; call < calls; call++) {
            double best = 1e9;
            for (int run = 0; run < RUNS; run++) {
                double seconds = seconds_for(call, file, count * block);
                if (seconds < best) best = seconds;
            }
            if (rank == 0) printf(" %10.0f", 1e-6 * count * block * size / best);
        }
        if (rank == 0) printf("\n");
        MPI_Type_free(&view);
    }
    MPI_File_close(&file);
    return MPI_Finalize();
}
