/*
 * The large-count forms of the datatype calls, and pairs from MPI_Type_get_value_index.
 *
 * ranks: 1
 * variants: standard
 */
#include "check.h"

#define BIG ((MPI_Count)1 << 32)
#define COUNTS(...) (MPI_Count[]){__VA_ARGS__}
#define LIST(...) COUNTS(__VA_ARGS__), sizeof COUNTS(__VA_ARGS__) / sizeof(MPI_Count)

/* Also frees the type. */
static void expect(MPI_Datatype type, MPI_Count size, MPI_Count extent, const MPI_Count *counts, int length) {
    MPI_Count lb, got, ni, na, nc, nd, got_counts[8];
    MPI_Datatype inner;
    int combiner, ints[8], small;
    MPI_Type_size_c(type, &got);
    EXPECT(got, size);
    MPI_Type_get_extent_c(type, &lb, &got);
    EXPECT(got, extent);
    got = -1;
    MPI_Type_get_true_extent_c(type, &lb, &got);
    CHECK(size <= got && got <= extent);
    EXPECT_ERROR(MPI_Type_get_envelope(type, &small, &small, &small, &combiner), MPI_ERR_TYPE);
    MPI_Type_get_envelope_c(type, &ni, &na, &nc, &nd, &combiner);
    CHECK(na == 0 && nc == length && nd == 1);
    MPI_Type_get_contents_c(type, ni, 0, nc, 1, ints, NULL, got_counts, &inner);
    CHECK(inner == MPI_BYTE && memcmp(got_counts, counts, length * sizeof *counts) == 0);
    MPI_Type_free(&type);
}

static void constructors(void) {
    MPI_Datatype t;
    MPI_Type_contiguous_c(BIG, MPI_BYTE, &t);
    expect(t, BIG, BIG, LIST(BIG));
    MPI_Type_vector_c(BIG, 1, 2, MPI_BYTE, &t);
    expect(t, BIG, 2 * BIG - 1, LIST(BIG, 1, 2));
    MPI_Type_create_hvector_c(2, 1, BIG, MPI_BYTE, &t);
    expect(t, 2, BIG + 1, LIST(2, 1, BIG));
    MPI_Type_indexed_c(1, COUNTS(BIG), COUNTS(BIG), MPI_BYTE, &t);
    expect(t, BIG, BIG, LIST(1, BIG, BIG));
    MPI_Type_create_hindexed_c(2, COUNTS(1, BIG), COUNTS(0, 2), MPI_BYTE, &t);
    expect(t, BIG + 1, BIG + 2, LIST(2, 1, BIG, 0, 2));
    MPI_Type_create_indexed_block_c(2, 3, COUNTS(0, BIG), MPI_BYTE, &t);
    expect(t, 6, BIG + 3, LIST(2, 3, 0, BIG));
    MPI_Type_create_hindexed_block_c(1, BIG, COUNTS(5), MPI_BYTE, &t);
    expect(t, BIG, BIG, LIST(1, BIG, 5));
    MPI_Type_create_struct_c(1, COUNTS(BIG), COUNTS(-BIG), (MPI_Datatype[]){MPI_BYTE}, &t);
    expect(t, BIG, BIG, LIST(1, BIG, -BIG));
    MPI_Type_create_resized_c(MPI_BYTE, 0, BIG, &t);
    expect(t, 1, BIG, LIST(0, BIG));
    MPI_Type_create_subarray_c(1, COUNTS(2 * BIG), COUNTS(BIG), COUNTS(7), MPI_ORDER_C, MPI_BYTE, &t);
    expect(t, BIG, 2 * BIG, LIST(2 * BIG, BIG, 7));
    MPI_Type_create_darray_c(2, 1, 1, COUNTS(2 * BIG), (int[]){MPI_DISTRIBUTE_CYCLIC}, (int[]){4}, (int[]){2},
                             MPI_ORDER_C, MPI_BYTE, &t);
    expect(t, BIG, 2 * BIG, LIST(2 * BIG));
}

static void packing_and_counts(void) {
    MPI_Status status = {0};
    MPI_Count size, position = 0;
    char packed[4];
    short first = 0x0102, second = 0;
    int small;
    MPI_Pack_size_c(BIG, MPI_INT, MPI_COMM_SELF, &size);
    EXPECT(size, 4 * BIG);
    EXPECT(MPI_Pack_size(1 << 30, MPI_INT, MPI_COMM_SELF, &small), MPI_SUCCESS);
    EXPECT(small, MPI_UNDEFINED);
    MPI_Pack_external_size_c("external32", 3 * BIG, MPI_LONG, &size);
    EXPECT(size, 12 * BIG);
    MPI_Pack_c(&first, 1, MPI_SHORT, packed, 4, &position, MPI_COMM_SELF);
    MPI_Pack_external_c("external32", &first, 1, MPI_SHORT, packed, 4, &position);
    CHECK(position == 4 && memcmp(packed, "\2\1\1\2", 4) == 0);
    first = position = 0;
    MPI_Unpack_c(packed, 4, &position, &first, 1, MPI_SHORT, MPI_COMM_SELF);
    MPI_Unpack_external_c("external32", packed, 4, &position, &second, 1, MPI_SHORT);
    CHECK(first == 0x0102 && second == 0x0102);

    MPI_Status_set_elements_c(&status, MPI_INT, 2 * BIG);
    MPI_Get_count_c(&status, MPI_2INT, &size);
    EXPECT(size, BIG);
    MPI_Get_elements_c(&status, MPI_2INT, &size);
    EXPECT(size, 2 * BIG);
}

static void divide(void *in, void *inout, MPI_Count *count, MPI_Datatype *type) {
    CHECK(*count == 1 && *type == MPI_INT);
    *(int *)inout = *(int *)in / *(int *)inout;
}

static void operators(void) {
    int in = 12, inout = 4, ni, na, nd, combiner;
    MPI_Op op;
    MPI_Op_create_c(divide, 0, &op);
    MPI_Reduce_local_c(&in, &inout, 1, MPI_INT, op);
    EXPECT(inout, 3);
    MPI_Op_free(&op);

    struct { float value; long index; } mine[2] = {{1, BIG}, {2, 1}}, least[2] = {{1, BIG + 1}, {0, 9}};
    MPI_Datatype pair, parts[2];
    MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &pair);
    CHECK(pair == MPI_DOUBLE_INT);
    MPI_Type_get_value_index(MPI_DOUBLE, MPI_FLOAT, &pair);
    CHECK(pair == MPI_DATATYPE_NULL);
    MPI_Type_get_value_index(MPI_FLOAT, MPI_LONG, &pair);
    MPI_Reduce_local(mine, least, 2, pair, MPI_MINLOC);
    CHECK(least[0].index == BIG && least[1].index == 9);
    MPI_Type_get_envelope(pair, &ni, &na, &nd, &combiner);
    EXPECT(combiner, MPI_COMBINER_VALUE_INDEX);
    MPI_Type_get_contents(pair, 0, 0, 2, NULL, NULL, parts);
    CHECK(parts[0] == MPI_FLOAT && parts[1] == MPI_LONG);
    EXPECT_ERROR(MPI_Type_free(&pair), MPI_ERR_TYPE);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    constructors();
    packing_and_counts();
    operators();
    return MPI_Finalize();
}
