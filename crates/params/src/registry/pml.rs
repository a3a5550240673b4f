//! Matching and the point-to-point protocols.

parameters! {
    "Point-to-point messages (pml)";

    /// How much data a rank holds for messages it has not yet asked for. Past this, sends to it wait for
    /// their receive. If the rank then waits or polls for something else and takes none of their messages,
    /// the budget grows, with a warning.
    ///
    /// Raise it to spare a program that sends far ahead of its receives those short pauses. Lower it when memory is short.
    UNMATCHED_BUDGET: usize = size("pml_unmatched_budget", "64m");

    /// How many communicators a rank may have at once. Each open file holds one. A call that would
    /// make another fails with `MPI_ERR_NO_MEM`.
    ///
    /// Raise it for a program that needs more. Lower it to find a loop that never frees them.
    MAX_COMMUNICATORS: usize = count("mpi_max_communicators", "1048576").min(8).max((1 << 23) - 1);
}
