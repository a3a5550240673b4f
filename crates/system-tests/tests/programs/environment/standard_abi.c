/*
 * Our header has the standard ABI's values, and the library describes that ABI.
 *
 * ranks: 1
 * variants: standard
 */
#include "check.h"

#include <stddef.h>

/* The first and the last of each run of numbers in chapter 20 of MPI-5.0. */
static void values(void) {
    CHECK(sizeof(MPI_Status) == 32 && offsetof(MPI_Status, MPI_SOURCE) == 0 && offsetof(MPI_Status, MPI_ERROR) == 8);
    CHECK(sizeof(MPI_Comm) == sizeof(void *) && sizeof(MPI_Count) == 8 && sizeof(MPI_Offset) == 8);
    CHECK((size_t)MPI_OP_NULL == 0x20 && (size_t)MPI_NO_OP == 0x3d && (size_t)MPI_COMM_WORLD == 0x101);
    CHECK((size_t)MPI_GROUP_EMPTY == 0x109 && (size_t)MPI_WIN_NULL == 0x110 && (size_t)MPI_FILE_NULL == 0x118);
    CHECK((size_t)MPI_SESSION_NULL == 0x120 && (size_t)MPI_MESSAGE_NO_PROC == 0x129 && (size_t)MPI_INFO_ENV == 0x131);
    CHECK((size_t)MPI_ERRORS_RETURN == 0x143 && (size_t)MPI_REQUEST_NULL == 0x180);
    CHECK((size_t)MPI_DATATYPE_NULL == 0x200 && (size_t)MPI_INT == 0x209 && (size_t)MPI_COMPLEX32 == 0x2eb);
    CHECK(MPI_ANY_SOURCE == -1 && MPI_ANY_TAG == -2 && MPI_PROC_NULL == -3 && MPI_ROOT == -4);
    CHECK(MPI_UNDEFINED == -32766 && MPI_THREAD_FUNNELED == 1024 && MPI_THREAD_MULTIPLE == 4096);
    CHECK(MPI_ERR_BUFFER == 1 && MPI_ERR_ABI == 62 && MPI_T_ERR_PVAR_NO_ATOMIC == 1018 && MPI_ERR_LASTCODE == 16383);
    CHECK(MPI_MODE_APPEND == 1 && MPI_MODE_NOSUCCEED == 16384 && MPI_ORDER_C == 12 && MPI_DISTRIBUTE_DFLT_DARG == 19);
    CHECK(MPI_COMBINER_NAMED == 101 && MPI_COMBINER_VALUE_INDEX == 117 && MPI_IDENT == 201 && MPI_SEEK_SET == 403);
    CHECK(MPI_KEYVAL_INVALID == 0 && MPI_TAG_UB == 501 && MPI_WIN_MODEL == 605 && MPI_BSEND_OVERHEAD == 512);
    CHECK((size_t)MPI_IN_PLACE == 1 && (size_t)MPI_BUFFER_AUTOMATIC == 2 && (size_t)MPI_WEIGHTS_EMPTY == 11);
}

static int number_in(MPI_Info info, const char *key) {
    char value[16] = "";
    int room = sizeof value, found;
    MPI_Info_get_string(info, key, &room, value, &found);
    return atoi(value);
}

static void queries(void) {
    int major, minor, truth, falsehood, is_set;
    MPI_Info info;
    MPI_Abi_get_version(&major, &minor);
    CHECK(major == MPI_ABI_VERSION && minor == MPI_ABI_SUBVERSION);
    MPI_Abi_get_info(&info);
    EXPECT(number_in(info, "mpi_aint_size"), sizeof(MPI_Aint));
    MPI_Abi_get_fortran_info(&info);
    EXPECT(number_in(info, "mpi_integer_size"), sizeof(MPI_Fint));
    EXPECT(MPI_Abi_set_fortran_info(info), MPI_SUCCESS);
    MPI_Info_set(info, "mpi_real_size", "8");
    EXPECT_ERROR(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI);
    MPI_Abi_get_fortran_booleans(sizeof truth, &truth, &falsehood, &is_set);
    CHECK(is_set && truth == 1 && falsehood == 0);
    EXPECT(MPI_Abi_set_fortran_booleans(sizeof truth, &truth, &falsehood), MPI_SUCCESS);
    truth = -1;
    EXPECT_ERROR(MPI_Abi_set_fortran_booleans(sizeof truth, &truth, &falsehood), MPI_ERR_ABI);
}

int main(int argc, char **argv) {
    values();
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    queries();
    return MPI_Finalize();
}
