/*
 * Answers to queries are remembered, and handles come round again. No answer may outlive its object,
 * or reach a thread that asked about another.
 *
 * ranks: 3
 * variants: standard mpich openmpi
 */
#include "check.h"
#include <pthread.h>
#include <stdatomic.h>

enum { GENERATIONS = 70, KEPT = 600 };

static int key, expected_size;
static MPI_Datatype kept[KEPT];
static atomic_int is_over;

static int size_of(MPI_Datatype type) {
    int size;
    EXPECT(MPI_Type_size(type, &size), MPI_SUCCESS);
    return size;
}

static long attribute_of(MPI_Comm comm) {
    void *value;
    int is_set;
    EXPECT(MPI_Comm_get_attr(comm, key, &value, &is_set), MPI_SUCCESS);
    return is_set ? (long)value : -1;
}

static MPI_Datatype of_bytes(int count) {
    MPI_Datatype type;
    MPI_Type_contiguous(count, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

static void communicators(void) {
    for (int generation = 0; generation < GENERATIONS; generation++) {
        MPI_Comm comm;
        int rank = world_rank(), is_alone = generation % 3 == 0, is_reversed = generation % 5 == 0, value;
        MPI_Comm_split(MPI_COMM_WORLD, is_alone ? rank : 0, is_reversed ? -rank : rank, &comm);
        for (long again = 0; again < 3; again++) {
            MPI_Comm_rank(comm, &value);
            EXPECT(value, is_alone ? 0 : is_reversed ? 2 - rank : rank);
            MPI_Comm_size(comm, &value);
            EXPECT(value, is_alone ? 1 : 3);
            EXPECT(attribute_of(comm), again - 1);
            MPI_Comm_set_attr(comm, key, (void *)again);
            EXPECT(attribute_of(comm), again);
        }
        if (generation % 2) {
            MPI_Comm_delete_attr(comm, key);
            EXPECT(attribute_of(comm), -1);
        }
        EXPECT_ERROR(MPI_Type_size((MPI_Datatype)comm, &value), MPI_ERR_TYPE);
        MPI_Comm stale = comm;
        generation % 4 ? MPI_Comm_free(&comm) : MPI_Comm_disconnect(&comm);
        EXPECT_ERROR(MPI_Comm_rank(stale, &value), MPI_ERR_COMM);
        EXPECT_ERROR(MPI_Comm_size(stale, &value), MPI_ERR_COMM);
    }
}

static void check_operands(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)in, (void)inout, (void)count;
    EXPECT(size_of(*type), expected_size);
    EXPECT(size_of(*type), expected_size);
}

/* The operator gets a handle of the library's own, since the program has freed its one. */
static void freed_operands(void) {
    MPI_Op op;
    MPI_Op_create(check_operands, 1, &op);
    for (expected_size = 1; expected_size < GENERATIONS; expected_size++) {
        char out[GENERATIONS] = {0}, in[GENERATIONS];
        MPI_Request request;
        MPI_Datatype type = of_bytes(expected_size);
        EXPECT(size_of(type), expected_size);
        MPI_Iallreduce(out, in, 1, type, op, MPI_COMM_WORLD, &request);
        MPI_Type_free(&type);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Op_free(&op);
}

/* These are more types than there is room to remember. */
static void *ask_about_all(void *unused) {
    do
        for (int i = 0; i < KEPT; i++) EXPECT(size_of(kept[i]), i + 1);
    while (!is_over);
    return unused;
}

static void threads(void) {
    pthread_t asker;
    for (int i = 0; i < KEPT; i++) kept[i] = of_bytes(i + 1);
    pthread_create(&asker, NULL, ask_about_all, NULL);
    for (int i = 0; i < SCALED(100000, 500); i++) {
        MPI_Datatype type = of_bytes(KEPT + i);
        EXPECT(size_of(type), KEPT + i);
        EXPECT(size_of(kept[i % KEPT]), i % KEPT + 1);
        MPI_Type_free(&type);
    }
    is_over = 1;
    pthread_join(asker, NULL);
    for (int i = 0; i < KEPT; i++) MPI_Type_free(&kept[i]);
}

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    communicators();
    freed_operands();
    threads();
    MPI_Comm_free_keyval(&key);
    return MPI_Finalize();
}
