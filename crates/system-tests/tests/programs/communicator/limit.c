/*
 * At the limit of communicators each constructor fails, and works again once one is freed.
 *
 * ranks: 2
 * variants: standard
 * options: --mca mpi_max_communicators 20
 */
#include "check.h"

int main(int argc, char **argv) {
    MPI_Comm held[18], more;
    MPI_Group all;
    int one = 1, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    for (int i = 0; i < 18; i++) EXPECT(MPI_Comm_dup(MPI_COMM_WORLD, &held[i]), MPI_SUCCESS);

    EXPECT_ERROR(MPI_Comm_dup(MPI_COMM_WORLD, &more), MPI_ERR_NO_MEM);
    EXPECT_ERROR(MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &more), MPI_ERR_NO_MEM);
    EXPECT_ERROR(MPI_Comm_create(MPI_COMM_WORLD, all, &more), MPI_ERR_NO_MEM);
    EXPECT_ERROR(MPI_Comm_create_group(MPI_COMM_WORLD, all, 0, &more), MPI_ERR_NO_MEM);
    EXPECT_ERROR(MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){2}, (int[]){0}, 0, &more), MPI_ERR_NO_MEM);

    MPI_Comm_free(&held[0]);
    if (world_rank() == 0) MPI_Comm_dup(MPI_COMM_SELF, &held[0]);
    EXPECT_ERROR(MPI_Comm_create_group(MPI_COMM_WORLD, all, 0, &more), world_rank() == 0 ? MPI_ERR_NO_MEM : MPI_SUCCESS);
    if (world_rank() == 1) MPI_Comm_free(&more);
    MPI_Group own, other;
    MPI_Comm_group(MPI_COMM_SELF, &own);
    MPI_Group_difference(all, own, &other);
    int code = MPI_Intercomm_create_from_groups(own, 0, other, 0, "limit", MPI_INFO_NULL, MPI_ERRORS_RETURN, &more);
    EXPECT_ERROR(code, world_rank() == 0 ? MPI_ERR_NO_MEM : MPI_SUCCESS);
    MPI_Comm_free(world_rank() == 0 ? &held[0] : &more);

    EXPECT(MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &more), MPI_SUCCESS);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, more);
    EXPECT(sum, 2);
    return MPI_Finalize();
}
