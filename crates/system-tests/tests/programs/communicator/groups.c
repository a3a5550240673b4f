/* Group operations, and what they refuse.
 *
 * ranks: 6
 * variants: standard mpich openmpi
 */
#include "check.h"

static MPI_Group world;

/* Checks the members, as ranks of the world, and frees the group. */
#define HOLDS(group, ...) holds(group, sizeof((int[]){__VA_ARGS__}) / sizeof(int), (int[]){__VA_ARGS__})
static void holds(MPI_Group *group, int count, const int *members) {
    int size, rank, me, expected = MPI_UNDEFINED, translated[6];
    MPI_Group_size(*group, &size);
    CHECK(size == count);
    MPI_Group_translate_ranks(*group, count, (int[]){0, 1, 2, 3, 4, 5}, world, translated);
    CHECK(memcmp(translated, members, count * sizeof(int)) == 0);
    MPI_Group_rank(world, &me);
    MPI_Group_rank(*group, &rank);
    for (int i = 0; i < count; i++) expected = members[i] == me ? i : expected;
    CHECK(rank == expected);
    MPI_Group_free(group);
    CHECK(*group == MPI_GROUP_NULL);
}

static int compared(MPI_Group a, MPI_Group b) {
    int result;
    MPI_Group_compare(a, b, &result);
    return result;
}

int main(int argc, char **argv) {
    MPI_Group a, b, made;
    int translated[3];
    MPI_Init(&argc, &argv);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 3, (int[]){4, 1, 2}, &a);
    MPI_Group_excl(world, 3, (int[]){3, 0, 1}, &b);
    MPI_Group_union(a, b, &made);
    HOLDS(&made, 4, 1, 2, 5);
    MPI_Group_intersection(a, b, &made);
    HOLDS(&made, 4, 2);
    MPI_Group_difference(b, a, &made);
    HOLDS(&made, 5);
    MPI_Group_difference(a, world, &made);
    CHECK(made == MPI_GROUP_EMPTY);
    MPI_Group_free(&made);
    MPI_Group_range_incl(world, 2, (int[][3]){{5, 0, -2}, {0, 3, 2}}, &made);
    HOLDS(&made, 5, 3, 1, 0, 2);
    MPI_Group_range_excl(world, 1, (int[][3]){{1, 5, 3}}, &made);
    HOLDS(&made, 0, 2, 3, 5);

    MPI_Group_translate_ranks(world, 3, (int[]){1, 0, MPI_PROC_NULL}, a, translated);
    CHECK(translated[0] == 1 && translated[1] == MPI_UNDEFINED && translated[2] == MPI_PROC_NULL);
    MPI_Group_range_incl(world, 1, (int[][3]){{5, 0, -1}}, &made);
    CHECK(compared(made, world) == MPI_SIMILAR);
    CHECK(compared(a, a) == MPI_IDENT && compared(a, b) == MPI_UNEQUAL);
    HOLDS(&made, 5, 4, 3, 2, 1, 0);

    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Group_incl(world, 2, (int[]){1, 1}, &made), MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Group_excl(world, 1, (int[]){6}, &made), MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Group_range_incl(world, 1, (int[][3]){{0, 3, 0}}, &made), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Group_translate_ranks(a, 1, (int[]){3}, world, translated), MPI_ERR_RANK);
    HOLDS(&a, 4, 1, 2);
    HOLDS(&b, 2, 4, 5);
    MPI_Group_free(&world);
    MPI_Finalize();
    return 0;
}
