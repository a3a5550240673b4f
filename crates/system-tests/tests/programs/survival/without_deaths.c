/*
 * Revoking, agreeing and shrinking work in an ordinary job, on intercommunicators too.
 *
 * ranks: 2 5
 * variants: standard tcp tiny
 */
#include "survival.h"

/* A send ends though its receiver has claimed the message and then gives up. The data is still there for it. */
static void claimed(int length) {
    static char large[1 << 20];
    memset(large, world_rank() + 1, length);
    MPI_Comm comm;
    MPI_Message message;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() == 0) {
        int class = error_class(MPI_Ssend(large, length, MPI_CHAR, 1, 0, comm));
        CHECK(class == MPI_SUCCESS || class == MPIX_ERR_REVOKED);
    } else if (world_rank() == 1) {
        MPI_Mprobe(0, 0, comm, &message, MPI_STATUS_IGNORE);
        MPIX_Comm_revoke(comm);
        EXPECT_ERROR(MPI_Send(large, 0, MPI_CHAR, MPI_PROC_NULL, 0, comm), MPIX_ERR_REVOKED);
        EXPECT_ERROR(MPI_Recv(large, 0, MPI_CHAR, MPI_PROC_NULL, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    }
    shrink_to(world_size(), &comm);
    if (world_rank() == 1 && MPI_Mrecv(large, length, MPI_CHAR, &message, MPI_STATUS_IGNORE) == MPI_SUCCESS)
        CHECK(large[0] == 1 && large[length - 1] == 1, "%d bytes", length);
}

/* Nobody accepts. */
static void connecting(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm comm, bridge;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (world_rank() == 1) MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 1, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() == 1) usleep(50000), MPIX_Comm_revoke(comm);
    EXPECT_ERROR(MPI_Comm_connect(port, MPI_INFO_NULL, 0, comm, &bridge), MPIX_ERR_REVOKED);
    shrink_to(world_size(), &comm);
    if (world_rank() == 1) MPI_Close_port(port);
}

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
    claimed(8), claimed(1 << 20);
    connecting();
    return MPI_Finalize();
}
