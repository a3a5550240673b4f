/*
 * Heat spreads round a ring while ranks are killed, and the answer is the same. See docs/surviving.md.
 *
 *     mpiexec --with-ft ulfm -n 6 ./survive [STEPS]
 *
 * Each rank keeps a checkpoint of its own cells and of its left neighbour's. After a death the living
 * share the ring anew and go back to that step. If two neighbours die together, they start again.
 */
#include <mpi.h>
#include <mpi-ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CELLS = 4096, STEPS_PER_CHECKPOINT = 200 };
static const double UNKNOWN = -1;

static MPI_Comm comm = MPI_COMM_WORLD;
static int left, right, first, count, left_first, left_count;
/* For brevity these have room for the whole ring, though a rank knows only its part. */
static double cells[CELLS], saved[CELLS];
static int step, saved_step;

static void forget(double *all) {
    for (int cell = 0; cell < CELLS; cell++) all[cell] = UNKNOWN;
}

/* Whether all living ranks have succeeded, and none has died. They all get the same answer. */
static int all_succeeded(int error) {
    int is_well = !error;
    /* Others may be waiting for this rank. */
    if (error) MPIX_Comm_revoke(comm);
    return MPIX_Comm_agree(comm, &is_well) == MPI_SUCCESS && is_well;
}

/* Shares the ring among the ranks, and loads the last checkpoint from whoever has its parts. */
static int restore(void) {
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    left = (rank + size - 1) % size, right = (rank + 1) % size;
    first = rank * CELLS / size, count = (rank + 1) * CELLS / size - first;
    left_first = left * CELLS / size, left_count = (left + 1) * CELLS / size - left_first;

    int error = MPI_Allreduce(saved, cells, CELLS, MPI_DOUBLE, MPI_MAX, comm), is_whole = 1;
    for (int cell = 0; cell < CELLS; cell++) is_whole &= cells[cell] != UNKNOWN;
    step = is_whole ? saved_step : 0;
    for (int cell = 0; cell < CELLS && !is_whole; cell++) cells[cell] = cell < CELLS / 4 ? 100 : 0;
    return error;
}

static int advance(void) {
    double *own = cells + first, before = 0, after = 0;
    int error = MPI_Sendrecv(own, 1, MPI_DOUBLE, left, 0, &after, 1, MPI_DOUBLE, right, 0, comm, MPI_STATUS_IGNORE) ||
        MPI_Sendrecv(own + count - 1, 1, MPI_DOUBLE, right, 1, &before, 1, MPI_DOUBLE, left, 1, comm, MPI_STATUS_IGNORE);
    for (int cell = 0; cell < count; cell++) {
        double old = own[cell];
        own[cell] = (before + 2 * old + (cell + 1 < count ? own[cell + 1] : after)) / 4;
        before = old;
    }
    step++;
    return error;
}

/* Runs up to the next checkpoint, which replaces the last only if every rank has it. */
static int run_to_checkpoint(int last_step) {
    static double next[CELLS];
    int error = 0;
    for (int done = 0; done < STEPS_PER_CHECKPOINT && step < last_step && !error; done++) error = advance();
    forget(next);
    memcpy(next + first, cells + first, count * sizeof *cells);
    error = error || MPI_Sendrecv(cells + first, count, MPI_DOUBLE, right, 2, next + left_first, left_count, MPI_DOUBLE,
                                  left, 2, comm, MPI_STATUS_IGNORE);
    if (!all_succeeded(error)) return 0;
    memcpy(saved, next, sizeof saved), saved_step = step;
    return 1;
}

int main(int argc, char **argv) {
    int last_step = argc > 1 ? atoi(argv[1]) : 2000000, rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm, &rank);
    printf("rank %d is process %d\n", rank, getpid()), fflush(stdout);

    forget(saved);
    /* The last restore collects the answer. */
    for (;;) {
        int is_well = all_succeeded(restore());
        if (is_well && step == last_step) break;
        while (is_well && step < last_step) is_well = run_to_checkpoint(last_step);
        if (is_well) continue;
        MPI_Comm old = comm;
        MPIX_Comm_shrink(old, &comm);
        if (old != MPI_COMM_WORLD) MPI_Comm_free(&old);
    }
    /* Every rank says it, since any one may yet die. */
    printf("after %d steps the edge is at %.17g degrees\n", step, cells[CELLS / 4]);
    return MPI_Finalize();
}
