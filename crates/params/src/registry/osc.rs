//! Windows and their memory.

parameters! {
    "One-sided communication (osc)";

    /// Whether `MPI_Alloc_mem` gives memory that the host's other ranks can map, which makes a window on
    /// it as fast as an allocated one, and saves large messages a copy.
    ///
    /// A child that the rank forks then shares that memory, and gets no copy of it.
    SHARED_ALLOC_MEM: bool = flag("osc_shared_alloc_mem", "false");
}
