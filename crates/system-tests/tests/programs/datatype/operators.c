/*
 * Predefined operators agree with C's arithmetic, also through derived types; user operators see
 * their operands in order and the caller's own datatype handle.
 *
 * ranks: 1
 * variants: standard mpich openmpi
 */
#include <complex.h>
#include <stdbool.h>

#include "check.h"

enum { N = 77 };

#define TRY(ctype, type, op, result) do { \
    ctype in[N], inout[N]; \
    for (int i = 0; i < N; i++) in[i] = i % 7 - 2, inout[i] = i % 5 - 1; \
    MPI_Reduce_local(in, inout, N, type, op); \
    for (int i = 0; i < N; i++) { \
        ctype a = i % 7 - 2, b = i % 5 - 1; \
        CHECK(inout[i] == (ctype)(result), #op " on " #type ", element %d", i); \
    } \
} while (0)
#define ARITHMETIC(c, t) TRY(c, t, MPI_SUM, a + b); TRY(c, t, MPI_PROD, a * b)
#define ORDER(c, t) TRY(c, t, MPI_MAX, a > b ? a : b); TRY(c, t, MPI_MIN, a < b ? a : b)
#define LOGIC(c, t) TRY(c, t, MPI_LAND, a && b); TRY(c, t, MPI_LOR, a || b); TRY(c, t, MPI_LXOR, !a != !b)
#define BITS(c, t) TRY(c, t, MPI_BAND, a & b); TRY(c, t, MPI_BOR, a | b); TRY(c, t, MPI_BXOR, a ^ b)
#define REAL(c, t) ARITHMETIC(c, t); ORDER(c, t); LOGIC(c, t)
#define INTEGER(c, t) REAL(c, t); BITS(c, t)

#define PAIRS(ctype, type) do { \
    struct { ctype value; int index; } in[3] = {{1, 5}, {2, 5}, {3, 1}}, \
        most[3] = {{2, 6}, {2, 4}, {2, 4}}, least[3] = {{2, 6}, {2, 7}, {2, 4}}; \
    MPI_Reduce_local(in, most, 3, type, MPI_MAXLOC); \
    MPI_Reduce_local(in, least, 3, type, MPI_MINLOC); \
    CHECK(most[0].index == 6 && most[1].index == 4 && most[2].index == 1 && most[2].value == 3, #type); \
    CHECK(least[0].index == 5 && least[1].index == 5 && least[2].index == 4 && least[0].value == 1, #type); \
} while (0)

static MPI_Datatype alternate;

static void subtract(void *in, void *inout, int *count, MPI_Datatype *type) {
    CHECK(*type == alternate);
    for (int i = 0; i < *count; i++) ((int *)inout)[2 * i] = ((int *)in)[2 * i] - ((int *)inout)[2 * i];
}

static void derived_types_and_user_operators(void) {
    int in[4] = {10, 1, 20, 1}, inout[4] = {3, -1, 4, -1}, commutes;
    MPI_Op op;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &alternate);
    MPI_Type_commit(&alternate);
    MPI_Op_create(subtract, 0, &op);
    MPI_Op_commutative(op, &commutes);
    EXPECT(commutes, 0);
    MPI_Op_commutative(MPI_SUM, &commutes);
    EXPECT(commutes, 1);
    MPI_Reduce_local(in, inout, 2, alternate, op);
    CHECK(inout[0] == 7 && inout[1] == -1 && inout[2] == 16);
    MPI_Reduce_local(in, inout, 2, alternate, MPI_SUM);
    CHECK(inout[0] == 17 && inout[1] == -1 && inout[2] == 36);
    MPI_Op_free(&op);
    CHECK(op == MPI_OP_NULL);
    MPI_Type_free(&alternate);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    INTEGER(char, MPI_CHAR);
    INTEGER(unsigned char, MPI_BYTE);
    INTEGER(unsigned short, MPI_UNSIGNED_SHORT);
    INTEGER(int, MPI_INT);
    INTEGER(long long, MPI_LONG_LONG);
    INTEGER(MPI_Aint, MPI_AINT);
    REAL(float, MPI_FLOAT);
    REAL(double, MPI_DOUBLE_PRECISION);
    REAL(long double, MPI_LONG_DOUBLE);
    REAL(_Float128, MPI_REAL16);
    ARITHMETIC(float complex, MPI_C_FLOAT_COMPLEX);
    ARITHMETIC(long double complex, MPI_C_LONG_DOUBLE_COMPLEX);
    LOGIC(bool, MPI_C_BOOL);
    PAIRS(short, MPI_SHORT_INT);
    PAIRS(int, MPI_2INT);
    PAIRS(double, MPI_DOUBLE_INT);
    PAIRS(long double, MPI_LONG_DOUBLE_INT);
    derived_types_and_user_operators();

    double in = 1, inout = 2;
    MPI_Op sum = MPI_SUM;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Reduce_local(&in, &inout, 1, MPI_DOUBLE, MPI_BXOR), MPI_ERR_OP);
    EXPECT_ERROR(MPI_Reduce_local(MPI_IN_PLACE, &inout, 1, MPI_DOUBLE, MPI_SUM), MPI_ERR_BUFFER);
    EXPECT_ERROR(MPI_Op_free(&sum), MPI_ERR_OP);
    return MPI_Finalize();
}
