/* Linked into every test program: the system's MPI must not pass a test in Ferry's place. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C"
#endif
int PMPI_Get_library_version(char *version, int *length);

__attribute__((constructor)) static void require_ferry(void) {
    static char version[8192];
    int length;
    PMPI_Get_library_version(version, &length);
    if (strncmp(version, "Ferry MPI", 9) != 0) {
        fprintf(stderr, "this test loaded %.40s in place of Ferry MPI\n", version);
        _exit(97);
    }
}
