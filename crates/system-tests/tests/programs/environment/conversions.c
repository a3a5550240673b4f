/*
 * Handles and statuses survive their trip to Fortran's integers and back.
 *
 * ranks: 1
 * variants: standard mpich openmpi
 */
#include "check.h"

#if MPI_VERSION >= 5
#define ROUND_TRIP(kind, handle) \
    CHECK(MPI_##kind##_f2c(MPI_##kind##_c2f(handle)) == handle && MPI_##kind##_fromint(MPI_##kind##_toint(handle)) == handle)
#else
#define ROUND_TRIP(kind, handle) CHECK(MPI_##kind##_f2c(MPI_##kind##_c2f(handle)) == handle)
#endif

static void handles(void) {
    MPI_Datatype type;
    MPI_Request request;
    MPI_Comm comm;
    MPI_Info info;
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Info_create(&info);
    ROUND_TRIP(Comm, comm);
    ROUND_TRIP(Comm, MPI_COMM_WORLD);
    ROUND_TRIP(Comm, MPI_COMM_NULL);
    ROUND_TRIP(Type, type);
    ROUND_TRIP(Type, MPI_DOUBLE_INT);
    ROUND_TRIP(Request, request);
    ROUND_TRIP(Request, MPI_REQUEST_NULL);
    ROUND_TRIP(Info, info);
    ROUND_TRIP(Group, MPI_GROUP_EMPTY);
    ROUND_TRIP(Op, MPI_MAXLOC);
    ROUND_TRIP(Message, MPI_MESSAGE_NO_PROC);
    ROUND_TRIP(Errhandler, MPI_ERRORS_RETURN);
    ROUND_TRIP(Win, MPI_WIN_NULL);
    ROUND_TRIP(File, MPI_FILE_NULL);
#if MPI_VERSION >= 4
    ROUND_TRIP(Session, MPI_SESSION_NULL);
#endif
}

static void statuses(void) {
    MPI_Fint integers[sizeof(MPI_Status) / sizeof(MPI_Fint)];
    MPI_Status status = {0}, back = {0};
    int count;
    status.MPI_TAG = 12;
    MPI_Status_set_elements(&status, MPI_INT, 34);
    MPI_Status_c2f(&status, integers);
#if MPI_VERSION >= 5
    MPI_F08_status first = {0}, second = {0};
    EXPECT(integers[MPI_F_TAG], 12);
    MPI_Status_f2f08(integers, &first);
    MPI_Status_f082c(&first, &back);
    MPI_Status_c2f08(&back, &second);
    memset(integers, 0, sizeof integers);
    MPI_Status_f082f(&second, integers);
#endif
    memset(&back, 0, sizeof back);
    MPI_Status_f2c(integers, &back);
    MPI_Get_count(&back, MPI_INT, &count);
    CHECK(back.MPI_TAG == 12 && count == 34);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    handles();
    statuses();
    return MPI_Finalize();
}
