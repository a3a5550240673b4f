/* Every kind of window behind one interface, so that a test covers each path to a target. */
#ifndef KINDS_H
#define KINDS_H

#include "check.h"

enum { CREATED, ON_ALLOC_MEM, ALLOCATED, SHARED, DYNAMIC, KINDS };

typedef struct {
    int kind;
    MPI_Win win;
    void *memory;
    MPI_Aint bases[64];
} Window;

static inline int spans_hosts(void) {
    MPI_Comm host;
    int size;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &size);
    MPI_Comm_free(&host);
    return size < world_size();
}

/* A window of zeros, whose displacements are in bytes. Across hosts an allocated one stands in for a shared one. */
static inline Window open_window(int kind, MPI_Aint bytes) {
    if (kind == SHARED && spans_hosts()) kind = ALLOCATED;
    Window w = {.kind = kind};
    MPI_Aint base = 0;
    if (kind == CREATED || kind == DYNAMIC) w.memory = malloc(bytes);
    if (kind == ON_ALLOC_MEM) MPI_Alloc_mem(bytes, MPI_INFO_NULL, &w.memory);
    if (kind == ALLOCATED) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &w.memory, &w.win);
    } else if (kind == SHARED) {
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &w.memory, &w.win);
    } else if (kind == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &w.win);
        MPI_Win_attach(w.win, w.memory, bytes);
        MPI_Get_address(w.memory, &base);
    } else {
        MPI_Win_create(w.memory, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &w.win);
    }
    memset(w.memory, 0, bytes);
    MPI_Allgather(&base, 1, MPI_AINT, w.bases, 1, MPI_AINT, MPI_COMM_WORLD);
    return w;
}

static inline void close_window(Window *w) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (w->kind == DYNAMIC) {
        EXPECT(MPI_Win_detach(w->win, w->memory), MPI_SUCCESS);
        MPI_Win_set_errhandler(w->win, MPI_ERRORS_RETURN);
        CHECK(MPI_Win_detach(w->win, w->memory) != MPI_SUCCESS);
    }
    MPI_Win_free(&w->win);
    CHECK(w->win == MPI_WIN_NULL);
    if (w->kind == CREATED || w->kind == DYNAMIC) free(w->memory);
    if (w->kind == ON_ALLOC_MEM) EXPECT(MPI_Free_mem(w->memory), MPI_SUCCESS);
}

static inline int next_rank(void) { return (world_rank() + 1) % world_size(); }
static inline int previous_rank(void) { return (world_rank() + world_size() - 1) % world_size(); }

static inline MPI_Group group_of(int rank) {
    MPI_Group world, one;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &rank, &one);
    MPI_Group_free(&world);
    return one;
}

#endif
