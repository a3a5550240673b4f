/*
 * Two halves of a job meet by a published port and by a socket, and every misuse is an error.
 *
 * ranks: 2 5
 * variants: standard mpich openmpi tcp
 */
#include "check.h"
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static void check_link(MPI_Comm *link, int expected) {
    int one = 1, theirs;
    MPI_Allreduce(&one, &theirs, 1, MPI_INT, MPI_SUM, *link);
    EXPECT(theirs, expected);
    EXPECT(MPI_Comm_disconnect(link), MPI_SUCCESS);
}

static void meet_at_port(MPI_Comm half, int is_server) {
    char port[MPI_MAX_PORT_NAME] = "", found[MPI_MAX_PORT_NAME];
    MPI_Comm link;
    MPI_Info hurry;
    if (world_rank() == 0) {
        EXPECT(MPI_Open_port(MPI_INFO_NULL, port), MPI_SUCCESS);
        CHECK(strlen(port) < 256);
        EXPECT(MPI_Publish_name("a service", MPI_INFO_NULL, port), MPI_SUCCESS);
        EXPECT_ERROR(MPI_Publish_name("a service", MPI_INFO_NULL, "another"), MPI_ERR_SERVICE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT(MPI_Lookup_name("a service", MPI_INFO_NULL, found), MPI_SUCCESS);

    MPI_Info_create(&hurry);
    MPI_Info_set(hurry, "timeout", "0.05");
    if (!is_server) EXPECT_ERROR(MPI_Comm_connect(found, hurry, 0, half, &link), MPI_ERR_PORT);
    MPI_Info_free(&hurry);
    MPI_Barrier(MPI_COMM_WORLD);

    for (int round = 0; round < 3; round++) {
        if (is_server) EXPECT(MPI_Comm_accept(port, MPI_INFO_NULL, 0, half, &link), MPI_SUCCESS);
        else EXPECT(MPI_Comm_connect(world_rank() == 1 ? found : NULL, MPI_INFO_NULL, 0, half, &link), MPI_SUCCESS);
        check_link(&link, (world_size() + !is_server) / 2);
    }
    if (world_rank() == 0) {
        EXPECT(MPI_Unpublish_name("a service", MPI_INFO_NULL, port), MPI_SUCCESS);
        EXPECT_ERROR(MPI_Unpublish_name("a service", MPI_INFO_NULL, port), MPI_ERR_SERVICE);
        EXPECT_ERROR(MPI_Lookup_name("a service", MPI_INFO_NULL, found), MPI_ERR_NAME);
        EXPECT(MPI_Close_port(port), MPI_SUCCESS);
        EXPECT_ERROR(MPI_Close_port(port), MPI_ERR_PORT);
    }
    EXPECT_ERROR(MPI_Comm_accept(port, MPI_INFO_NULL, 0, half, &link), MPI_ERR_PORT);
    EXPECT_ERROR(MPI_Comm_connect("host:27", MPI_INFO_NULL, 0, half, &link), MPI_ERR_PORT);
    CHECK(link == MPI_COMM_NULL);
}

static void meet_by_socket(void) {
    struct sockaddr_un address = {AF_UNIX, "socket"};
    int end = socket(AF_UNIX, SOCK_STREAM, 0);
    char letter = 0;
    MPI_Comm link;
    if (world_rank() == 0) CHECK(bind(end, (struct sockaddr *)&address, sizeof address) == 0 && listen(end, 1) == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() > 1) return;
    if (world_rank() == 0) end = accept(end, NULL, NULL);
    else EXPECT(connect(end, (struct sockaddr *)&address, sizeof address), 0);
    EXPECT(MPI_Comm_join(end, &link), MPI_SUCCESS);
    check_link(&link, 1);
    CHECK(write(end, "x", 1) == 1 && read(end, &letter, 1) == 1 && letter == 'x', "the socket is left clean");
    if (world_rank() == 0) unlink(address.sun_path);
}

int main(int argc, char **argv) {
    MPI_Comm half;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_split(MPI_COMM_WORLD, world_rank() % 2, 0, &half);
    meet_at_port(half, world_rank() % 2 == 0);
    meet_by_socket();
    MPI_Comm_free(&half);
    return MPI_Finalize();
}
