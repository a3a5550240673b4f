/* What the MPI-IO tests share. Each job has a working folder of its own. */
#ifndef FILES_H
#define FILES_H

#include "check.h"

/* Calls on files return their errors by default, so each one is checked. */
#define OK(call) EXPECT_ERROR(call, MPI_SUCCESS)

static inline MPI_File scratch_file(MPI_Info hints) {
    MPI_File file;
    OK(MPI_File_open(MPI_COMM_WORLD, "scratch", MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                     hints, &file));
    return file;
}

/* Arguments are folders that the ranks take in turn: different mounts of one. The result lasts until the next call. */
static inline const char *mounted(int argc, char **argv, const char *name) {
    static char path[4096];
    snprintf(path, sizeof path, "%s/%s", argc > 1 ? argv[1 + world_rank() % (argc - 1)] : ".", name);
    return path;
}

/* Takes what stdio sees in the scratch file once every rank has written, before any writes again. */
static inline size_t snapshot(void *bytes, size_t room) {
    MPI_Barrier(MPI_COMM_WORLD);
    FILE *stream = fopen("scratch", "rb");
    CHECK(stream);
    size_t length = fread(bytes, 1, room, stream);
    fclose(stream);
    MPI_Barrier(MPI_COMM_WORLD);
    return length;
}

static inline int count_of(const MPI_Status *status, MPI_Datatype type) {
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}

/* Shows `length` items from `first` on, out of every `period`. */
static inline void view_blocks(MPI_File file, MPI_Datatype etype, int first, int length, int period, const char *datarep) {
    MPI_Datatype type;
    MPI_Type_create_subarray(1, &period, &length, &first, MPI_ORDER_C, etype, &type);
    MPI_Type_commit(&type);
    OK(MPI_File_set_view(file, 0, etype, type, datarep, MPI_INFO_NULL));
    MPI_Type_free(&type);
}

#endif
