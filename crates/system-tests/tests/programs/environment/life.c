/*
 * MPI tells its state, its version and its surroundings, before, during and after its life.
 *
 * ranks: 2
 * variants: standard mpich openmpi
 * cflags: -pthread
 */
#include "check.h"

#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

static void expect_stage(int initialized, int finalized) {
    int flag;
    MPI_Initialized(&flag);
    EXPECT(flag, initialized);
    MPI_Finalized(&flag);
    EXPECT(flag, finalized);
}

static void versions(void) {
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int major, minor, length;
    MPI_Get_version(&major, &minor);
#ifdef OPEN_MPI
    CHECK(major == 4 && minor == 0);
#else
    CHECK(major == 5 && minor == 0);
#endif
    MPI_Get_library_version(text, &length);
    CHECK(strncmp(text, "Ferry MPI", 9) == 0 && length == (int)strlen(text));
}

static void *ask_if_main(void *flag) {
    MPI_Is_thread_main(flag);
    return NULL;
}

static void threads(void) {
    pthread_t other;
    int level, is_main;
    MPI_Query_thread(&level);
    EXPECT(level, MPI_THREAD_MULTIPLE);
    ask_if_main(&is_main);
    EXPECT(is_main, 1);
    pthread_create(&other, NULL, ask_if_main, &is_main);
    pthread_join(other, NULL);
    EXPECT(is_main, 0);
}

static void surroundings(void) {
    char name[MPI_MAX_PROCESSOR_NAME], host[256];
    double before = MPI_Wtime();
    int length;
    usleep(2000);
    CHECK(MPI_Wtime() - before >= 0.002 - MPI_Wtick() && MPI_Wtick() > 0);
    MPI_Get_processor_name(name, &length);
    gethostname(host, sizeof host);
    CHECK(strcmp(name, host) == 0 && length == (int)strlen(host));
    EXPECT(MPI_Pcontrol(2, "ignored", 1.5), MPI_SUCCESS);
}

static void memory(void) {
    MPI_Info hints;
    char *block;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "mpi_minimum_memory_alignment", "65536");
    MPI_Alloc_mem(100, hints, &block);
    EXPECT((uintptr_t)block % 65536, 0);
    memset(block, 1, 100);
    EXPECT(MPI_Free_mem(block), MPI_SUCCESS);
    MPI_Info_free(&hints);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Free_mem(block), MPI_ERR_BASE);
    EXPECT_ERROR(MPI_Alloc_mem((MPI_Aint)1 << 60, MPI_INFO_NULL, &block), MPI_ERR_NO_MEM);
    EXPECT_ERROR(MPI_Init(NULL, NULL), MPI_ERR_OTHER);
}

int main(void) {
    int provided;
    expect_stage(0, 0);
    versions();
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    EXPECT(provided, MPI_THREAD_MULTIPLE);
    expect_stage(1, 0);
    threads();
    surroundings();
    memory();
    MPI_Finalize();
    expect_stage(1, 1);
    versions();
    return 0;
}
