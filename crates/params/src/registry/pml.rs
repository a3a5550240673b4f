//! Matching and the point-to-point protocols.

parameters! {
    "Point-to-point messages (pml)";

    /// How much data a rank holds for messages it has not yet asked for. Past this, sends to it wait for
    /// their receive.
    ///
    /// Raise it for a program that sends far ahead of its receives. Lower it when memory is short.
    UNMATCHED_BUDGET: usize = size("pml_unmatched_budget", "64m");
}
