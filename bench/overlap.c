/* How much of a nonblocking operation's time is hidden while the program is busy with no core.
 *
 * usage: mpiexec -n N ./overlap [MEBIBYTES]
 * Each case is timed alone, and then with a sleep between its start and its wait, which lasts as long
 * as the case alone. Prints "CASE MICROSECONDS PERCENT": the time alone, and the share of it that the
 * sleep hid. Both are medians.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ROUNDS = 21 };

static int rank, size, count;
static double *out, *in;
static MPI_File file;

static void exchange(MPI_Request *requests) {
    MPI_Irecv(in, count, MPI_DOUBLE, (rank + size - 1) % size, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(out, count, MPI_DOUBLE, (rank + 1) % size, 0, MPI_COMM_WORLD, &requests[1]);
}

static void iallreduce(MPI_Request *request) { MPI_Iallreduce(out, in, count, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD, request); }

static void ialltoall(MPI_Request *request) {
    MPI_Ialltoall(out, count / size, MPI_DOUBLE, in, count / size, MPI_DOUBLE, MPI_COMM_WORLD, request);
}

static void iwrite_at_all(MPI_Request *request) {
    MPI_File_iwrite_at_all(file, (MPI_Offset)rank * count * sizeof *out, out, count, MPI_DOUBLE, request);
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The time that the slowest rank spends in the calls, which leaves out its sleep. */
static double time_in_calls(void (*start)(MPI_Request *), double asleep) {
    double each[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
        MPI_Barrier(MPI_COMM_WORLD);
        double began = MPI_Wtime();
        start(requests);
        if (asleep) nanosleep(&(struct timespec){(long)asleep, (asleep - (long)asleep) * 1e9}, NULL);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        each[round] = MPI_Wtime() - began - asleep;
    }
    MPI_Allreduce(MPI_IN_PLACE, each, ROUNDS, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    qsort(each, ROUNDS, sizeof *each, ascending);
    return each[ROUNDS / 2];
}

int main(int argc, char **argv) {
    static const struct { const char *name; void (*start)(MPI_Request *); } cases[] = {
        {"exchange", exchange}, {"iallreduce", iallreduce}, {"ialltoall", ialltoall}, {"iwrite_at_all", iwrite_at_all},
    };
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &size);
    count = (argc > 1 ? atof(argv[1]) : 16) * (1 << 20) / sizeof *out;
    out = memset(malloc(count * sizeof *out), 1, count * sizeof *out);
    in = memset(malloc(count * sizeof *in), 2, count * sizeof *in);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, "overlap.dat", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        double alone = time_in_calls(cases[i].start, 0), left = time_in_calls(cases[i].start, alone);
        if (rank == 0) printf("%s %.0f %.0f\n", cases[i].name, alone * 1e6, 100 * (1 - left / alone));
    }
    MPI_File_close(&file);
    return MPI_Finalize();
}
