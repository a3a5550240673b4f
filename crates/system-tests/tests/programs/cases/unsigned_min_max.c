/*
 * MPI_MIN and MPI_MAX compare unsigned types as unsigned: all ones is the largest value, not -1.
 * Short and long vectors are both tried, since they often take different code.
 *
 * ranks: 3
 * variants: standard mpich openmpi tcp tiny small_shm
 */
#include "check.h"
#include <limits.h>
#include <stdint.h>

static int rank;

/* In element i, rank i % 3 offers 0 and the others all ones. */
#define CHECK_TYPE(ctype, datatype, n) do { \
    ctype mine[n], least[n], most[n], ones = (ctype)-1; \
    for (int i = 0; i < n; i++) mine[i] = i % 3 == rank ? 0 : ones, least[i] = most[i] = 1; \
    MPI_Reduce(mine, least, n, datatype, MPI_MIN, 0, MPI_COMM_WORLD); \
    MPI_Reduce(mine, most, n, datatype, MPI_MAX, 0, MPI_COMM_WORLD); \
    for (int i = 0; i < n && rank == 0; i++) { \
        EXPECT(least[i], 0, "minimum of %d " #ctype ", element %d", n, i); \
        EXPECT(most[i], ones, "maximum of %d " #ctype ", element %d", n, i); \
    } \
} while (0)

#define CHECK(ctype, datatype) do { \
    CHECK_TYPE(ctype, datatype, 2); \
    CHECK_TYPE(ctype, datatype, 259); \
} while (0)

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    EXPECT(size, 3, "number of ranks");

    CHECK(unsigned long, MPI_UNSIGNED_LONG);
    CHECK(uint8_t, MPI_UINT8_T);
    CHECK(uint16_t, MPI_UINT16_T);
    CHECK(unsigned, MPI_UNSIGNED);
    CHECK(uint64_t, MPI_UINT64_T);

    unsigned long value = rank == 2 ? 0 : ULONG_MAX;
#if MPI_VERSION >= 4
    MPI_Allreduce_c(MPI_IN_PLACE, &value, 1, MPI_UNSIGNED_LONG, MPI_MIN, MPI_COMM_WORLD);
#else
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_UNSIGNED_LONG, MPI_MIN, MPI_COMM_WORLD);
#endif
    EXPECT(value, 0, "in-place minimum");

    MPI_Finalize();
    return 0;
}
