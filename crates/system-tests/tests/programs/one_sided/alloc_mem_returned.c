/*
 * Memory that MPI_Free_mem or MPI_Win_free has taken back no longer counts against the process, even
 * if it came in small blocks below one that stays. A block that is freed and allocated again keeps
 * its pages.
 *
 * ranks: 2
 */
#include "check.h"
#include <sys/resource.h>
#include <unistd.h>

enum { BLOCKS = 1024, BYTES = 128 << 10, MOST_KEPT_MIB = 32, TURNS = 200 };

static long resident_mib(void) {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    EXPECT(fscanf(file, "%*d %ld", &pages), 1);
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE) >> 20;
}

static long page_faults(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

static void *use(int bytes) {
    void *block;
    MPI_Alloc_mem(bytes, MPI_INFO_NULL, &block);
    return memset(block, 1, bytes);
}

int main(int argc, char **argv) {
    static void *blocks[BLOCKS], *staying[2];
    static MPI_Win windows[BLOCKS / 2];
    MPI_Init(&argc, &argv);
    long before = resident_mib();
    for (int bytes = BYTES; bytes >= BYTES / 2; bytes /= 2) {
        for (int i = 0; i < BLOCKS; i++) blocks[i] = use(bytes);
        staying[bytes == BYTES] = use(bytes);
        for (int i = 0; i < BLOCKS; i++) MPI_Free_mem(blocks[i]);
        CHECK(resident_mib() - before < MOST_KEPT_MIB, "%ld MiB in blocks of %d", resident_mib() - before, bytes);
    }

    for (int i = 0; i < BLOCKS / 2; i++) {
        MPI_Win_allocate_shared(BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &blocks[i], &windows[i]);
        for (int at = 0; at < BYTES; at += 61) EXPECT(((char *)blocks[i])[at], 0, "new windows hold zeros");
        memset(blocks[i], 1, BYTES);
    }
    for (int i = 0; i < BLOCKS / 2; i++) MPI_Win_free(&windows[i]);
    CHECK(resident_mib() - before < MOST_KEPT_MIB, "%ld MiB of windows", resident_mib() - before);

    long faults = 0;
    for (int turn = -TURNS; turn < TURNS; turn++) {
        if (turn == 0) faults = page_faults();
        MPI_Free_mem(use(1 << 20));
    }
    CHECK(page_faults() - faults < 10 * TURNS, "%ld faults", page_faults() - faults);
    for (int i = 0; i < 2; i++) MPI_Free_mem(staying[i]);
    return MPI_Finalize();
}
