/*
 * Revoking, agreeing and shrinking work in an ordinary job, on intercommunicators too.
 *
 * ranks: 2 5
 * variants: standard tcp tiny
 */
#include "survival.h"

int main(void) {
    int *is_on, flag, remote;
    MPI_Comm half, bridge;
    begin();
    int side = world_rank() % 2;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, &is_on, &flag);
    CHECK(flag && !*is_on);
    MPI_Comm_split(MPI_COMM_WORLD, side, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - side, 0, &bridge);
    flag = 1 << side;
    EXPECT(MPIX_Comm_agree(bridge, &flag), MPI_SUCCESS);
    EXPECT(flag, 2 >> side);
    if (world_rank() == 0) MPIX_Comm_revoke(bridge);
    EXPECT_ERROR(MPI_Barrier(bridge), MPIX_ERR_REVOKED);
    shrink_to(size_of(half), &bridge);
    MPI_Comm_remote_size(bridge, &remote);
    EXPECT(remote, world_size() - size_of(half));
    EXPECT(MPI_Barrier(bridge), MPI_SUCCESS);
    return MPI_Finalize();
}
