/*
 * The launcher's option and a spawn's key choose the first error handler, which also serves before MPI_Init.
 *
 * ranks: 2
 * variants: standard mpich openmpi
 * options: -initial-errhandler MPI_ERRORS_RETURN
 */
#include "check.h"

static void expect_handler(MPI_Comm comm, MPI_Errhandler wanted) {
    MPI_Errhandler found;
    MPI_Comm_get_errhandler(comm, &found);
    CHECK(found == wanted);
    MPI_Errhandler_free(&found);
}

static void expect_initial(MPI_Errhandler wanted, const char *name) {
    char value[32];
    int found;
    expect_handler(MPI_COMM_WORLD, wanted);
    expect_handler(MPI_COMM_SELF, wanted);
    MPI_Info_get(MPI_INFO_ENV, "mpi_initial_errhandler", sizeof value - 1, value, &found);
    CHECK(found && strcmp(value, name) == 0);
}

static int spawn(char *program, char *handler, MPI_Comm *children) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_initial_errhandler", handler);
    int code = MPI_Comm_spawn(program, (char *[]){handler, NULL}, 1, info, 0, MPI_COMM_WORLD, children, MPI_ERRCODES_IGNORE);
    MPI_Info_free(&info);
    return code;
}

static int be_child(const char *name) {
    MPI_Errhandler wanted = strcmp(name, "mpi_errors_return") == 0 ? MPI_ERRORS_RETURN : MPI_ERRORS_ARE_FATAL;
    MPI_Comm parent;
    MPI_Init(NULL, NULL);
    MPI_Comm_get_parent(&parent);
    expect_initial(wanted, name);
    expect_handler(parent, wanted);
    MPI_Comm_disconnect(&parent);
    return MPI_Finalize();
}

int main(int argc, char **argv) {
    char *handlers[] = {"mpi_errors_are_fatal", "mpi_errors_return"};
    MPI_Comm comm;
    if (argc > 1) return be_child(argv[1]);
    EXPECT_ERROR(MPI_Barrier(MPI_COMM_WORLD), MPI_ERR_OTHER);
    MPI_Init(&argc, &argv);
    expect_initial(MPI_ERRORS_RETURN, "mpi_errors_return");
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    EXPECT_ERROR(MPI_Send(NULL, 0, MPI_INT, 9, 0, comm), MPI_ERR_RANK);
    MPI_Comm_free(&comm);

    for (int i = 0; i < 2; i++) {
        EXPECT(spawn(argv[0], handlers[i], &comm), MPI_SUCCESS);
        MPI_Comm_disconnect(&comm);
    }
    EXPECT_ERROR(spawn(argv[0], "shrug", &comm), MPI_ERR_SPAWN);
#ifdef MPI_ABI_VERSION
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
#endif
    MPI_Finalize();
    EXPECT_ERROR(MPI_Barrier(MPI_COMM_WORLD), MPI_ERR_OTHER);
    return 0;
}
