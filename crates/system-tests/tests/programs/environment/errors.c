/*
 * An error has the right class and story, and reaches the handler of the right object.
 *
 * ranks: 1
 * variants: standard mpich openmpi
 */
#include "check.h"

static MPI_Comm heard_on;
static int heard_code, word;

static void note(MPI_Comm *comm, int *code, ...) { heard_on = *comm, heard_code = *code; }

static int story_has(int code, const char *part) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    EXPECT(length, strlen(text));
    return strstr(text, part) != NULL;
}

static void classes(void) {
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request request, stale;
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Send(&word, -1, MPI_INT, 0, 0, world), MPI_ERR_COUNT);
    EXPECT_ERROR(MPI_Send(NULL, 1, MPI_INT, 0, 0, world), MPI_ERR_BUFFER);
    EXPECT_ERROR(MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, world), MPI_ERR_BUFFER);
    EXPECT_ERROR(MPI_Send(&word, 1, MPI_DATATYPE_NULL, 0, 0, world), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Send(&word, 1, (MPI_Datatype)MPI_SUM, 0, 0, world), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Send(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, world), MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Send(&word, 1, MPI_INT, 0, MPI_ANY_TAG, world), MPI_ERR_TAG);
    EXPECT_ERROR(MPI_Send(&word, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM);
    EXPECT_ERROR(MPI_Comm_rank(world, NULL), MPI_ERR_ARG);
    MPI_Irecv(&word, 1, MPI_INT, MPI_PROC_NULL, 0, world, &request);
    stale = request;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_ERROR(MPI_Wait(&stale, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    EXPECT(MPI_Send(NULL, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, world), MPI_SUCCESS);
    EXPECT(error_class(MPI_ERR_LASTCODE), MPI_ERR_LASTCODE);
#ifdef MPIX_ERR_REVOKED
    EXPECT(error_class(MPIX_ERR_REVOKED), MPIX_ERR_REVOKED);
#endif
    int code = MPI_Send(&word, 1, MPI_INT, 41, 0, world);
    CHECK(story_has(code, "rank 0: MPI_Send(") && story_has(code, "datatype=MPI_INT, dest=41"));
}

static void handlers(void) {
    MPI_Errhandler handler, inherited;
    MPI_Request request;
    MPI_Comm parent, child;
    int pair[2] = {1, 2};
    MPI_Comm_create_errhandler(note, &handler);
    MPI_Comm_dup(MPI_COMM_WORLD, &parent);
    MPI_Comm_set_errhandler(parent, handler);
    MPI_Comm_split(parent, 0, 0, &child);
    MPI_Comm_get_errhandler(child, &inherited);
    CHECK(inherited == handler);
    MPI_Errhandler_free(&inherited);
    MPI_Errhandler_free(&handler);
    CHECK(handler == MPI_ERRHANDLER_NULL);
    MPI_Comm_free(&parent);

    MPI_Irecv(&word, 1, MPI_INT, 0, 0, child, &request);
    MPI_Send(pair, 2, MPI_INT, 0, 0, child);
    EXPECT_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    CHECK(heard_on == child && heard_code == MPI_ERR_TRUNCATE);
    EXPECT(MPI_Comm_call_errhandler(child, MPI_ERR_QUOTA), MPI_SUCCESS);
    EXPECT(heard_code, MPI_ERR_QUOTA);
}

static void added_codes(void) {
    int class, code, found, *last;
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_string(code, "out of tea");
    CHECK(class > MPI_ERR_LASTCODE && error_class(code) == class && story_has(code, "out of tea"));
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &last, &found);
    CHECK(found && *last >= class);
#if MPI_VERSION >= 5
    EXPECT_ERROR(MPI_Remove_error_class(class), MPI_ERR_ARG);
    EXPECT(MPI_Remove_error_string(code), MPI_SUCCESS);
    EXPECT(MPI_Remove_error_code(code), MPI_SUCCESS);
    EXPECT(MPI_Remove_error_class(class), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Error_class(code, &found), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Error_class(class, &found), MPI_ERR_ARG);
#endif
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    classes();
    handlers();
    added_codes();
    return MPI_Finalize();
}
