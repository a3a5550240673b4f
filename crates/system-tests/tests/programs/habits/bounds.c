/*
 * Where Open MPI or MPICH gives a datatype other bounds than the standard does, so does its face.
 *
 * ranks: 2
 * variants: standard mpich openmpi tcp
 */
#include "check.h"

#if defined MPICH_VERSION
#define BY_FACE(standard, open_mpi, mpich) mpich
#elif defined OPEN_MPI
#define BY_FACE(standard, open_mpi, mpich) open_mpi
#else
#define BY_FACE(standard, open_mpi, mpich) standard
#endif

static MPI_Aint extent_of(MPI_Datatype type) {
    MPI_Aint lb, extent;
    MPI_Type_get_extent(type, &lb, &extent);
    return extent;
}

static MPI_Datatype pair(MPI_Datatype first, MPI_Aint place, MPI_Datatype second) {
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, place}, (MPI_Datatype[]){first, second}, &type);
    return type;
}

/* The target of a put builds the type again. */
static void put_two(MPI_Datatype type) {
    char out[16] = "abcdefghijklmnop", memory[32] = {0};
    MPI_Win win;
    MPI_Type_commit(&type);
    MPI_Win_create(memory, sizeof memory, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Put(out, 4, MPI_INT, world_size() - 1 - world_rank(), 0, 2, type, win);
    MPI_Win_fence(0, win);
    EXPECT(memory[extent_of(type)], 'i');
    MPI_Win_free(&win);
}

int main(int argc, char **argv) {
    MPI_Datatype uneven, resized, empty;
    MPI_Init(&argc, &argv);
    MPI_Type_create_hvector(2, 1, 5, MPI_INT, &uneven);
    MPI_Type_create_resized(MPI_INT, 0, 6, &resized);
    MPI_Type_contiguous(0, MPI_INT, &empty);
    EXPECT(extent_of(uneven), BY_FACE(12, 12, 9));
    EXPECT(extent_of(pair(MPI_INT, 5, MPI_INT)), BY_FACE(12, 12, 9));
    EXPECT(extent_of(pair(MPI_INT, 4, MPI_CHAR)), 8);
    EXPECT(extent_of(pair(resized, 8, MPI_CHAR)), BY_FACE(6, 6, 12));
    EXPECT(extent_of(pair(MPI_INT, 16, empty)), BY_FACE(4, 16, 16));
    put_two(uneven);
    return MPI_Finalize();
}
