/*
 * The types that differ between processors are the compiler's: `long double` with all its digits, and `char`
 * with or without a sign.
 *
 * ranks: 2
 */
#include "check.h"

#include <complex.h>
#include <float.h>
#include <limits.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank = world_rank(), size;
    MPI_Type_size(MPI_LONG_DOUBLE, &size);
    EXPECT(size, sizeof(long double));

    long double mine = rank ? LDBL_EPSILON : 1, sum, back;
    MPI_Allreduce(&mine, &sum, 1, MPI_LONG_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    CHECK(sum == 1 + LDBL_EPSILON);

    long double complex factor = rank ? I : sum, product;
    MPI_Allreduce(&factor, &product, 1, MPI_C_LONG_DOUBLE_COMPLEX, MPI_PROD, MPI_COMM_WORLD);
    CHECK(product == sum * I);

    struct {
        long double value;
        int index;
    } pair = {rank ? sum : 1, rank}, best;
    MPI_Allreduce(&pair, &best, 1, MPI_LONG_DOUBLE_INT, MPI_MAXLOC, MPI_COMM_WORLD);
    CHECK(best.value == sum && best.index == 1);

    unsigned char packed[16];
    MPI_Aint written = 0, read = 0;
    MPI_Pack_external("external32", &sum, 1, MPI_LONG_DOUBLE, packed, sizeof packed, &written);
    CHECK(packed[0] == 0x3f && packed[1] == 0xff && packed[2] == 0);
    MPI_Unpack_external("external32", packed, sizeof packed, &read, &back, 1, MPI_LONG_DOUBLE);
    CHECK(back == sum);

    char letter = rank ? (char)0x80 : 1, largest;
    MPI_Allreduce(&letter, &largest, 1, MPI_CHAR, MPI_MAX, MPI_COMM_WORLD);
    EXPECT(largest, CHAR_MIN == 0 ? 0x80 : 1);
    return MPI_Finalize();
}
