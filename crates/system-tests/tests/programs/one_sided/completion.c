/*
 * Each synchronising call completes the reads before it. Over TCP their answers come late, so one that did not would show.
 *
 * ranks: 2
 * variants: standard
 * options: --mca btl self,tcp --mca btl_tcp_if_include lo
 */
#include "kinds.h"

enum { ROUNDS = 10 };

#define READ_THEN(before, after) \
    for (int round = 0; round < ROUNDS; round++) { \
        int got = -1; \
        before; \
        MPI_Get(&got, 1, MPI_INT, peer, 0, 1, MPI_INT, win); \
        after; \
        EXPECT(got, 10 + peer, #after); \
    }

static void test_until_done(MPI_Win win) {
    for (int done = 0; !done;) MPI_Win_test(win, &done);
}

int main(int argc, char **argv) {
    MPI_Win win;
    MPI_Init(&argc, &argv);
    int mine = 10 + world_rank(), peer = next_rank();
    MPI_Group other = group_of(peer);
    MPI_Win_create(&mine, sizeof mine, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);

    MPI_Win_lock_all(0, win);
    READ_THEN(, MPI_Win_flush(peer, win));
    READ_THEN(, MPI_Win_flush_all(win));
    READ_THEN(, MPI_Win_flush_local(peer, win));
    READ_THEN(, MPI_Win_flush_local_all(win));
    EXPECT(MPI_Win_sync(win), MPI_SUCCESS);
    MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);

    READ_THEN((MPI_Win_post(other, 0, win), MPI_Win_start(other, 0, win)), (MPI_Win_complete(win), MPI_Win_wait(win)));
    READ_THEN((MPI_Win_post(other, 0, win), MPI_Win_start(other, 0, win)), (MPI_Win_complete(win), test_until_done(win)));
    READ_THEN(MPI_Win_fence(0, win), MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    MPI_Win_free(&win);
    return MPI_Finalize();
}
