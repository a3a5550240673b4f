/*
 * A writer gets the lock although readers overlap for as long as it has not, and a reader gets it
 * although writers follow each other for as long as it has not. Starving is a hang.
 *
 * ranks: 4
 */
#include "kinds.h"
#include <unistd.h>

/* Longer than readers hold back at first. */
enum { STAY_US = 15000 };

/* All ranks but `latecomer` keep the lock on rank 0 busy until it has set a flag under the other kind of lock. */
static void break_in(int kind, int latecomer, int busy_lock, int late_lock) {
    Window w = open_window(kind, sizeof(int));
    int flag = 0, one = 1;
    if (world_rank() == latecomer) {
        usleep(2 * STAY_US);
        MPI_Win_lock(late_lock, 0, 0, w.win);
        MPI_Put(&one, 1, MPI_INT, 0, w.bases[0], 1, MPI_INT, w.win);
        MPI_Win_unlock(0, w.win);
    } else {
        for (usleep(world_rank() * STAY_US / world_size()); !flag;) {
            int again = -1;
            MPI_Win_lock(busy_lock, 0, 0, w.win);
            MPI_Get(&flag, 1, MPI_INT, 0, w.bases[0], 1, MPI_INT, w.win);
            MPI_Win_flush(0, w.win);
            usleep(STAY_US);
            MPI_Get(&again, 1, MPI_INT, 0, w.bases[0], 1, MPI_INT, w.win);
            MPI_Win_unlock(0, w.win);
            EXPECT(again, flag);
        }
    }
    close_window(&w);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    for (int latecomer = 0; latecomer < 2; latecomer++) {
        break_in(latecomer ? CREATED : ALLOCATED, latecomer, MPI_LOCK_SHARED, MPI_LOCK_EXCLUSIVE);
        break_in(latecomer ? ALLOCATED : CREATED, latecomer, MPI_LOCK_EXCLUSIVE, MPI_LOCK_SHARED);
    }
    return MPI_Finalize();
}
