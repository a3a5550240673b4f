/*
 * Open MPI's own kinds of MPI_Comm_split_type work on its face.
 *
 * ranks: 3
 * variants: openmpi
 */
#include "check.h"

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int kinds[] = {OMPI_COMM_TYPE_BOARD, OMPI_COMM_TYPE_HOST, OMPI_COMM_TYPE_CLUSTER}, size;
    for (int i = 0; i < 3; i++) {
        MPI_Comm part;
        MPI_Comm_split_type(MPI_COMM_WORLD, kinds[i], 0, MPI_INFO_NULL, &part);
        MPI_Comm_size(part, &size);
        EXPECT(size, 3, "kind %d", kinds[i]);
        MPI_Comm_free(&part);
    }
    return MPI_Finalize();
}
