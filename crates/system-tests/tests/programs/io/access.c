/*
 * Every data access call moves the right bytes and the right file pointer.
 *
 * ranks: 1 3
 */
#define CALL(name) MPI_File_##name
#include "access.h"
