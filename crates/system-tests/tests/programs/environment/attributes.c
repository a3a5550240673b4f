/*
 * Attributes are copied and deleted through their callbacks, whose failures reach the caller.
 *
 * ranks: 2
 * variants: standard mpich openmpi
 * cflags: -Wno-deprecated-declarations
 */
#include "check.h"

static char deleted[16];
static int verdict = MPI_SUCCESS;

static int copy_next(MPI_Comm comm, int key, void *state, void *in, void *out, int *flag) {
    (void)comm, (void)key;
    CHECK(state == deleted);
    *(char **)out = (char *)in + 1, *flag = 1;
    return verdict;
}

static int note_deletion(MPI_Comm comm, int key, void *value, void *state) {
    int size;
    (void)key, (void)state;
    MPI_Comm_size(comm, &size);
    if (verdict == MPI_SUCCESS) strncat(deleted, value, 1);
    return verdict;
}

static int letter_on(MPI_Comm comm, int key) {
    char *value;
    int found;
    MPI_Comm_get_attr(comm, key, &value, &found);
    return found ? *value : 0;
}

static void communicators(void) {
    int stepping, shared, local;
    MPI_Comm parent, child;
    MPI_Comm_create_keyval(copy_next, note_deletion, &stepping, deleted);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note_deletion, &shared, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &local, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &parent);
    MPI_Comm_set_attr(parent, stepping, "ab");
    MPI_Comm_set_attr(parent, shared, "s");
    MPI_Comm_set_attr(parent, local, "l");
    MPI_Comm_dup(parent, &child);
    CHECK(letter_on(child, stepping) == 'b' && letter_on(child, shared) == 's' && !letter_on(child, local));
    MPI_Comm_free(&child);
    CHECK(strcmp(deleted, "sb") == 0);

    verdict = MPI_ERR_QUOTA;
    EXPECT_ERROR(MPI_Comm_delete_attr(parent, shared), MPI_ERR_QUOTA);
    EXPECT_ERROR(MPI_Comm_dup(parent, &child), MPI_ERR_QUOTA);
    verdict = MPI_SUCCESS;
    EXPECT_ERROR(MPI_Type_set_attr(MPI_INT, shared, NULL), MPI_ERR_KEYVAL);
    EXPECT_ERROR(MPI_Comm_set_attr(parent, MPI_TAG_UB, NULL), MPI_ERR_KEYVAL);

    MPI_Comm_set_attr(MPI_COMM_SELF, shared, "1");
    MPI_Comm_set_attr(MPI_COMM_SELF, stepping, "2");
    MPI_Comm_free_keyval(&stepping);
    EXPECT(stepping, MPI_KEYVAL_INVALID);
    MPI_Comm_delete_attr(parent, shared);
    CHECK(!letter_on(parent, shared) && strcmp(deleted, "sbs") == 0);
    MPI_Comm_free(&parent);
    CHECK(strcmp(deleted, "sbsa") == 0);
}

/* Each is read twice, since the second answer may be a remembered one. */
static void many_that_change(void) {
    enum { KEYS = 100 };
    static char letters[] = "abc";
    int keys[KEYS];
    for (int i = 0; i < KEYS; i++) MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &keys[i], NULL);
    /* Handles come round again within this many communicators. */
    for (int round = 0; round < 40; round++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        for (int i = KEYS - 1; i >= 0; i--) EXPECT(letter_on(comm, keys[i]), 0);
        for (int i = 0; i < KEYS; i++)
            for (int change = 0; change < 2; change++) {
                char *letter = &letters[(round + i + change) % 3];
                MPI_Comm_set_attr(comm, keys[i], letter);
                CHECK(letter_on(comm, keys[i]) == *letter && letter_on(comm, keys[i]) == *letter);
            }
        MPI_Comm_free(&comm);
    }
    for (int i = 0; i < KEYS; i++) MPI_Comm_free_keyval(&keys[i]);
}

static void datatypes(void) {
    MPI_Datatype first, second;
    int key, found;
    void *value;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, &key, NULL);
    MPI_Type_contiguous(2, MPI_INT, &first);
    MPI_Type_set_attr(first, key, &key);
    MPI_Type_dup(first, &second);
    MPI_Type_delete_attr(first, key);
    MPI_Type_get_attr(first, key, &value, &found);
    EXPECT(found, 0);
    MPI_Type_get_attr(second, key, &value, &found);
    CHECK(found && value == &key);
    MPI_Type_free_keyval(&key);
    EXPECT(key, MPI_KEYVAL_INVALID);
}

static int predefined(int key) {
    int found, *value;
    MPI_Attr_get(MPI_COMM_WORLD, key, &value, &found);
    EXPECT(found, 1);
    return *value;
}

static void first_names(void) {
    int key;
    MPI_Keyval_create(MPI_NULL_COPY_FN, MPI_NULL_DELETE_FN, &key, NULL);
    MPI_Attr_put(MPI_COMM_WORLD, key, "w");
    EXPECT(letter_on(MPI_COMM_WORLD, key), 'w');
    MPI_Attr_delete(MPI_COMM_WORLD, key);
    EXPECT(letter_on(MPI_COMM_WORLD, key), 0);
    MPI_Keyval_free(&key);
    EXPECT(key, MPI_KEYVAL_INVALID);
    CHECK(predefined(MPI_TAG_UB) >= 32767 && predefined(MPI_UNIVERSE_SIZE) >= 2 && predefined(MPI_APPNUM) == 0);
    CHECK(predefined(MPI_HOST) == MPI_PROC_NULL && predefined(MPI_IO) == MPI_ANY_SOURCE);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    communicators();
    many_that_change();
    datatypes();
    first_names();
    MPI_Finalize();
    CHECK(strcmp(deleted, "sbsa21") == 0);
    return 0;
}
