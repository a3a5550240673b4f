/* A repeated collective allocates nothing. The engine's pools may still grow now and then, when a
 * rank runs further ahead than before, so the bound is one allocation in ten rounds.
 *
 * ranks: 2 3
 * variants: standard
 */
#include "check.h"

enum { ROUNDS = 300, COUNT = 2000 };
static long allocations;

void *__libc_malloc(size_t), *__libc_memalign(size_t, size_t);

void *malloc(size_t size) {
    allocations++;
    return __libc_malloc(size);
}

int posix_memalign(void **memory, size_t alignment, size_t size) {
    allocations++;
    return (*memory = __libc_memalign(alignment, size)) == NULL;
}

static MPI_Op own_sum;

static void add(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++) ((int *)inout)[i] += ((int *)in)[i];
}

static void round_of_calls(void) {
    static int out[3 * COUNT], in[3 * COUNT];
    MPI_Request request;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Bcast(in, 2, MPI_INT, 1, MPI_COMM_WORLD);
    MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(out, in, 20, MPI_INT, own_sum, MPI_COMM_WORLD);
    MPI_Scan(out, in, COUNT, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    MPI_Allgatherv(out, 1, MPI_INT, in, (int[]){1, 1, 1}, (int[]){0, 2, 4}, MPI_INT, MPI_COMM_WORLD);
    MPI_Ialltoall(out, COUNT, MPI_INT, in, COUNT, MPI_INT, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Op_create(add, 1, &own_sum);
    allocations = 0;
    for (int round = 0; round < 20; round++) round_of_calls();
    CHECK(allocations > 0, "the first calls make their plans");
    allocations = 0;
    for (int round = 0; round < ROUNDS; round++) round_of_calls();
    CHECK(allocations < ROUNDS / 10, "%ld allocations", allocations);
    return MPI_Finalize();
}
