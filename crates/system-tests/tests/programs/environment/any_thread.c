/*
 * Some calls are safe from any thread at any thread level, and do not disturb the main thread's messages.
 * One of them, MPI_Session_init, raises the level under it.
 *
 * ranks: 2
 * variants: standard mpich tcp
 * options: --bind-to none
 */
#include "check.h"
#include <pthread.h>
#include <stdatomic.h>

static atomic_int is_over, heard_code;
static MPI_Session quiet;

static void note(MPI_Session *session, int *code, ...) { (void)session, heard_code = *code; }

static void ask_about_the_library(void) {
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int answer, other;
    MPI_Initialized(&answer);
    EXPECT(answer, 1);
    MPI_Finalized(&answer);
    EXPECT(answer, 0);
    MPI_Query_thread(&answer);
    EXPECT(answer, MPI_THREAD_FUNNELED);
    MPI_Is_thread_main(&answer);
    EXPECT(answer, 0);
    MPI_Get_version(&answer, &other);
    EXPECT(answer, 5);
    MPI_Get_library_version(text, &answer);
    EXPECT(answer, strlen(text));
    MPI_Error_string(MPI_ERR_TAG, text, &answer);
    EXPECT(answer, strlen(text));
    MPI_Session_call_errhandler(quiet, MPI_ERR_OTHER);
    EXPECT(atomic_exchange(&heard_code, 0), MPI_ERR_OTHER);
}

static void use_an_info(const char *value) {
    MPI_Info info, copy;
    char found[16];
    int room = sizeof found, flag;
    MPI_Info_create(&info);
    MPI_Info_set(info, "key", value);
    MPI_Info_dup(info, &copy);
    MPI_Info_free(&info);
    MPI_Info_get_string(copy, "key", &room, found, &flag);
    CHECK(flag && strcmp(found, value) == 0);
    MPI_Info_free(&copy);
}

static void use_a_session(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://SELF", &group);
    MPI_Comm_create_from_group(group, "worker", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    for (int i = 0, got; i < 2000; i++) {
        MPI_Sendrecv(&i, 1, MPI_INT, 0, 0, &got, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
        EXPECT(got, i);
    }
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

static void *work(void *unused) {
    for (int i = 0; i < 2000; i++) ask_about_the_library(), use_an_info("worker");
    use_a_session();
    is_over = 1;
    return unused;
}

int main(int argc, char **argv) {
    int provided, is_over_here, is_over_there;
    pthread_t worker;
    MPI_Errhandler handler;
    MPI_Info hints;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "thread_level", "MPI_THREAD_FUNNELED");
    MPI_Session_create_errhandler(note, &handler);
    MPI_Session_init(hints, handler, &quiet);

    int other = 1 - world_rank();
    pthread_create(&worker, NULL, work, NULL);
    do {
        is_over_here = is_over;
        MPI_Sendrecv(&is_over_here, 1, MPI_INT, other, 0, &is_over_there, 1, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        use_an_info("main");
    } while (!is_over_here || !is_over_there);
    pthread_join(worker, NULL);
    MPI_Session_finalize(&quiet);
    return MPI_Finalize();
}
