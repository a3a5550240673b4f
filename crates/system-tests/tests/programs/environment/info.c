/*
 * Info objects keep their keys in order, respect each face's limits, and work before MPI_Init.
 *
 * ranks: 2
 * variants: standard mpich openmpi
 */
#include "check.h"

static char value[MPI_MAX_INFO_VAL + 2];

static const char *value_of(MPI_Info info, const char *key) {
    int found;
    MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
    return found ? value : "(unset)";
}

static void editing(void) {
    MPI_Info info, copy;
    int count, length, found;
    MPI_Info_create(&info);
    MPI_Info_set(info, "zebra", "first");
    MPI_Info_set(info, "ant", "small");
    MPI_Info_set(info, "zebra", "striped");
    MPI_Info_dup(info, &copy);
    MPI_Info_delete(info, "ant");
    CHECK(strcmp(value_of(info, "ant"), "(unset)") == 0 && strcmp(value_of(copy, "ant"), "small") == 0);
    MPI_Info_get_nkeys(copy, &count);
    EXPECT(count, 2);
    MPI_Info_get_nthkey(copy, 0, value);
    CHECK(strcmp(value, "zebra") == 0);
    MPI_Info_get_valuelen(info, "zebra", &length, &found);
    CHECK(found && length == 7);
    MPI_Info_get(info, "zebra", 3, value, &found);
    CHECK(strcmp(value, "str") == 0);
#if MPI_VERSION >= 4
    length = 3;
    MPI_Info_get_string(info, "zebra", &length, value, &found);
    CHECK(found && length == 8 && strcmp(value, "st") == 0);
#endif
    MPI_Info_free(&info);
    MPI_Info_free(&copy);
    CHECK(info == MPI_INFO_NULL);
}

static void mistakes(void) {
    MPI_Info info, stale;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Info_create(&info);
    memset(value, 'x', MPI_MAX_INFO_VAL + 1);
    EXPECT_ERROR(MPI_Info_set(info, value, "long key"), MPI_ERR_INFO_KEY);
    EXPECT_ERROR(MPI_Info_set(info, "long value", value), MPI_ERR_INFO_VALUE);
    EXPECT_ERROR(MPI_Info_delete(info, "absent"), MPI_ERR_INFO_NOKEY);
    EXPECT_ERROR(MPI_Info_get_nthkey(info, 0, value), MPI_ERR_ARG);
    stale = info;
    MPI_Info_free(&info);
    EXPECT_ERROR(MPI_Info_set(stale, "key", "value"), MPI_ERR_INFO);
}

int main(int argc, char **argv) {
    editing();
    MPI_Init(&argc, &argv);
    CHECK(strcmp(value_of(MPI_INFO_ENV, "maxprocs"), "2") == 0);
#if MPI_VERSION >= 4
    MPI_Info environment;
    MPI_Info_create_env(argc, argv, &environment);
    CHECK(strstr(value_of(environment, "command"), "info") != NULL);
    MPI_Info_free(&environment);
#endif
    mistakes();
    return MPI_Finalize();
}
