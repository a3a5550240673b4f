/*
 * A rank's forked child may exit, crash or stay behind, and is not taken for the rank.
 *
 * ranks: 2
 * variants: standard tcp
 */
#include "check.h"
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    for (int fate = 0; fate < 3; fate++) {
        int status, one = 1, sum;
        pid_t rank = getpid(), child = fork();
        if (child == 0 && fate == 0) exit(3);
        if (child == 0 && fate == 1) raise(SIGKILL);
        if (child == 0) {
            close(1), close(2);
            while (getppid() == rank) usleep(10000);
            _exit(0);
        }
        if (fate < 2) CHECK(waitpid(child, &status, 0) == child && status == (fate ? SIGKILL : 3 << 8));
        MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        EXPECT(sum, world_size());
    }
    return MPI_Finalize();
}
