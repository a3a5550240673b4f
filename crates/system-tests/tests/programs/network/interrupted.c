/*
 * Large messages arrive while a timer, such as a profiler's, interrupts system calls.
 *
 * ranks: 2
 * variants: tcp
 * options: --mca btl_tcp_sndbuf 64k
 */
#include "check.h"
#include <signal.h>
#include <sys/time.h>

enum { MESSAGES = 24, BYTES = 4 << 20, MICROSECONDS = 100 };
static char data[BYTES];

static void tick(int signal) { (void)signal; }

int main(int argc, char **argv) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, MICROSECONDS}, {0, MICROSECONDS}}, NULL);
    MPI_Init(&argc, &argv);
    for (int i = 0; i < MESSAGES; i++) {
        data[BYTES - 1] = world_rank() == 0 ? i : -1;
        if (world_rank() == 0) MPI_Send(data, BYTES, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
        else MPI_Recv(data, BYTES, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT(data[BYTES - 1], i);
    }
    return MPI_Finalize();
}
