/*
 * Packing in both representations, absolute addresses, and counts of items and elements.
 *
 * ranks: 1
 * variants: standard mpich openmpi
 */
#include "check.h"

static char letter = 'x';
static double number = -2.0;
static long big = 0x01020304;

/* Three variables, to be reached from MPI_BOTTOM. */
static MPI_Datatype scattered_type(void) {
    MPI_Aint places[3];
    MPI_Datatype type;
    MPI_Get_address(&letter, &places[0]);
    MPI_Get_address(&number, &places[1]);
    MPI_Get_address(&big, &places[2]);
    EXPECT(MPI_Aint_diff(places[2], places[1]), (char *)&big - (char *)&number);
    EXPECT(MPI_Aint_add(places[1], MPI_Aint_diff(places[2], places[1])), places[2]);
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, places, (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE, MPI_LONG}, &type);
    MPI_Type_commit(&type);
    return type;
}

static void native(MPI_Datatype type) {
    char packed[21];
    int size, position = 0, head = 42;
    MPI_Pack_size(2, type, MPI_COMM_WORLD, &size);
    EXPECT(size, 34);
    MPI_Pack(&head, 1, MPI_INT, packed, sizeof packed, &position, MPI_COMM_WORLD);
    MPI_Pack(MPI_BOTTOM, 1, type, packed, sizeof packed, &position, MPI_COMM_WORLD);
    EXPECT_ERROR(MPI_Pack(&head, 1, MPI_INT, packed, sizeof packed, &position, MPI_COMM_WORLD), MPI_ERR_TRUNCATE);
    EXPECT(position, 21);
    number = big = letter = position = head = 0;
    MPI_Unpack(packed, sizeof packed, &position, &head, 1, MPI_INT, MPI_COMM_WORLD);
    MPI_Unpack(packed, sizeof packed, &position, MPI_BOTTOM, 1, type, MPI_COMM_WORLD);
    CHECK(head == 42 && letter == 'x' && number == -2.0 && big == 0x01020304);
    EXPECT_ERROR(MPI_Unpack(packed, sizeof packed, &position, &head, 1, MPI_INT, MPI_COMM_WORLD), MPI_ERR_TRUNCATE);
}

static void external(MPI_Datatype type) {
    unsigned char packed[32];
    MPI_Aint size, position = 0;
    long double fraction = 1.5L;
    MPI_Pack_external_size("external32", 1, type, &size);
    EXPECT(size, 13);
    MPI_Pack_external("external32", MPI_BOTTOM, 1, type, packed, sizeof packed, &position);
    MPI_Pack_external("external32", &fraction, 1, MPI_LONG_DOUBLE, packed, sizeof packed, &position);
    EXPECT(position, 29);
    CHECK(memcmp(packed, "x\xc0\0\0\0\0\0\0\0\1\2\3\4\x3f\xff\x80\0", 17) == 0);
    fraction = number = big = letter = position = 0;
    MPI_Unpack_external("external32", packed, 29, &position, MPI_BOTTOM, 1, type);
    MPI_Unpack_external("external32", packed, 29, &position, &fraction, 1, MPI_LONG_DOUBLE);
    CHECK(letter == 'x' && number == -2.0 && big == 0x01020304 && fraction == 1.5L);
    EXPECT_ERROR(MPI_Pack_external_size("external64", 1, type, &size), MPI_ERR_UNSUPPORTED_DATAREP);
    big = 1L << 40, position = 0;
    EXPECT_ERROR(MPI_Pack_external("external32", &big, 1, MPI_LONG, packed, 4, &position), MPI_ERR_CONVERSION);
}

static void counts(MPI_Datatype type) {
    MPI_Status status;
    MPI_Datatype empty;
    MPI_Count large;
    int count;
    memset(&status, 0, sizeof status);
    MPI_Status_set_elements(&status, type, 5);
    MPI_Get_count(&status, MPI_BYTE, &count);
    EXPECT(count, 17 + 9);
    MPI_Get_count(&status, type, &count);
    EXPECT(count, MPI_UNDEFINED);
    MPI_Get_elements(&status, type, &count);
    EXPECT(count, 5);
    MPI_Get_elements(&status, MPI_INT, &count);
    EXPECT(count, MPI_UNDEFINED);

    MPI_Status_set_elements_x(&status, type, 3LL << 30);
    MPI_Get_elements_x(&status, type, &large);
    EXPECT(large, 3LL << 30);
    MPI_Get_elements(&status, type, &count);
    EXPECT(count, MPI_UNDEFINED);
    MPI_Get_count(&status, type, &count);
    EXPECT(count, 1 << 30);

    MPI_Type_contiguous(0, MPI_INT, &empty);
    MPI_Type_commit(&empty);
    MPI_Status_set_elements(&status, MPI_INT, 0);
    MPI_Get_count(&status, empty, &count);
    EXPECT(count, 0);
    MPI_Type_free(&empty);
}

static void sizes_beyond_int(void) {
    MPI_Datatype huge;
    MPI_Count lb, large;
    int size;
    MPI_Type_vector(1 << 30, 1, 2, MPI_DOUBLE, &huge);
    MPI_Type_size(huge, &size);
    EXPECT(size, MPI_UNDEFINED);
    MPI_Type_size_x(huge, &large);
    EXPECT(large, 8LL << 30);
    MPI_Type_get_extent_x(huge, &lb, &large);
    CHECK(lb == 0 && large == (16LL << 30) - 8);
    large = -1;
    MPI_Type_get_true_extent_x(huge, &lb, &large);
    CHECK(lb == 0 && large == (16LL << 30) - 8);
    MPI_Type_free(&huge);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Datatype type = scattered_type();
    native(type);
    external(type);
    counts(type);
    sizes_beyond_int();
    MPI_Type_free(&type);
    return MPI_Finalize();
}
