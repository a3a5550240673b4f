/*
 * The key `soft` lowers the number of children, and every parent learns which ones are missing.
 *
 * ranks: 2
 * variants: standard mpich openmpi
 */
#include "check.h"

static MPI_Info soft(const char *counts) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "soft", counts);
    return info;
}

static void be_parent(char *program) {
    MPI_Comm children;
    int codes[9], size;
    const int runs[8] = {1, 1, 0, 0, 0, 1, 0, 0};
    memset(codes, -1, sizeof codes);
    MPI_Comm_spawn_multiple(3, (char *[]){program, program, program}, MPI_ARGVS_NULL, (int[]){3, 2, 3},
                            (MPI_Info[]){soft("2:10:2"), soft("0,5"), soft("1,4")}, 1, MPI_COMM_WORLD, &children, codes);
    MPI_Comm_remote_size(children, &size);
    EXPECT(size, 3);
    for (int i = 0; i < 8; i++) EXPECT_ERROR(codes[i], runs[i] ? MPI_SUCCESS : MPI_ERR_SPAWN, "process %d", i);
    EXPECT(codes[8], -1);
    MPI_Comm_disconnect(&children);

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Comm_spawn(program, MPI_ARGV_NULL, 2, soft("4:8"), 0, MPI_COMM_WORLD, &children, codes), MPI_ERR_SPAWN);
    EXPECT_ERROR(MPI_Comm_spawn(program, MPI_ARGV_NULL, 2, soft("few"), 0, MPI_COMM_WORLD, &children, codes), MPI_ERR_INFO_VALUE);
}

int main(int argc, char **argv) {
    MPI_Comm parent;
    int found, *app_number;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parent);
    if (parent == MPI_COMM_NULL) {
        be_parent(argv[0]);
    } else {
        MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &app_number, &found);
        EXPECT(world_size(), 3);
        EXPECT(*app_number, world_rank() < 2 ? 0 : 2);
        MPI_Comm_disconnect(&parent);
    }
    return MPI_Finalize();
}
