/*
 * The program's operator can ask about a datatype that was freed before the reduction ended.
 *
 * ranks: 2 3
 * variants: standard
 */
#include "check.h"

static void add(void *in, void *inout, int *count, MPI_Datatype *type) {
    int size;
    MPI_Type_size(*type, &size);
    EXPECT(size, 2 * sizeof(int));
    for (int i = 0; i < 2 * *count; i++) ((int *)inout)[i] += ((int *)in)[i];
}

int main(int argc, char **argv) {
    int mine[] = {1, 2}, sum[2];
    MPI_Datatype pair, other;
    MPI_Op op;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Op_create(add, 1, &op);
    MPI_Allreduce_init(mine, sum, 1, pair, op, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    MPI_Type_free(&pair);
    MPI_Op_free(&op);
    /* Enough other types take the freed one's place for its handle to come round again. */
    for (int round = 0; round < 40; round++) {
        MPI_Type_contiguous(3, MPI_INT, &other);
        sum[1] = 0;
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT(sum[1], 2 * world_size());
        MPI_Type_free(&other);
    }
    MPI_Request_free(&request);
    return MPI_Finalize();
}
