/*
 * MPI leaves the program's signals, children, descriptors and buffering as they were, also once it
 * has started a thread, opened a file and spawned.
 *
 * ranks: 1 2
 */
#define _GNU_SOURCE
#include "check.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio_ext.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FILES = 256 };

static int is_inherited(int fd) { return fcntl(fd, F_GETFD) == 0; }

int main(int argc, char **argv) {
    int pipe_ends[2], was_inherited[FILES], memory = 0;
    EXPECT(pipe(pipe_ends), 0);
    for (int fd = 0; fd < FILES; fd++) was_inherited[fd] = is_inherited(fd);
    const int signals[] = {SIGPIPE, SIGCHLD, SIGINT, SIGTERM, SIGALRM, SIGUSR1};
    for (int i = 0; i < 6; i++) signal(signals[i], SIG_DFL);
    setvbuf(stdout, NULL, _IONBF, 0);

    MPI_Init(&argc, &argv);
    MPI_Comm others;
    MPI_Comm_get_parent(&others);
    if (others != MPI_COMM_NULL) {
        MPI_Comm_disconnect(&others);
        return MPI_Finalize();
    }
    MPI_Win window;
    MPI_File file;
    MPI_Win_create(&memory, sizeof memory, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_File_open(MPI_COMM_WORLD, "file", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others, MPI_ERRCODES_IGNORE);

    for (int fd = 0; fd < FILES; fd++) CHECK(was_inherited[fd] || !is_inherited(fd), "descriptor %d", fd);
    CHECK(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD, "the program has started no child");
    char byte;
    close(pipe_ends[1]);
    fcntl(pipe_ends[0], F_SETFL, O_NONBLOCK);
    EXPECT(read(pipe_ends[0], &byte, 1), 0, "nobody else may hold the pipe");
    printf(" ");
    EXPECT(__fpending(stdout), 0);

    sigset_t set;
    sigprocmask(SIG_BLOCK, NULL, &set);
    for (int i = 0; i < 6; i++) {
        CHECK(signal(signals[i], SIG_DFL) == SIG_DFL && !sigismember(&set, signals[i]), "signal %d", signals[i]);
    }
    /* Any other thread that took this signal would end the process. */
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_BLOCK, &set, NULL);
    kill(getpid(), SIGUSR1);
    usleep(10000);
    EXPECT(sigwaitinfo(&set, NULL), SIGUSR1);

    MPI_Comm_disconnect(&others);
    MPI_File_close(&file);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
