/*
 * A tool sets a parameter before MPI starts, watches queues and traffic, and hears of events.
 *
 * ranks: 2
 * variants: standard mpich openmpi
 */
#include "check.h"
#include <stdint.h>

#define OK(call) EXPECT(call, MPI_SUCCESS)

static char name[256];
static int room;

static int *fresh_room(void) { return room = sizeof name, &room; }

static MPI_T_cvar_handle control_variable(const char *wanted, MPI_T_enum *enumeration) {
    MPI_T_cvar_handle handle;
    int index, total, count, bind;
    OK(MPI_T_cvar_get_num(&total));
    OK(MPI_T_cvar_get_index(wanted, &index));
    OK(MPI_T_cvar_get_info(index, name, fresh_room(), NULL, NULL, enumeration, NULL, NULL, &bind, NULL));
    CHECK(index < total && strcmp(name, wanted) == 0 && bind == MPI_T_BIND_NO_OBJECT);
    OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    return handle;
}

static void enumerations(void) {
    MPI_T_enum values;
    MPI_T_cvar_handle flag = control_variable("mpi_explain", &values);
    int count, value = 7;
    OK(MPI_T_enum_get_info(values, &count, name, fresh_room()));
    EXPECT(count, 2);
    EXPECT(MPI_T_cvar_write(flag, &value), MPI_T_ERR_INVALID);
    OK(MPI_T_enum_get_item(values, 1, &value, name, fresh_room()));
    CHECK(value == 1 && strcmp(name, "true") == 0 && room == 5);
    OK(MPI_T_cvar_handle_free(&flag));
    CHECK(flag == MPI_T_CVAR_HANDLE_NULL);
}

static void categories(void) {
    int total, all_control, seen = 0, index, control, performance, inner, members[256] = {0};
    OK(MPI_T_category_get_num(&total));
    for (int i = 0; i < total; i++, seen += control) {
        OK(MPI_T_category_get_info(i, name, fresh_room(), NULL, NULL, &control, &performance, &inner));
        OK(MPI_T_category_get_index(name, &index));
        OK(MPI_T_category_get_cvars(i, 256, members));
        CHECK(index == i && (control == 0 || members[control - 1] == seen + control - 1));
        OK(MPI_T_category_get_pvars(i, 256, members));
        CHECK(performance == 0 || members[performance - 1] == performance - 1);
        OK(MPI_T_category_get_categories(i, inner, members));
    }
    OK(MPI_T_cvar_get_num(&all_control));
    EXPECT(seen, all_control);
    int first = -1, second = -2;
    OK(MPI_T_category_changed(&first));
    OK(MPI_T_category_changed(&second));
    EXPECT(first, second);
    EXPECT(MPI_T_category_get_cvars(total, 1, members), MPI_T_ERR_INVALID_INDEX);
}

static MPI_T_pvar_session session;

static MPI_T_pvar_handle performance_variable(const char *wanted, int class) {
    MPI_T_pvar_handle handle;
    MPI_Datatype type;
    int index, total, count;
    OK(MPI_T_pvar_get_num(&total));
    OK(MPI_T_pvar_get_index(wanted, class, &index));
    OK(MPI_T_pvar_get_info(index, name, fresh_room(), NULL, NULL, &type, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
    CHECK(index < total && strcmp(name, wanted) == 0 && type == MPI_UNSIGNED_LONG_LONG);
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    return handle;
}

static unsigned long long reading(MPI_T_pvar_handle handle) {
    unsigned long long value;
    OK(MPI_T_pvar_read(session, handle, &value));
    return value;
}

static void exchange_100_bytes(void) {
    int other = 1 - world_rank();
    MPI_Sendrecv_replace(name, 100, MPI_BYTE, other, 0, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void performance(void) {
    unsigned long long value;
    MPI_Request request;
    OK(MPI_T_pvar_session_create(&session));
    MPI_T_pvar_handle posted = performance_variable("pml_posted_receives", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_handle bytes = performance_variable("bytes_sent_sm", MPI_T_PVAR_CLASS_AGGREGATE);
    MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    EXPECT(reading(posted), 1);
    MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(reading(posted), 0);
    EXPECT(MPI_T_pvar_stop(session, posted), MPI_T_ERR_PVAR_NO_STARTSTOP);

    exchange_100_bytes();
    OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    exchange_100_bytes();
    OK(MPI_T_pvar_stop(session, bytes));
    exchange_100_bytes();
    OK(MPI_T_pvar_readreset(session, bytes, &value));
    CHECK(value == 100 && reading(bytes) == 0);
    OK(MPI_T_pvar_write(session, bytes, &value));
    EXPECT(reading(bytes), 100);
    OK(MPI_T_pvar_reset(session, bytes));
    EXPECT(reading(bytes), 0);
    OK(MPI_T_pvar_handle_free(session, &bytes));
    EXPECT(MPI_T_pvar_read(session, bytes, &value), MPI_T_ERR_INVALID_HANDLE);
    OK(MPI_T_pvar_session_free(&session));
    CHECK(session == MPI_T_PVAR_SESSION_NULL);
}

#if MPI_VERSION >= 4
static void on_event(MPI_T_event_instance event, MPI_T_event_registration from, MPI_T_cb_safety safety, void *code) {
    MPI_Count then = -1, now;
    int copy, source;
    (void)from, (void)safety;
    OK(MPI_T_event_read(event, 0, code));
    OK(MPI_T_event_copy(event, &copy));
    OK(MPI_T_event_get_source(event, &source));
    OK(MPI_T_event_get_timestamp(event, &then));
    OK(MPI_T_source_get_timestamp(source, &now));
    CHECK(copy == *(int *)code && 0 < then && then <= now);
}

static void on_free(MPI_T_event_registration registration, MPI_T_cb_safety safety, void *code) {
    (void)registration, (void)safety, *(int *)code = -1;
}

static void events(void) {
    int count, index, category, member, elements = 1, code = 0;
    MPI_T_event_registration registration;
    MPI_Datatype type;
    MPI_Aint offset;
    MPI_Count rate;
    MPI_Info info;
    OK(MPI_T_source_get_num(&count));
    OK(MPI_T_source_get_info(count - 1, name, fresh_room(), NULL, NULL, NULL, &rate, NULL, NULL));
    EXPECT(rate, 1000000000);
    OK(MPI_T_event_get_num(&count));
    OK(MPI_T_event_get_index("call_failed", &index));
    OK(MPI_T_event_get_info(index, name, fresh_room(), NULL, &type, &offset, &elements, NULL, NULL, NULL, NULL, NULL));
    CHECK(count == 6 && elements == 1 && type == MPI_INT && offset == 0);
    OK(MPI_T_category_get_index("Monitoring", &category));
    count = 0;
    OK(MPI_T_category_get_num_events(category, &count));
    OK(MPI_T_category_get_events(category, 1, &member));
    CHECK(count == 6 && member == index);

    OK(MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &registration));
    OK(MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_NULL, &code, on_event));
    OK(MPI_T_event_set_dropped_handler(registration, NULL));
    OK(MPI_T_event_handle_get_info(registration, &info));
    OK(MPI_T_event_handle_set_info(registration, info));
    OK(MPI_Info_free(&info));
    OK(MPI_T_event_callback_get_info(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, &info));
    OK(MPI_T_event_callback_set_info(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, info));
    OK(MPI_Info_free(&info));
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Send(NULL, 0, MPI_INT, 9, 0, MPI_COMM_SELF);
    EXPECT(code, MPI_ERR_RANK);
    OK(MPI_T_event_handle_free(registration, &code, on_free));
    EXPECT(code, -1);
}

/* Frees its own registration, which must not be reported free while it still runs. */
static void on_first(MPI_T_event_instance event, MPI_T_event_registration from, MPI_T_cb_safety safety, void *element) {
    static int freed;
    (void)safety, freed = 0;
    OK(MPI_T_event_read(event, 0, element));
    OK(MPI_T_event_handle_free(from, &freed, on_free));
    EXPECT(freed, 0);
}

static void listen_once(const char *event, void *element) {
    MPI_T_event_registration registration;
    int index;
    OK(MPI_T_event_get_index(event, &index));
    OK(MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &registration));
    OK(MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_NONE, MPI_INFO_NULL, element, on_first));
}

static void events_of_files_and_spawns(char *program) {
    uint64_t read = 0, written = 0;
    int spawned = 0;
    MPI_File file;
    MPI_Comm children;
    listen_once("file_read", &read);
    listen_once("file_written", &written);
    listen_once("processes_spawned", &spawned);
    OK(MPI_File_open(MPI_COMM_WORLD, "scratch", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    OK(MPI_File_write_at(file, 0, name, 30, MPI_BYTE, MPI_STATUS_IGNORE));
    OK(MPI_File_read_at(file, 10, name, 99, MPI_BYTE, MPI_STATUS_IGNORE));
    OK(MPI_File_close(&file));
    MPI_Comm_spawn(program, (char *[]){"child", NULL}, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
    MPI_Comm_free(&children);
    CHECK(written == 30 && read == 20 && spawned == 2);
}
#endif

int main(int argc, char **argv) {
    unsigned long bytes = 3 << 20;
    int provided;
    if (argc > 1) return MPI_Init(&argc, &argv) || MPI_Finalize();
    EXPECT(MPI_T_cvar_get_num(&provided), MPI_T_ERR_NOT_INITIALIZED);
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    MPI_T_cvar_handle budget = control_variable("pml_unmatched_budget", NULL);
    OK(MPI_T_cvar_write(budget, &bytes));
    enumerations();
    MPI_Init(&argc, &argv);
    bytes = 1;
    EXPECT(MPI_T_cvar_write(budget, &bytes), MPI_T_ERR_CVAR_SET_NEVER);
    OK(MPI_T_cvar_read(budget, &bytes));
    EXPECT(bytes, 3 << 20);
    categories();
    performance();
#if MPI_VERSION >= 4
    events();
    events_of_files_and_spawns(argv[0]);
#endif
    OK(MPI_T_finalize());
    EXPECT(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    return MPI_Finalize();
}
