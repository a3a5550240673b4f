/*
 * No rank gets a new communicator before all have asked for it. The standard does not promise that, but Open MPI and
 * MPICH behave so, and DOLFINx separates rounds that share a tag with nothing else.
 *
 * ranks: 3
 */
#include "order.h"

static MPI_Comm made;

static void drop(void) {
    if (made != MPI_COMM_NULL) MPI_Comm_free(&made);
}

static void duplicate_and_wait(MPI_Comm comm) {
    MPI_Request request;
    MPI_Comm_idup(comm, &made, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    MPI_Comm world = MPI_COMM_WORLD, side, both, line;
    MPI_Info none = MPI_INFO_NULL;
    MPI_Group all, first, ours;
    MPI_Init(&argc, &argv);
    int rank = world_rank(), size = world_size(), zeros[3] = {0}, one = 1;
    MPI_Comm_group(world, &all);
    MPI_Group_incl(all, 1, zeros, &first);
    MPI_Comm_split(world, rank > 0, 0, &side);
    MPI_Comm_group(side, &ours);
    MPI_Intercomm_create(side, 0, world, rank == 0, 5, &both);
    MPI_Cart_create(world, 1, &size, zeros, 0, &line);

    SYNCHRONISES(MPI_Comm_dup(world, &made), drop());
    SYNCHRONISES(MPI_Comm_dup_with_info(world, none, &made), drop());
    SYNCHRONISES(duplicate_and_wait(world), drop());
    SYNCHRONISES(MPI_Comm_create(world, all, &made), drop());
    SYNCHRONISES(MPI_Comm_create(world, first, &made), drop());
    SYNCHRONISES(MPI_Comm_create_group(world, all, 1, &made), drop());
    SYNCHRONISES(MPI_Comm_split(world, MPI_UNDEFINED, 0, &made), drop());
    SYNCHRONISES(MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, none, &made), drop());

    SYNCHRONISES(MPI_Cart_create(world, 1, &one, zeros, 0, &made), drop());
    SYNCHRONISES(MPI_Cart_sub(line, &one, &made), drop());
    SYNCHRONISES(MPI_Graph_create(world, size, zeros, zeros, 0, &made), drop());
    SYNCHRONISES(MPI_Dist_graph_create(world, 1, &rank, &one, &rank, &one, none, 0, &made), drop());
    SYNCHRONISES(MPI_Dist_graph_create_adjacent(world, 1, &rank, &one, 1, &rank, &one, none, 0, &made), drop());

    SYNCHRONISES(MPI_Intercomm_create(side, 0, world, rank == 0, 5, &made), drop());
    SYNCHRONISES(MPI_Intercomm_merge(both, 0, &made), drop());
    SYNCHRONISES(MPI_Comm_dup(both, &made), drop());
    SYNCHRONISES(duplicate_and_wait(both), drop());
    SYNCHRONISES(MPI_Comm_create(both, ours, &made), drop());
    SYNCHRONISES(MPI_Comm_split(both, 0, 0, &made), drop());
#if MPI_VERSION >= 4
    MPI_Group theirs;
    MPI_Errhandler fatal = MPI_ERRORS_ARE_FATAL;
    MPI_Comm_remote_group(both, &theirs);
    SYNCHRONISES(MPI_Comm_create_from_group(all, "all", none, fatal, &made), drop());
    SYNCHRONISES(MPI_Intercomm_create_from_groups(ours, 0, theirs, 0, "both", none, fatal, &made), drop());
#endif
    return MPI_Finalize();
}
