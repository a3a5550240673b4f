/* Every way to make a communicator, and what one can be asked.
 *
 * ranks: 4 7
 * variants: standard tcp
 */
#include "check.h"

static int me, size;
static MPI_Group world;

/* Checks that ranks are those of the world from `first` by `step`, and frees the communicator. */
static void holds(MPI_Comm *comm, int first, int step, int count) {
    int rank, actual, members[32];
    MPI_Comm_rank(*comm, &rank);
    MPI_Comm_size(*comm, &actual);
    CHECK(actual == count && first + rank * step == me);
    MPI_Allgather(&me, 1, MPI_INT, members, 1, MPI_INT, *comm);
    for (int r = 0; r < count; r++) CHECK(members[r] == first + r * step);
    MPI_Comm_free(comm);
    CHECK(*comm == MPI_COMM_NULL);
}

static int compared(MPI_Comm a, MPI_Comm b) {
    int result;
    MPI_Comm_compare(a, b, &result);
    return result;
}

static int with_parity(int parity) { return (size + 1 - parity) / 2; }

static MPI_Group group_of_parity(int parity) {
    MPI_Group group;
    MPI_Group_range_incl(world, 1, (int[][3]){{parity, size - 1, 2}}, &group);
    return group;
}

static int hint_is(MPI_Comm comm, const char *key, const char *expected) {
    MPI_Info info;
    char text[32];
    int length = sizeof text, found;
    MPI_Comm_get_info(comm, &info);
    MPI_Info_get_string(info, key, &length, text, &found);
    MPI_Info_free(&info);
    return found && strcmp(text, expected) == 0;
}

static void duplicates(void) {
    MPI_Comm copies[4];
    MPI_Request requests[2];
    MPI_Info info;
    char name[MPI_MAX_OBJECT_NAME];
    int length, got;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    MPI_Comm_idup(MPI_COMM_WORLD, &copies[0], &requests[0]);
    MPI_Comm_idup_with_info(MPI_COMM_WORLD, info, &copies[1], &requests[1]);
    MPI_Comm_dup(MPI_COMM_WORLD, &copies[2]);
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &copies[3]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int c = 0; c < 4; c++) CHECK(hint_is(copies[c], "mpi_assert_no_any_tag", "true") == c % 2);
    MPI_Comm_set_info(copies[0], info);
    CHECK(hint_is(copies[0], "mpi_assert_no_any_tag", "true"));
    MPI_Info_free(&info);

    MPI_Comm_get_name(MPI_COMM_WORLD, name, &length);
    CHECK(strcmp(name, "MPI_COMM_WORLD") == 0 && length == 14);
    MPI_Comm_get_name(copies[2], name, &length);
    CHECK(length == 0);
    MPI_Comm_set_name(copies[2], "ocean");
    MPI_Comm_get_name(copies[2], name, &length);
    CHECK(strcmp(name, "ocean") == 0);

    CHECK(compared(copies[0], copies[0]) == MPI_IDENT);
    CHECK(compared(copies[0], copies[1]) == MPI_CONGRUENT);
    CHECK(compared(copies[0], MPI_COMM_SELF) == MPI_UNEQUAL);
    for (int c = 0; c < 4 && me == 0; c++) MPI_Send(&c, 1, MPI_INT, 1, 0, copies[c]);
    for (int c = 3; c >= 0 && me == 1; c--) {
        MPI_Recv(&got, 1, MPI_INT, 0, 0, copies[c], MPI_STATUS_IGNORE);
        CHECK(got == c);
    }
    for (int c = 0; c < 4; c++) holds(&copies[c], 0, 1, size);
}

static void subsets(void) {
    MPI_Comm made;
    MPI_Group mine = group_of_parity(me % 2);
    MPI_Comm_split(MPI_COMM_WORLD, 5, -me, &made);
    CHECK(compared(made, MPI_COMM_WORLD) == MPI_SIMILAR);
    holds(&made, size - 1, -1, size);
    MPI_Comm_split(MPI_COMM_WORLD, me == 0 ? MPI_UNDEFINED : 0, 0, &made);
    if (me == 0) CHECK(made == MPI_COMM_NULL);
    else holds(&made, 1, 1, size - 1);
    MPI_Comm_create(MPI_COMM_WORLD, mine, &made);
    holds(&made, me % 2, 2, with_parity(me % 2));
    MPI_Comm_create(MPI_COMM_WORLD, MPI_GROUP_EMPTY, &made);
    CHECK(made == MPI_COMM_NULL);
    for (int round = 0; round < 1 + me % 2; round++) {
        MPI_Comm_create_group(MPI_COMM_WORLD, mine, 9, &made);
        holds(&made, me % 2, 2, with_parity(me % 2));
        MPI_Comm_create_from_group(mine, "org.example.half", MPI_INFO_NULL, MPI_ERRORS_RETURN, &made);
        EXPECT_ERROR(MPI_Bcast(&round, 1, MPI_INT, size, made), MPI_ERR_ROOT);
        holds(&made, me % 2, 2, with_parity(me % 2));
    }
    MPI_Group_free(&mine);
}

static void by_hardware(void) {
    MPI_Comm shared, made;
    MPI_Info info;
    char key[MPI_MAX_INFO_KEY + 1];
    int keys, count;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &shared);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_UNDEFINED, 0, MPI_INFO_NULL, &made);
    CHECK(made == MPI_COMM_NULL);
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_hw_resource_type", "mpi_shared_memory");
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &made);
    CHECK(compared(made, shared) == MPI_CONGRUENT);
    MPI_Comm_free(&made);
    MPI_Info_set(info, "mpi_hw_resource_type", "teapot");
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_RESOURCE_GUIDED, 0, info, &made);
    CHECK(made == MPI_COMM_NULL);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_UNGUIDED, 0, MPI_INFO_NULL, &made);
    if (made != MPI_COMM_NULL) {
        MPI_Comm_size(made, &count);
        CHECK(count < size);
        MPI_Comm_free(&made);
    }
    MPI_Info_free(&info);
    MPI_Get_hw_resource_info(&info);
    MPI_Info_get_nkeys(info, &keys);
    CHECK(keys > 0);
    MPI_Info_get_nthkey(info, 0, key);
    CHECK(strstr(key, "://"));
    MPI_Info_free(&info);
    MPI_Comm_free(&shared);
}

/* Checks that even and odd ranks of the world face each other, and frees the communicator. */
static void faces(MPI_Comm *both) {
    MPI_Group remote, expected = group_of_parity(1 - me % 2);
    int inter, count, result, members[32];
    MPI_Comm_test_inter(*both, &inter);
    MPI_Comm_remote_size(*both, &count);
    MPI_Comm_remote_group(*both, &remote);
    MPI_Group_compare(remote, expected, &result);
    CHECK(inter && count == with_parity(1 - me % 2) && result == MPI_IDENT);
    MPI_Allgather(&me, 1, MPI_INT, members, 1, MPI_INT, *both);
    for (int r = 0; r < count; r++) CHECK(members[r] == 2 * r + 1 - me % 2);
    MPI_Group_free(&remote);
    MPI_Group_free(&expected);
    MPI_Comm_free(both);
}

static void between_groups(void) {
    MPI_Comm half, both, made;
    MPI_Group mine = group_of_parity(me % 2), theirs = group_of_parity(1 - me % 2);
    int rank, count;
    MPI_Comm_split(MPI_COMM_WORLD, me % 2, 0, &half);
    MPI_Intercomm_create(half, 1, MPI_COMM_WORLD, 3 - me % 2, 4, &both);
    MPI_Comm_dup(both, &made);
    CHECK(compared(made, both) == MPI_CONGRUENT && compared(made, half) == MPI_UNEQUAL);
    faces(&made);
    MPI_Comm_create(both, mine, &made);
    faces(&made);
    MPI_Intercomm_create_from_groups(mine, 1, theirs, 1, "org.example.both", MPI_INFO_NULL, MPI_ERRORS_RETURN, &made);
    faces(&made);

    MPI_Comm_split(both, me / 2, 0, &made);
    CHECK((made == MPI_COMM_NULL) == ((me ^ 1) >= size));
    if (made != MPI_COMM_NULL) {
        MPI_Sendrecv(&me, 1, MPI_INT, 0, 0, &rank, 1, MPI_INT, 0, 0, made, MPI_STATUS_IGNORE);
        CHECK(rank == (me ^ 1));
        MPI_Comm_free(&made);
    }
    MPI_Intercomm_merge(both, me % 2 == 0, &made);
    MPI_Comm_rank(made, &rank);
    CHECK(rank == me / 2 + (me % 2 == 0 ? with_parity(1) : 0));
    MPI_Comm_free(&made);
    MPI_Intercomm_merge(both, 0, &made);
    MPI_Comm_rank(made, &rank);
    MPI_Allreduce(&rank, &count, 1, MPI_INT, MPI_SUM, made);
    CHECK(count == size * (size - 1) / 2);
    MPI_Comm_free(&made);

    MPI_Comm_set_errhandler(both, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Scan(&me, &count, 1, MPI_INT, MPI_SUM, both), MPI_ERR_COMM);
    faces(&both);
    MPI_Comm_free(&half);
    MPI_Group_free(&mine);
    MPI_Group_free(&theirs);
}

int main(int argc, char **argv) {
    MPI_Comm predefined = MPI_COMM_WORLD;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    duplicates();
    subsets();
    by_hardware();
    between_groups();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Comm_free(&predefined), MPI_ERR_COMM);
    EXPECT_ERROR(MPI_Comm_remote_size(MPI_COMM_WORLD, &size), MPI_ERR_COMM);
    MPI_Group_free(&world);
    MPI_Finalize();
    return 0;
}
