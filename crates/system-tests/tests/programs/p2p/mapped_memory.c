/*
 * Large messages between buffers from MPI_Alloc_mem, which the ranks of a host copy from each other directly.
 *
 * ranks: 1 2 3
 * variants: standard tcp tiny
 * options: --mca osc_shared_alloc_mem true
 */
#include "check.h"

enum { INTS = 100003, UNTOUCHED = -1 };
static int rank, size, next, previous;

static int *allocate(int count) {
    int *ints;
    MPI_Alloc_mem(count * sizeof(int), MPI_INFO_NULL, &ints);
    return memset(ints, UNTOUCHED, count * sizeof(int));
}

static int value(int owner, int round, int index) { return owner * 1000000 + round * 7 + index; }

/* One rank sends at a time, and more than once, so that it helps its receiver to copy. */
static void pass_on(int *out, int *in, int room, int stride) {
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, stride * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    for (int round = 0; round < 3 * size; round++) {
        MPI_Request request = MPI_REQUEST_NULL;
        for (int i = 0; i < INTS; i++) out[i] = value(rank, round, i);
        if (rank == round / 3) MPI_Isend(out, INTS, MPI_INT, next, 0, MPI_COMM_WORLD, &request);
        if (previous == round / 3) {
            memset(in, UNTOUCHED, (room * stride + 1) * sizeof(int));
            int code = MPI_Recv(in, room, spaced, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            EXPECT_ERROR(code, room < INTS ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
            for (int i = 0; i <= room * stride; i++) {
                int is_data = i % stride == 0 && i / stride < room && i / stride < INTS;
                EXPECT(in[i], is_data ? value(previous, round, i / stride) : UNTOUCHED, "at %d of %d", i, room);
            }
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Type_free(&spaced);
}

static void collectives(int *out, int *in) {
    for (int root = 0; root < size; root++) {
        for (int i = 0; i < INTS; i++) out[i] = value(rank, root, i);
        MPI_Allreduce(out, in, INTS, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        for (int i = 0; i < INTS; i++) EXPECT(in[i], value(size - 1, root, i));
        MPI_Bcast(out, INTS, MPI_INT, root, MPI_COMM_WORLD);
        for (int i = 0; i < INTS; i++) EXPECT(out[i], value(root, root, i));
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    rank = world_rank(), size = world_size(), next = (rank + 1) % size, previous = (rank + size - 1) % size;
    int *out = allocate(INTS), *in = allocate(2 * INTS + 1), *private = malloc((INTS + 1) * sizeof(int));
    pass_on(out, in, INTS + 5, 1);
    pass_on(out, in, INTS - 5, 1);
    pass_on(out, in, INTS, 2);
    pass_on(out, private, INTS, 1);
    pass_on(private, in, INTS, 1);
    collectives(out, in);

    /* This lies beyond what the peers have mapped so far. */
    int *filler = allocate(40 * INTS), *far = allocate(INTS);
    MPI_Free_mem(out);
    pass_on(far, in, INTS, 1);
    MPI_Free_mem(filler), MPI_Free_mem(far), MPI_Free_mem(in), free(private);
    return MPI_Finalize();
}
