/*
 * The MPI-1 datatype calls and bound markers that old binaries still use.
 *
 * ranks: 1
 * variants: mpich openmpi
 * cflags: -DOMPI_OMIT_MPI1_COMPAT_DECLS=0 -Wno-deprecated-declarations
 */
#include "check.h"

/* Open MPI's header has dropped the markers, but its library still exports them. */
#ifndef MPI_LB
extern struct ompi_predefined_datatype_t ompi_mpi_lb, ompi_mpi_ub;
#define MPI_LB ((MPI_Datatype)&ompi_mpi_lb)
#define MPI_UB ((MPI_Datatype)&ompi_mpi_ub)
#endif

static void expect_bounds(MPI_Datatype type, MPI_Aint lb, MPI_Aint ub) {
    MPI_Aint got;
    MPI_Type_lb(type, &got);
    EXPECT(got, lb);
    MPI_Type_ub(type, &got);
    EXPECT(got, ub);
    MPI_Type_extent(type, &got);
    EXPECT(got, ub - lb);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Aint address;
    MPI_Address(&argc, &address);
    EXPECT(address, (MPI_Aint)&argc);

    MPI_Datatype marked, outer;
    MPI_Type_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){-3, 0, 6}, (MPI_Datatype[]){MPI_LB, MPI_INT, MPI_UB}, &marked);
    expect_bounds(marked, -3, 6);
    MPI_Type_hvector(2, 1, 14, marked, &outer);
    expect_bounds(outer, -3, 20);
    MPI_Type_free(&outer);
    MPI_Type_hindexed(2, (int[]){1, 2}, (MPI_Aint[]){-4, 7}, marked, &outer);
    expect_bounds(outer, -7, 22);
    MPI_Type_free(&outer);
    MPI_Type_free(&marked);
    return MPI_Finalize();
}
