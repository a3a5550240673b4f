/*
 * A short message may end between the elements of a scattered receive, but not inside one.
 *
 * ranks: 1
 */
#include "check.h"

static int receive_bytes(int count, MPI_Datatype type) {
    int out[3] = {1, 2, 3}, in[6];
    return MPI_Sendrecv(out, count, MPI_BYTE, 0, 0, in, 1, type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    MPI_Datatype every_other;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Type_vector(3, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    EXPECT(receive_bytes(0, every_other), MPI_SUCCESS);
    EXPECT(receive_bytes(8, every_other), MPI_SUCCESS);
    EXPECT_ERROR(receive_bytes(7, every_other), MPI_ERR_TYPE);
    return MPI_Finalize();
}
