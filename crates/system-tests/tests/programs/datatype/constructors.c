/*
 * Each constructor selects the ints that the standard says, has the right bounds, and decodes to
 * the arguments it was given.
 *
 * ranks: 1
 * variants: standard mpich openmpi
 */
#include "check.h"

#define INTS(...) (int[]){__VA_ARGS__}
#define AINTS(...) (MPI_Aint[]){__VA_ARGS__}
#define LIST(...) INTS(__VA_ARGS__), sizeof INTS(__VA_ARGS__) / sizeof(int)

/* Packs from an array whose ints are their own indexes. Bounds are in ints. */
static void expect_layout(MPI_Datatype type, int lb, int extent, const int *want, int count) {
    int source[64], packed[64], position = 0, size, low = want[0], high = want[0];
    MPI_Aint got_lb, got_extent;
    for (int i = 0; i < 64; i++) source[i] = i;
    EXPECT(MPI_Type_commit(&type), MPI_SUCCESS);
    MPI_Pack(source, 1, type, packed, sizeof packed, &position, MPI_COMM_SELF);
    MPI_Type_size(type, &size);
    EXPECT(size, 4 * count);
    EXPECT(position, size);
    for (int i = 0; i < count; i++) {
        EXPECT(packed[i], want[i], "int %d", i);
        if (want[i] < low) low = want[i];
        if (want[i] > high) high = want[i];
    }
    MPI_Type_get_extent(type, &got_lb, &got_extent);
    EXPECT(got_lb, 4 * lb);
    EXPECT(got_extent, 4 * extent);
    MPI_Type_get_true_extent(type, &got_lb, &got_extent);
    EXPECT(got_lb, 4 * low);
    EXPECT(got_extent, 4 * (high + 1 - low));
}

/* Also frees the type. */
static void expect_contents(MPI_Datatype type, int combiner, const int *ints, int int_count,
                            const MPI_Aint *addresses, int address_count) {
    int ni, na, nd, got_combiner, got_ints[16];
    MPI_Aint got_addresses[4];
    MPI_Datatype types[4];
    MPI_Type_get_envelope(type, &ni, &na, &nd, &got_combiner);
    EXPECT(got_combiner, combiner);
    EXPECT(ni, int_count);
    EXPECT(na, address_count);
    MPI_Type_get_contents(type, ni, na, nd, got_ints, got_addresses, types);
    for (int i = 0; i < ni; i++) EXPECT(got_ints[i], ints[i], "integer %d", i);
    for (int i = 0; i < na; i++) EXPECT(got_addresses[i], addresses[i], "address %d", i);
    CHECK(nd > 0 && types[nd - 1] == MPI_INT);
    MPI_Type_free(&type);
    CHECK(type == MPI_DATATYPE_NULL);
}

static void lists(void) {
    MPI_Datatype t;
    MPI_Type_contiguous(3, MPI_INT, &t);
    expect_layout(t, 0, 3, LIST(0, 1, 2));
    expect_contents(t, MPI_COMBINER_CONTIGUOUS, LIST(3), NULL, 0);
    MPI_Type_vector(2, 2, 5, MPI_INT, &t);
    expect_layout(t, 0, 7, LIST(0, 1, 5, 6));
    expect_contents(t, MPI_COMBINER_VECTOR, LIST(2, 2, 5), NULL, 0);
    MPI_Type_create_hvector(3, 1, 8, MPI_INT, &t);
    expect_layout(t, 0, 5, LIST(0, 2, 4));
    expect_contents(t, MPI_COMBINER_HVECTOR, LIST(3, 1), AINTS(8), 1);
    MPI_Type_indexed(3, INTS(2, 0, 1), INTS(6, 40, 1), MPI_INT, &t);
    expect_layout(t, 1, 7, LIST(6, 7, 1));
    expect_contents(t, MPI_COMBINER_INDEXED, LIST(3, 2, 0, 1, 6, 40, 1), NULL, 0);
    MPI_Type_create_hindexed(2, INTS(1, 2), AINTS(16, 0), MPI_INT, &t);
    expect_layout(t, 0, 5, LIST(4, 0, 1));
    expect_contents(t, MPI_COMBINER_HINDEXED, LIST(2, 1, 2), AINTS(16, 0), 2);
    MPI_Type_create_indexed_block(3, 1, INTS(9, 2, 4), MPI_INT, &t);
    expect_layout(t, 2, 8, LIST(9, 2, 4));
    expect_contents(t, MPI_COMBINER_INDEXED_BLOCK, LIST(3, 1, 9, 2, 4), NULL, 0);
    MPI_Type_create_hindexed_block(2, 2, AINTS(4, 20), MPI_INT, &t);
    expect_layout(t, 1, 6, LIST(1, 2, 5, 6));
    expect_contents(t, MPI_COMBINER_HINDEXED_BLOCK, LIST(2, 2), AINTS(4, 20), 2);
    MPI_Type_create_struct(2, INTS(1, 2), AINTS(12, 0), (MPI_Datatype[]){MPI_FLOAT, MPI_INT}, &t);
    expect_layout(t, 0, 4, LIST(3, 0, 1));
    expect_contents(t, MPI_COMBINER_STRUCT, LIST(2, 1, 2), AINTS(12, 0), 2);
    MPI_Type_create_resized(MPI_INT, -4, 12, &t);
    expect_layout(t, -1, 3, LIST(0));
    expect_contents(t, MPI_COMBINER_RESIZED, NULL, 0, AINTS(-4, 12), 2);
    MPI_Type_dup(MPI_INT, &t);
    expect_layout(t, 0, 1, LIST(0));
    expect_contents(t, MPI_COMBINER_DUP, NULL, 0, NULL, 0);
}

static void arrays(void) {
    MPI_Datatype t;
    MPI_Type_create_subarray(2, INTS(3, 4), INTS(2, 2), INTS(1, 0), MPI_ORDER_C, MPI_INT, &t);
    expect_layout(t, 0, 12, LIST(4, 5, 8, 9));
    expect_contents(t, MPI_COMBINER_SUBARRAY, LIST(2, 3, 4, 2, 2, 1, 0, MPI_ORDER_C), NULL, 0);
    MPI_Type_create_darray(4, 2, 2, INTS(3, 5), INTS(MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC),
                           INTS(MPI_DISTRIBUTE_DFLT_DARG, 2), INTS(2, 2), MPI_ORDER_FORTRAN, MPI_INT, &t);
    expect_layout(t, 0, 15, LIST(2, 5, 14));
    expect_contents(t, MPI_COMBINER_DARRAY,
                    LIST(4, 2, 2, 3, 5, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC,
                         MPI_DISTRIBUTE_DFLT_DARG, 2, 2, 2, MPI_ORDER_FORTRAN), NULL, 0);
}

static void inner_types_outlive_their_handles(void) {
    MPI_Datatype inner, outer, decoded;
    int count;
    MPI_Type_vector(2, 1, 3, MPI_INT, &inner);
    MPI_Type_contiguous(2, inner, &outer);
    MPI_Type_free(&inner);
    expect_layout(outer, 0, 8, LIST(0, 3, 4, 7));
    MPI_Type_get_contents(outer, 1, 0, 1, &count, NULL, &decoded);
    MPI_Type_free(&outer);
    expect_contents(decoded, MPI_COMBINER_VECTOR, LIST(2, 1, 3), NULL, 0);
}

static void fortran_kinds(void) {
    MPI_Datatype t, again;
    int size, ints[2];
    MPI_Type_create_f90_integer(10, &t);
    MPI_Type_size(t, &size);
    EXPECT(size, 8);
    MPI_Type_create_f90_complex(7, 37, &t);
    MPI_Type_size(t, &size);
    EXPECT(size, 16);
    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &t);
    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &again);
    CHECK(t == again);
    MPI_Type_get_contents(t, 2, 0, 0, ints, NULL, NULL);
    CHECK(ints[0] == 7 && ints[1] == MPI_UNDEFINED);
    double in = 1.5, sum = 2;
    MPI_Reduce_local(&in, &sum, 1, t, MPI_SUM);
    CHECK(sum == 3.5);
    MPI_Type_match_size(MPI_TYPECLASS_REAL, 8, &t);
    CHECK(t == MPI_REAL8);
}

static void names(void) {
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Datatype t;
    MPI_Type_get_name(MPI_DOUBLE_INT, name, &length);
    CHECK(strcmp(name, "MPI_DOUBLE_INT") == 0 && length == 14);
    MPI_Type_contiguous(1, MPI_INT, &t);
    MPI_Type_get_name(t, name, &length);
    EXPECT(length, 0);
    MPI_Type_set_name(t, "cell");
    MPI_Type_get_name(t, name, &length);
    CHECK(strcmp(name, "cell") == 0);
    MPI_Type_free(&t);
}

static void mistakes(void) {
    MPI_Datatype t = MPI_INT, freed;
    int size;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Type_free(&t), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Type_contiguous(-1, MPI_INT, &t), MPI_ERR_COUNT);
    EXPECT_ERROR(MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &t), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Type_indexed(1, INTS(-1), INTS(0), MPI_INT, &t), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_create_subarray(1, INTS(4), INTS(2), INTS(3), MPI_ORDER_C, MPI_INT, &t), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_create_darray(3, 0, 1, INTS(4), INTS(MPI_DISTRIBUTE_CYCLIC), INTS(1), INTS(2),
                                        MPI_ORDER_C, MPI_INT, &t), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_create_hvector(5, 1, (MPI_Aint)1 << 62, MPI_INT, &t), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_create_f90_real(99, 1, &t), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_match_size(MPI_TYPECLASS_INTEGER, 3, &t), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_get_contents(MPI_INT, 0, 0, 0, NULL, NULL, NULL), MPI_ERR_TYPE);
    MPI_Type_contiguous(2, MPI_INT, &t);
    EXPECT_ERROR(MPI_Type_get_contents(t, 0, 0, 1, NULL, NULL, &freed), MPI_ERR_ARG);
    freed = t;
    MPI_Type_free(&t);
    EXPECT_ERROR(MPI_Type_size(freed, &size), MPI_ERR_TYPE);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    lists();
    arrays();
    inner_types_outlive_their_handles();
    fortran_kinds();
    names();
    mistakes();
    return MPI_Finalize();
}
