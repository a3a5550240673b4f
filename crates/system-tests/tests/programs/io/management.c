/*
 * Opening, sizing, querying and deleting files; pointers; error classes and handlers.
 *
 * ranks: 1 3
 * variants: standard mpich openmpi tcp
 */
#include <dirent.h>

#include "files.h"

#define OPEN(name, mode) MPI_File_open(MPI_COMM_WORLD, name, mode, MPI_INFO_NULL, &file)

static MPI_File file;
static MPI_Status status;

static int files_here(void) {
    int count = -2;
    MPI_Barrier(MPI_COMM_WORLD);
    DIR *folder = opendir(".");
    while (readdir(folder)) count++;
    closedir(folder);
    MPI_Barrier(MPI_COMM_WORLD);
    return count;
}

static void expect_size(MPI_Offset want) {
    MPI_Offset size;
    OK(MPI_File_get_size(file, &size));
    EXPECT(size, want);
}

static void queries(void) {
    MPI_Info hints;
    MPI_Group group;
    char value[32];
    int got, found;
    file = scratch_file(MPI_INFO_NULL);
    OK(MPI_File_get_amode(file, &got));
    EXPECT(got, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE);
    OK(MPI_File_get_group(file, &group));
    MPI_Group_rank(group, &got);
    EXPECT(got, world_rank());
    MPI_Group_free(&group);
    CHECK(MPI_File_f2c(MPI_File_c2f(file)) == file);

    MPI_Info_create(&hints);
    MPI_Info_set(hints, "cb_buffer_size", "8192");
    OK(MPI_File_set_info(file, hints));
    MPI_Info_free(&hints);
    OK(MPI_File_get_info(file, &hints));
    MPI_Info_get(hints, "cb_buffer_size", sizeof value - 1, value, &found);
    CHECK(found && strcmp(value, "8192") == 0);
    MPI_Info_free(&hints);

    OK(MPI_File_preallocate(file, 100));
    OK(MPI_File_preallocate(file, 10));
    expect_size(100);
    OK(MPI_File_set_size(file, 50));
    OK(MPI_File_sync(file));
    expect_size(50);
}

/* The file has 50 bytes; the view shows bytes 8 to 16 of every 16. */
static void pointers(void) {
    MPI_Offset position;
    MPI_Aint extent;
    MPI_Datatype etype, filetype;
    char datarep[MPI_MAX_DATAREP_STRING];
    int ints[8], size;
    view_blocks(file, MPI_INT, 2, 2, 4, "native");
    OK(MPI_File_get_view(file, &position, &etype, &filetype, datarep));
    MPI_Type_size(filetype, &size);
    CHECK(position == 0 && etype == MPI_INT && size == 8 && strcmp(datarep, "native") == 0);
    MPI_Type_free(&filetype);
    OK(MPI_File_get_type_extent(file, MPI_DOUBLE_INT, &extent));
    EXPECT(extent, 16);
    OK(MPI_File_get_byte_offset(file, 3, &position));
    EXPECT(position, 28);

    OK(MPI_File_seek(file, -1, MPI_SEEK_END));
    OK(MPI_File_seek(file, -1, MPI_SEEK_CUR));
    OK(MPI_File_get_position(file, &position));
    EXPECT(position, 4);
    OK(MPI_File_read(file, ints, 8, MPI_INT, &status));
    EXPECT(count_of(&status, MPI_INT), 2);
    OK(MPI_File_get_position(file, &position));
    EXPECT(position, 6);
    OK(MPI_File_read_at_all(file, world_rank() + 4, ints, 8, MPI_INT, &status));
    EXPECT(count_of(&status, MPI_INT), 2 - world_rank());
    OK(MPI_File_seek_shared(file, 1, MPI_SEEK_END));
    OK(MPI_File_get_position_shared(file, &position));
    EXPECT(position, 7);
    EXPECT(files_here(), 1);

    EXPECT_ERROR(MPI_File_seek(file, -1, MPI_SEEK_SET), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_File_read_at(file, -1, ints, 1, MPI_INT, &status), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_File_read_all_end(file, ints, &status), MPI_ERR_IO);
    EXPECT_ERROR(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "unheard of", MPI_INFO_NULL), MPI_ERR_UNSUPPORTED_DATAREP);
    OK(MPI_File_close(&file));
    CHECK(file == MPI_FILE_NULL);
    EXPECT(files_here(), 0);
}

static void modes(void) {
    MPI_Offset position;
    char byte = 'a';
    EXPECT_ERROR(OPEN("log", MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE);
    EXPECT_ERROR(OPEN("log", MPI_MODE_RDONLY | MPI_MODE_CREATE), MPI_ERR_AMODE);
    EXPECT_ERROR(OPEN(".", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
    for (int round = 0; round < 2; round++) {
        OK(OPEN("ufs:log", MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_APPEND | MPI_MODE_SEQUENTIAL));
        OK(MPI_File_write_ordered(file, &byte, 1, MPI_CHAR, &status));
        OK(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_CHAR, MPI_CHAR, "native", MPI_INFO_NULL));
        OK(MPI_File_write_shared(file, &byte, 1, MPI_CHAR, &status));
        EXPECT_ERROR(MPI_File_read_shared(file, &byte, 1, MPI_CHAR, &status), MPI_ERR_ACCESS);
        EXPECT_ERROR(MPI_File_seek(file, 0, MPI_SEEK_SET), MPI_ERR_UNSUPPORTED_OPERATION);
        OK(MPI_File_close(&file));
    }
    EXPECT_ERROR(OPEN("log", MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_EXCL), MPI_ERR_FILE_EXISTS);
    OK(OPEN("log", MPI_MODE_RDONLY | MPI_MODE_APPEND));
    OK(MPI_File_get_position(file, &position));
    EXPECT(position, 4 * world_size());
    EXPECT_ERROR(MPI_File_write(file, &byte, 1, MPI_CHAR, &status), MPI_ERR_READ_ONLY);
    OK(MPI_File_close(&file));
    if (world_rank() == 0) OK(MPI_File_delete("log", MPI_INFO_NULL));
    EXPECT(files_here(), 0);
    EXPECT_ERROR(MPI_File_delete("log", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
}

static void disorderly_view(void) {
    MPI_Datatype backwards;
    MPI_Type_create_indexed_block(2, 1, (int[]){1, 0}, MPI_CHAR, &backwards);
    MPI_Type_commit(&backwards);
    file = scratch_file(MPI_INFO_NULL);
    int code = MPI_File_set_view(file, 4 * world_rank(), MPI_CHAR, backwards, "native", MPI_INFO_NULL);
#ifdef OPEN_MPI
    char bytes[4];
    OK(code);
    OK(MPI_File_write_all(file, "abcd", 4, MPI_CHAR, &status));
    CHECK(snapshot(bytes, 4) == 4 && memcmp(bytes, "badc", 4) == 0);
    OK(MPI_File_read_at_all(file, 1, bytes, 3, MPI_CHAR, &status));
    CHECK(memcmp(bytes, "bcd", 3) == 0);
#else
    EXPECT_ERROR(code, MPI_ERR_IO);
#endif
    OK(MPI_File_close(&file));
    MPI_Type_free(&backwards);
}

static int handled;

static void note(MPI_File *failed, int *code, ...) {
    CHECK(*failed == file);
    handled = error_class(*code);
    *code = MPI_SUCCESS;
}

static void handlers(void) {
    MPI_Errhandler handler, inherited;
    OK(MPI_File_get_errhandler(MPI_FILE_NULL, &handler));
    CHECK(handler == MPI_ERRORS_RETURN);
    OK(MPI_File_create_errhandler(note, &handler));
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, handler));
    MPI_File_delete("missing", MPI_INFO_NULL);
    EXPECT(handled, MPI_ERR_NO_SUCH_FILE);
    file = scratch_file(MPI_INFO_NULL);
    OK(MPI_File_get_errhandler(file, &inherited));
    CHECK(inherited == handler);
    MPI_Errhandler_free(&inherited);
    MPI_Errhandler_free(&handler);
    OK(MPI_File_set_size(file, -1));
    EXPECT(handled, MPI_ERR_ARG);
    OK(MPI_File_call_errhandler(file, MPI_ERR_OTHER));
    EXPECT(handled, MPI_ERR_OTHER);
    OK(MPI_File_close(&file));
}

static void count_failure(MPI_File *failed, int *code, ...) { (void)failed, handled = error_class(*code); }

static void failure_to_close_goes_to_the_files_own_handler(void) {
    MPI_Errhandler handler;
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN));
    file = scratch_file(MPI_INFO_NULL);
    OK(MPI_File_create_errhandler(count_failure, &handler));
    OK(MPI_File_set_errhandler(file, handler));
    MPI_Errhandler_free(&handler);
    if (world_rank() == 0) CHECK(remove("scratch") == 0);
    handled = MPI_SUCCESS;
    EXPECT_ERROR(MPI_File_close(&file), MPI_ERR_NO_SUCH_FILE);
    EXPECT(handled, MPI_ERR_NO_SUCH_FILE);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    queries();
    pointers();
    modes();
    disorderly_view();
    handlers();
    failure_to_close_goes_to_the_files_own_handler();
    return MPI_Finalize();
}
