/*
 * Sessions work alone, one after another, and beside or after MPI_Init.
 *
 * ranks: 3
 * variants: standard mpich tcp
 */
#include "check.h"

static int heard_code;

static void note(MPI_Session *session, int *code, ...) { (void)session, heard_code = *code; }

static void expect_hint(MPI_Info info, const char *key, const char *want) {
    char value[64];
    int room = sizeof value, found;
    MPI_Info_get_string(info, key, &room, value, &found);
    CHECK(found && strcmp(value, want) == 0, "%s", key);
    MPI_Info_free(&info);
}

static int count_members(MPI_Session session, const char *set) {
    MPI_Group group;
    MPI_Comm comm;
    int count = 1;
    MPI_Group_from_session_pset(session, set, &group);
    MPI_Comm_create_from_group(group, "count", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comm);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    return count;
}

static MPI_Session open_session(void) {
    MPI_Session session;
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "thread_level", "MPI_THREAD_FUNNELED");
    MPI_Session_init(hints, MPI_ERRORS_RETURN, &session);
    MPI_Info_free(&hints);
    MPI_Session_get_info(session, &hints);
    expect_hint(hints, "thread_level", "MPI_THREAD_FUNNELED");
    return session;
}

static void close_session(MPI_Session session) {
    EXPECT(count_members(session, "mpi://WORLD"), 3);
    EXPECT(count_members(session, "mpi://SELF"), 1);
    MPI_Session_finalize(&session);
    CHECK(session == MPI_SESSION_NULL);
}

static void process_sets(MPI_Session session) {
    char name[MPI_MAX_PSET_NAME_LEN];
    int count, room = 0;
    MPI_Info info;
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count);
    EXPECT(count, 2);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &room, NULL);
    EXPECT(room, sizeof "mpi://WORLD");
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &room, name);
    MPI_Session_get_pset_info(session, name, &info);
    expect_hint(info, "mpi_size", "3");
}

static void handlers(MPI_Session session) {
    MPI_Errhandler handler;
    MPI_Group group;
    MPI_Session_get_errhandler(session, &handler);
    CHECK(handler == MPI_ERRORS_RETURN);
    MPI_Session_create_errhandler(note, &handler);
    MPI_Session_set_errhandler(session, handler);
    MPI_Errhandler_free(&handler);
    EXPECT_ERROR(MPI_Group_from_session_pset(session, "mpi://NOBODY", &group), MPI_ERR_ARG);
    EXPECT(heard_code, MPI_ERR_ARG);
    MPI_Session_call_errhandler(session, MPI_ERR_OTHER);
    EXPECT(heard_code, MPI_ERR_OTHER);
}

int main(void) {
    MPI_Session session = open_session();
    int initialized;
    MPI_Initialized(&initialized);
    EXPECT(initialized, 0);
    process_sets(session);
    handlers(session);
    close_session(session);

    session = open_session();
    MPI_Init(NULL, NULL);
    close_session(open_session());
    MPI_Finalize();
    close_session(session);
    close_session(open_session());
    return 0;
}
