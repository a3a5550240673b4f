/*
 * external32 and a user's representation decide the bytes in the file and scale the view.
 *
 * ranks: 2
 * variants: standard mpich openmpi
 */
#include "files.h"

/* The user's representation keeps an int in one byte, raised by the state it was given. */
static int raise_by = 'a';

static int extent_in_file(MPI_Datatype type, MPI_Aint *extent, void *state) {
    int size;
    MPI_Type_size(type, &size);
    *extent = size / 4;
    return state == &raise_by ? MPI_SUCCESS : MPI_ERR_OTHER;
}

static int to_file(void *user, MPI_Datatype type, int count, void *bytes, MPI_Offset first, void *state) {
    CHECK(type == MPI_INT);
    for (int i = 0; i < count; i++) {
        if (((int *)user)[first + i] > 25) return MPI_ERR_OTHER;
        ((char *)bytes)[i] = ((int *)user)[first + i] + *(int *)state;
    }
    return MPI_SUCCESS;
}

static int from_file(void *user, MPI_Datatype type, int count, void *bytes, MPI_Offset first, void *state) {
    CHECK(type == MPI_INT);
    for (int i = 0; i < count; i++) ((int *)user)[first + i] = ((char *)bytes)[i] - *(int *)state;
    return MPI_SUCCESS;
}

static void external32(MPI_File file) {
    long out[2] = {world_rank() + 1, -2}, in[3] = {0, 0, 7};
    char bytes[32];
    MPI_Aint extent;
    MPI_Status status;
    view_blocks(file, MPI_LONG, world_rank(), 1, 2, "external32");
    OK(MPI_File_get_type_extent(file, MPI_LONG, &extent));
    EXPECT(extent, 4);
    OK(MPI_File_write_all(file, out, 2, MPI_LONG, &status));
    EXPECT(count_of(&status, MPI_LONG), 2);
    EXPECT(snapshot(bytes, sizeof bytes), 16);
    CHECK(memcmp(bytes, "\0\0\0\1\0\0\0\2\xff\xff\xff\xfe\xff\xff\xff\xfe", 16) == 0);
    OK(MPI_File_read_at(file, 0, in, 3, MPI_LONG, &status));
    EXPECT(count_of(&status, MPI_LONG), 2);
    CHECK(in[0] == out[0] && in[1] == -2 && in[2] == 7);
}

static void users_own(MPI_File file, const char *name) {
    int out[2] = {world_rank(), 25}, in[3] = {0, 0, 7}, too_big = 26;
    char bytes[8];
    MPI_Status status;
    OK(MPI_File_set_size(file, 0));
    view_blocks(file, MPI_INT, world_rank(), 1, 2, name);
    OK(MPI_File_write(file, out, 2, MPI_INT, &status));
    CHECK(snapshot(bytes, sizeof bytes) == 4 && memcmp(bytes, "abzz", 4) == 0);
    OK(MPI_File_read_at_all(file, 0, in, 3, MPI_INT, &status));
    EXPECT(count_of(&status, MPI_INT), 2);
    CHECK(in[0] == out[0] && in[1] == 25 && in[2] == 7);
    /* One rank's failure must not leave the other waiting. */
    EXPECT_ERROR(MPI_File_write_all(file, world_rank() ? &too_big : out, 1, MPI_INT, &status),
                 world_rank() ? MPI_ERR_CONVERSION : MPI_SUCCESS);
}

#if MPI_VERSION >= 4
static int to_file_c(void *user, MPI_Datatype type, MPI_Count count, void *bytes, MPI_Offset first, void *state) {
    return to_file(user, type, count, bytes, first, state);
}

static int from_file_c(void *user, MPI_Datatype type, MPI_Count count, void *bytes, MPI_Offset first, void *state) {
    return from_file(user, type, count, bytes, first, state);
}
#endif

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_File file = scratch_file(MPI_INFO_NULL);
    external32(file);
    OK(MPI_Register_datarep("letters", from_file, to_file, extent_in_file, &raise_by));
    EXPECT_ERROR(MPI_Register_datarep("letters", from_file, to_file, extent_in_file, NULL), MPI_ERR_DUP_DATAREP);
    users_own(file, "letters");
#if MPI_VERSION >= 4
    MPI_Count extent;
    OK(MPI_Register_datarep_c("many letters", from_file_c, to_file_c, extent_in_file, &raise_by));
    users_own(file, "many letters");
    OK(MPI_File_get_type_extent_c(file, MPI_DOUBLE, &extent));
    EXPECT(extent, 2);
#endif
    OK(MPI_File_close(&file));
    return MPI_Finalize();
}
