/*
 * So does the large-count form of each.
 *
 * ranks: 2
 * variants: standard mpich
 */
#define CALL(name) MPI_File_##name##_c
#include "access.h"
