/*
 * Spawns two programs with arguments and hints, talks to them, merges with them, and lets the
 * merged group spawn again. A missing program is an error that the job survives.
 *
 * ranks: 1 3
 */
#include "check.h"
#include <unistd.h>

enum { LARGE = 300000 };

static void check_merged(MPI_Comm inter, int is_child, int total, MPI_Comm *merged) {
    int one = 1, sum, size, *data = malloc(LARGE * sizeof(int));
    MPI_Intercomm_merge(inter, is_child, merged);
    MPI_Comm_size(*merged, &size);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, *merged);
    EXPECT(sum, size);
    if (total) EXPECT(size, total);
    for (int i = 0; i < LARGE; i++) data[i] = i;
    MPI_Allreduce(MPI_IN_PLACE, data, LARGE, MPI_INT, MPI_SUM, *merged);
    for (int i = 0; i < LARGE; i++) EXPECT(data[i], i * size);
    free(data);
}

static void spawn_grandchild(char *program, MPI_Comm merged) {
    MPI_Comm grandchild, all;
    int size, code = -1;
    MPI_Comm_size(merged, &size);
    MPI_Comm_spawn(program, (char *[]){"grandchild", NULL}, 1, MPI_INFO_NULL, size - 1, merged, &grandchild, &code);
    EXPECT(code, MPI_SUCCESS);
    check_merged(grandchild, 0, size + 1, &all);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&grandchild);
}

static void be_parent(char *program) {
    MPI_Comm children, merged;
    MPI_Info hints;
    int codes[3] = {-1, -1, -1}, size;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Comm_spawn("./absent", MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children, codes), MPI_ERR_SPAWN);
    CHECK(children == MPI_COMM_NULL);
    if (world_rank() == 0) EXPECT(error_class(codes[1]), MPI_ERR_SPAWN);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);

    MPI_Info_create(&hints);
    MPI_Info_set(hints, "wdir", "/");
    if (world_rank() == 0)
        MPI_Comm_spawn_multiple(2, (char *[]){program, program}, (char **[]){(char *[]){"a b", NULL}, (char *[]){"", NULL}},
                                (int[]){2, 1}, (MPI_Info[]){MPI_INFO_NULL, hints}, 0, MPI_COMM_WORLD, &children, codes);
    else
        MPI_Comm_spawn_multiple(-1, NULL, NULL, NULL, NULL, 0, MPI_COMM_WORLD, &children, codes);
    MPI_Info_free(&hints);
    for (int i = 0; i < 3; i++) EXPECT(codes[i], MPI_SUCCESS);
    MPI_Comm_remote_size(children, &size);
    EXPECT(size, 3);
    for (int child = 0; child < 3; child++) {
        int said;
        MPI_Recv(&said, 1, MPI_INT, child, 0, children, MPI_STATUS_IGNORE);
        EXPECT(said, 10 * child + world_rank());
    }
    check_merged(children, 0, world_size() + 3, &merged);
    spawn_grandchild(program, merged);
    MPI_Comm_free(&merged);
    MPI_Comm_disconnect(&children);
    CHECK(children == MPI_COMM_NULL);
}

static void be_child(char **argv, MPI_Comm parent) {
    MPI_Comm merged;
    char folder[4096];
    int parents, found, *app_number;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &app_number, &found);
    EXPECT(world_size(), 3);
    EXPECT(*app_number, world_rank() / 2);
    EXPECT(strcmp(argv[1], *app_number ? "" : "a b"), 0);
    EXPECT(strcmp(getcwd(folder, sizeof folder), "/") == 0, *app_number);
    MPI_Comm_remote_size(parent, &parents);
    for (int rank = 0; rank < parents; rank++) MPI_Send(&(int){10 * world_rank() + rank}, 1, MPI_INT, rank, 0, parent);
    check_merged(parent, 1, parents + 3, &merged);
    spawn_grandchild(argv[0], merged);
    MPI_Comm_free(&merged);
}

int main(int argc, char **argv) {
    MPI_Comm parent, merged;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parent);
    EXPECT(parent == MPI_COMM_NULL, argc == 1);
    if (parent == MPI_COMM_NULL) {
        be_parent(argv[0]);
        return MPI_Finalize();
    }
    if (strcmp(argv[1], "grandchild") == 0) {
        check_merged(parent, 1, 0, &merged);
        MPI_Comm_free(&merged);
    } else {
        be_child(argv, parent);
    }
    MPI_Comm_disconnect(&parent);
    MPI_Comm_get_parent(&parent);
    CHECK(parent == MPI_COMM_NULL);
    return MPI_Finalize();
}
