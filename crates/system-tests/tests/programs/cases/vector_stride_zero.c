/*
 * A vector of stride 0 inside a struct reads the same int three times, even though the struct's
 * size equals its extent and so looks contiguous. Checked by a send to self and by packing.
 *
 * ranks: 1
 * variants: standard mpich openmpi tcp tiny small_shm
 */
#include "check.h"

static int rank;

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    MPI_Datatype parts[2], type;
    MPI_Type_vector(3, 1, 0, MPI_INT, &parts[0]);
    MPI_Type_indexed(1, (int[]){1}, (int[]){0}, MPI_INT, &parts[1]);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 3 * sizeof(int)}, parts, &type);
    MPI_Type_commit(&type);

    int bytes;
    MPI_Aint lower, extent;
    MPI_Type_size(type, &bytes);
    MPI_Type_get_extent(type, &lower, &extent);
    EXPECT(bytes, 4 * sizeof(int), "size");
    EXPECT(lower, 0, "lower bound");
    EXPECT(extent, 4 * sizeof(int), "extent");

    int source[] = {10, 11, 12, 13}, want[] = {10, 10, 10, 13}, received[4] = {0}, unpacked[4] = {0};
    MPI_Sendrecv(source, 1, type, 0, 0, received, 4, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    for (int i = 0; i < 4; i++) EXPECT(received[i], want[i], "received int %d", i);

    char packed[256];
    int written = 0, consumed = 0;
    MPI_Pack(source, 1, type, packed, sizeof packed, &written, MPI_COMM_SELF);
    MPI_Unpack(packed, written, &consumed, unpacked, 4, MPI_INT, MPI_COMM_SELF);
    for (int i = 0; i < 4; i++) EXPECT(unpacked[i], want[i], "unpacked int %d", i);

    MPI_Type_free(&type);
    MPI_Type_free(&parts[0]);
    MPI_Type_free(&parts[1]);
    MPI_Finalize();
    return 0;
}
