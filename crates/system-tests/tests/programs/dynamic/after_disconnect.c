/*
 * A window or a persistent collective still reaches the processes of another job once its communicator is gone,
 * even those that this one has never spoken to.
 *
 * ranks: 2
 * variants: standard
 */
#include "check.h"

enum { CHILDREN = 2, ALL = 4 };

static MPI_Comm spawn_and_merge(char *program, char *what, MPI_Comm *link) {
    MPI_Comm all;
    MPI_Comm_get_parent(link);
    int is_child = *link != MPI_COMM_NULL;
    if (!is_child) MPI_Comm_spawn(program, (char *[]){what, NULL}, CHILDREN, MPI_INFO_NULL, 0, MPI_COMM_WORLD, link, MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(*link, is_child, &all);
    return all;
}

static void window(char *program) {
    MPI_Comm link, all = spawn_and_merge(program, "window", &link);
    MPI_Win win;
    int me, *got;
    MPI_Comm_rank(all, &me);
    MPI_Win_allocate(ALL * sizeof me, sizeof me, MPI_INFO_NULL, all, &got, &win);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&link);
    MPI_Win_fence(0, win);
    for (int rank = 0; rank < ALL; rank++) MPI_Put(&me, 1, MPI_INT, rank, me, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    for (int rank = 0; rank < ALL; rank++) EXPECT(got[rank], rank);
    MPI_Win_free(&win);
}

static void collective(char *program) {
    MPI_Comm link, all = spawn_and_merge(program, "collective", &link);
    MPI_Request request;
    int me;
    MPI_Comm_rank(all, &me);
    int sent[ALL] = {me, me, me, me}, got[ALL];
    MPI_Alltoall_init(sent, 1, MPI_INT, got, 1, MPI_INT, all, MPI_INFO_NULL, &request);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&link);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int rank = 0; rank < ALL; rank++) EXPECT(got[rank], rank);
    MPI_Request_free(&request);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    if (argc == 1 || !strcmp(argv[1], "window")) window(argv[0]);
    if (argc == 1 || !strcmp(argv[1], "collective")) collective(argv[0]);
    return MPI_Finalize();
}
