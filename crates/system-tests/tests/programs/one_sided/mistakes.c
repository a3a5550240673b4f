/*
 * Wrong synchronisation, arguments and ranges are errors that change nothing, and the window goes
 * on working.
 *
 * ranks: 2
 */
#include "kinds.h"

static int data[2000];

static void synchronise_wrongly(MPI_Win win) {
    int flag, peer = next_rank();
    MPI_Group group = group_of(peer);
    EXPECT_ERROR(MPI_Put(data, 1, MPI_INT, peer, 0, 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Win_unlock(peer, win), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Win_flush(peer, win), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Win_flush_all(win), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Win_test(win, &flag), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Win_lock(-7, peer, 0, win), MPI_ERR_LOCKTYPE);

    MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, win);
    EXPECT_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, win), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Get(data, 1, MPI_INT, world_rank(), 0, 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Win_start(group, 0, win), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
    EXPECT(MPI_Win_unlock(peer, win), MPI_SUCCESS);
    MPI_Group_free(&group);
}

/* The target of a dynamic window may be the one to notice, so the flush can be the one to fail. */
static int settled(int code, MPI_Win win) {
    int flushed = MPI_Win_flush_all(win);
    return code != MPI_SUCCESS ? code : flushed;
}

static void access_wrongly(Window *w) {
    int peer = next_rank(), got[3] = {-1, -1, -1};
    MPI_Aint at = w->bases[peer];
    MPI_Win win = w->win;
    MPI_Datatype gaps;
    MPI_Type_vector(2, 1, 2, MPI_INT, &gaps);
    MPI_Type_commit(&gaps);
    MPI_Win_lock_all(0, win);
    EXPECT_ERROR(MPI_Put(data, 1, MPI_INT, 2, at, 1, MPI_INT, win), MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Put(data, 2, MPI_INT, peer, at, 1, MPI_INT, win), MPI_ERR_TRUNCATE);
    EXPECT_ERROR(MPI_Accumulate(data, 1, MPI_FLOAT, peer, at, 1, MPI_FLOAT, MPI_BAND, win), MPI_ERR_OP);
    EXPECT_ERROR(MPI_Accumulate(data, 1, MPI_INT, peer, at, 1, MPI_INT, MPI_NO_OP, win), MPI_ERR_OP);
    EXPECT_ERROR(MPI_Compare_and_swap(data, data + 1, got, MPI_FLOAT, peer, at, win), MPI_ERR_TYPE);
    EXPECT_ERROR(settled(MPI_Put(data, 1, MPI_INT, peer, at + 5, 1, MPI_INT, win), win), MPI_ERR_RMA_RANGE);
    EXPECT_ERROR(settled(MPI_Put(data, 2, MPI_INT, peer, at, 1, gaps, win), win), MPI_ERR_RMA_RANGE);
    EXPECT_ERROR(settled(MPI_Put(data, 2000, MPI_INT, peer, at, 2000, MPI_INT, win), win), MPI_ERR_RMA_RANGE);
    EXPECT_ERROR(settled(MPI_Get(got, 3, MPI_INT, peer, at, 3, MPI_INT, win), win), MPI_ERR_RMA_RANGE);
    EXPECT(MPI_Put(data, 1, MPI_INT, MPI_PROC_NULL, 99, 1, MPI_INT, win), MPI_SUCCESS);
    EXPECT(MPI_Get(got, 2, MPI_INT, peer, at, 2, MPI_INT, win), MPI_SUCCESS);
    EXPECT(MPI_Win_unlock_all(win), MPI_SUCCESS);
    CHECK(got[0] == 0 && got[1] == 0 && got[2] == -1, "kind %d", w->kind);
    EXPECT_ERROR(MPI_Win_attach(win, w->memory, 4), w->kind == DYNAMIC ? MPI_ERR_RMA_ATTACH : MPI_ERR_RMA_FLAVOR);
    MPI_Type_free(&gaps);
}

static void create_wrongly(void) {
    MPI_Win win;
    void *base;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Win_create(data, -1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_SIZE);
    EXPECT_ERROR(MPI_Win_create(data, 4, 0, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_DISP);
    MPI_Aint size = world_rank() == 1 ? (MPI_Aint)1 << 60 : 8;
    EXPECT_ERROR(MPI_Win_allocate(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), MPI_ERR_NO_MEM);
    EXPECT_ERROR(MPI_Win_allocate_shared(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), MPI_ERR_NO_MEM);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    memset(data, 1, sizeof data);
    create_wrongly();
    for (int kind = 0; kind < KINDS; kind++) {
        Window w = open_window(kind, 2 * sizeof(int));
        MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
        synchronise_wrongly(w.win);
        access_wrongly(&w);
        close_window(&w);
    }
    MPI_Finalize();
    return 0;
}
