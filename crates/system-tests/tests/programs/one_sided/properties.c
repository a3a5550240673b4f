/*
 * What a window tells of itself: attributes, name, hints, group, handler and shared segments.
 *
 * ranks: 1 3
 */
#include "kinds.h"
#include <stdint.h>

static int deleted, handled;

static int on_delete(MPI_Win win, int key, void *value, void *state) {
    deleted += *(int *)value;
    return MPI_SUCCESS;
}

static void on_error(MPI_Win *win, int *code, ...) { handled = error_class(*code); }

static void *attribute(MPI_Win win, int key) {
    void *value = NULL;
    int found = 0;
    MPI_Win_get_attr(win, key, &value, &found);
    CHECK(found);
    return value;
}

static void expect_hint(MPI_Win win, const char *key, const char *want) {
    char value[64] = "";
    int found;
    MPI_Info info;
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, key, sizeof value - 1, value, &found);
    CHECK(strcmp(value, want) == 0, "%s is '%s'", key, value);
    MPI_Info_free(&info);
}

static void describe(int kind) {
    const int flavors[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE,
                           MPI_WIN_FLAVOR_SHARED, MPI_WIN_FLAVOR_DYNAMIC};
    Window w = open_window(kind, 40);
    CHECK(attribute(w.win, MPI_WIN_BASE) == (kind == DYNAMIC ? MPI_BOTTOM : w.memory));
    EXPECT(*(MPI_Aint *)attribute(w.win, MPI_WIN_SIZE), kind == DYNAMIC ? 0 : 40);
    EXPECT(*(int *)attribute(w.win, MPI_WIN_DISP_UNIT), 1);
    EXPECT(*(int *)attribute(w.win, MPI_WIN_CREATE_FLAVOR), flavors[kind]);
    EXPECT(*(int *)attribute(w.win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
    close_window(&w);
}

static void decorate(void) {
    Window w = open_window(ALLOCATED, 8);
    CHECK(MPI_Win_f2c(MPI_Win_c2f(w.win)) == w.win);

    char name[MPI_MAX_OBJECT_NAME];
    int length, comparison, key, one = 1, ten = 10;
    MPI_Win_get_name(w.win, name, &length);
    EXPECT(length, 0);
    MPI_Win_set_name(w.win, "halo");
    MPI_Win_get_name(w.win, name, &length);
    CHECK(length == 4 && strcmp(name, "halo") == 0);

    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "accumulate_ordering", "none");
    MPI_Info_set(info, "unheard_of", "true");
    expect_hint(w.win, "accumulate_ordering", "rar,raw,war,waw");
    MPI_Win_set_info(w.win, info);
    expect_hint(w.win, "accumulate_ordering", "none");
    expect_hint(w.win, "unheard_of", "");
    MPI_Info_free(&info);

    MPI_Group group, world;
    MPI_Win_get_group(w.win, &group);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_compare(group, world, &comparison);
    EXPECT(comparison, MPI_IDENT);
    MPI_Group_free(&group);
    MPI_Group_free(&world);

    MPI_Errhandler handler;
    MPI_Win_get_errhandler(w.win, &handler);
    CHECK(handler == MPI_ERRORS_ARE_FATAL);
    MPI_Win_create_errhandler(on_error, &handler);
    MPI_Win_set_errhandler(w.win, handler);
    MPI_Errhandler_free(&handler);
    MPI_Win_complete(w.win);
    EXPECT(handled, MPI_ERR_RMA_SYNC);
    MPI_Win_call_errhandler(w.win, MPI_ERR_OTHER);
    EXPECT(handled, MPI_ERR_OTHER);

    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, on_delete, &key, NULL);
    MPI_Win_set_attr(w.win, key, &one);
    CHECK(attribute(w.win, key) == &one);
    MPI_Win_delete_attr(w.win, key);
    void *value;
    int found;
    MPI_Win_get_attr(w.win, key, &value, &found);
    EXPECT(found, 0);
    MPI_Win_set_attr(w.win, key, &ten);
    MPI_Win_free_keyval(&key);
    EXPECT(key, MPI_KEYVAL_INVALID);
    close_window(&w);
    EXPECT(deleted, 11);
}

/* Rank r has r ints, so the first has none. The window outlives its communicator. */
static void share(int allows_gaps) {
    int me = world_rank(), *mine, *theirs, *first, unit;
    MPI_Aint bytes;
    MPI_Comm comm;
    MPI_Info info;
    MPI_Win win;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Info_create(&info);
    MPI_Info_set(info, "alloc_shared_noncontig", allows_gaps ? "true" : "false");
    MPI_Win_allocate_shared(me * sizeof(int), sizeof(int), info, comm, &mine, &win);
    MPI_Info_free(&info);
    MPI_Comm_free(&comm);
    for (int i = 0; i < me; i++) mine[i] = 10 * me + i;
    MPI_Win_fence(0, win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &first);
    EXPECT(bytes, world_size() > 1 ? sizeof(int) : 0);
    MPI_Win_shared_query(win, 0, &bytes, &unit, &theirs);
    CHECK(bytes == 0 && theirs == (allows_gaps ? NULL : first));
    for (int rank = 1; rank < world_size(); rank++) {
        MPI_Win_shared_query(win, rank, &bytes, &unit, &theirs);
        CHECK(bytes == rank * (MPI_Aint)sizeof(int) && unit == sizeof(int));
        CHECK(allows_gaps || theirs == first + rank * (rank - 1) / 2);
        CHECK(rank != me || theirs == mine);
        EXPECT(theirs[rank - 1], 11 * rank - 1);
    }
    MPI_Win_free(&win);
}

/* MPI_PROC_NULL stands for the lowest rank with memory, even where that rank's is out of reach. */
static void query_lowest(void) {
    int unit;
    char *mine, *lowest, *first;
    MPI_Aint lowest_bytes, first_bytes;
    MPI_Win win;
    MPI_Win_allocate(10 + world_rank(), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &mine, &win);
    MPI_Win_shared_query(win, 0, &lowest_bytes, &unit, &lowest);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &first_bytes, &unit, &first);
    EXPECT(first_bytes, lowest_bytes);
    CHECK(first == lowest && (first_bytes == 10 || (first_bytes == 0 && world_rank() > 0)));
    MPI_Win_free(&win);
}

/* Blocks keep their contents while the heap grows and others come and go. */
static void allocate(void) {
    char *blocks[24];
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "8192");
    for (int i = 0; i < 24; i++) {
        MPI_Alloc_mem((MPI_Aint)1 << i, i % 2 ? info : MPI_INFO_NULL, &blocks[i]);
        EXPECT((uintptr_t)blocks[i] % (i % 2 ? 8192 : 16), 0);
        blocks[i][0] = blocks[i][(1 << i) - 1] = i + 1;
        if (i % 3 == 1) MPI_Free_mem(blocks[i - 1]);
    }
    for (int i = 0; i < 24; i++) {
        if (i % 3 == 0) continue;
        CHECK(blocks[i][0] == i + 1 && blocks[i][(1 << i) - 1] == i + 1, "block %d", i);
        MPI_Free_mem(blocks[i]);
    }
    MPI_Info_free(&info);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    for (int kind = 0; kind < KINDS; kind++) describe(kind);
    decorate();
    share(0);
    share(1);
    query_lowest();
    allocate();
    MPI_Finalize();
    return 0;
}
