/* Shows whether a call waits for a late rank. Ranks tell each other where they are with files, so that MPI plays no part. */
#include "check.h"
#include <unistd.h>

static int round_number;

static inline const char *mark_of(int rank) {
    static char name[32];
    snprintf(name, sizeof name, "mark.%d.%d", round_number, rank);
    return name;
}

static inline void leave_mark(void) { fclose(fopen(mark_of(world_rank()), "w")); }

static inline void come_late(int late) {
    round_number++;
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() == late) usleep(10000), leave_mark();
}

/* No rank leaves `call` before the first has entered it, nor before the last has. */
#define SYNCHRONISES(call, afterwards) for (int end = 0; end < 2; end++) { \
    int late = end * (world_size() - 1); \
    come_late(late); \
    call; \
    CHECK(access(mark_of(late), F_OK) == 0, "%s did not wait for rank %d", #call, late); \
    afterwards; \
}

/* Rank `late` enters `call` only after rank `early` has left it, so a call that waits hangs. */
#define DOES_NOT_WAIT(early, late, call) do { \
    round_number++; \
    for (int found; world_rank() == (late) && access(mark_of(early), F_OK) != 0; usleep(500)) \
        MPI_Iprobe(MPI_ANY_SOURCE, 99, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE); \
    call; \
    leave_mark(); \
} while (0)
