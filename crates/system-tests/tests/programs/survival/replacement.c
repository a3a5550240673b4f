/*
 * A dead rank is replaced by a spawned one, which can die in its turn.
 *
 * ranks: 3
 * variants: standard mpich tcp tiny
 * options: --with-ft ulfm
 */
#include "survival.h"

int main(int argc, char **argv) {
    int one = 1, sum;
    MPI_Comm comm = MPI_COMM_WORLD, bridge;
    (void)argc;
    begin();
    MPI_Comm_get_parent(&bridge);
    int is_new = bridge != MPI_COMM_NULL;
    if (!is_new) {
        kill_rank(0, comm);
        EXPECT_UPSET(MPI_Barrier(comm));
        EXPECT_UPSET(MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, comm, &bridge, MPI_ERRCODES_IGNORE));
        shrink_to(2, &comm);
        EXPECT(MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, comm, &bridge, MPI_ERRCODES_IGNORE), 0);
    }
    MPI_Comm_set_errhandler(bridge, MPI_ERRORS_RETURN);
    EXPECT(MPI_Intercomm_merge(bridge, is_new, &comm), MPI_SUCCESS);
    EXPECT(MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
    EXPECT(sum, 3);
    kill_rank(2, comm);
    EXPECT_UPSET(MPI_Barrier(comm));
    shrink_to(2, &comm);
    return MPI_Finalize();
}
