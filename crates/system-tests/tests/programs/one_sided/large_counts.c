/*
 * The large-count forms, with a unit and displacements that no int holds.
 *
 * ranks: 2
 * variants: standard mpich tcp
 */
#include "kinds.h"

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    const MPI_Aint far = (MPI_Aint)1 << 31;
    int peer = next_rank(), two = 2, got[3], lent = 0;
    char *memory, *theirs;
    MPI_Request requests[2];
    MPI_Win win;

    MPI_Win_allocate_c(far + sizeof(int), far, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
    MPI_Win_lock_all(0, win);
    MPI_Put_c(&two, 1, MPI_INT, peer, 1, 1, MPI_INT, win);
    MPI_Win_flush(peer, win);
    MPI_Accumulate_c(&two, 1, MPI_INT, peer, 1, 1, MPI_INT, MPI_SUM, win);
    MPI_Get_accumulate_c(&two, 1, MPI_INT, got, 1, MPI_INT, peer, 1, 1, MPI_INT, MPI_PROD, win);
    MPI_Raccumulate_c(&two, 1, MPI_INT, peer, 1, 1, MPI_INT, MPI_SUM, win, requests);
    MPI_Rget_accumulate_c(&two, 1, MPI_INT, got + 1, 1, MPI_INT, peer, 1, 1, MPI_INT, MPI_PROD, win, requests + 1);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    MPI_Wait(requests + 1, MPI_STATUS_IGNORE);
    MPI_Win_flush(peer, win);
    MPI_Get_c(got + 2, 1, MPI_INT, peer, 1, 1, MPI_INT, win);
    MPI_Win_unlock_all(win);
    CHECK(got[0] == 4 && got[1] == 10 && got[2] == 20);
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT(*(int *)(memory + far), 20);
    MPI_Win_free(&win);

    MPI_Win_create_c(&lent, sizeof lent, far, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_lock_all(0, win);
    MPI_Rput_c(&two, 1, MPI_INT, peer, 0, 1, MPI_INT, win, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    MPI_Win_flush(peer, win);
    MPI_Rget_c(got, 1, MPI_INT, peer, 0, 1, MPI_INT, win, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    EXPECT(got[0], 2);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    EXPECT(lent, 2);

    MPI_Aint size, unit;
    MPI_Win_allocate_shared_c(8, far, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
    MPI_Win_shared_query_c(win, 1, &size, &unit, &theirs);
    CHECK(size == 8 && unit == far && theirs == memory + 8 * peer);
    MPI_Win_free(&win);
    MPI_Finalize();
    return 0;
}
