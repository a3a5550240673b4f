/*
 * The same as short_accesses.c, for an origin whose waits sleep at once.
 *
 * ranks: 2
 * variants: standard
 * options: --mca mpi_wait_spin_us 0 --mca mpi_wait_sleep_after_us 0
 */
#include "short_accesses.c"
