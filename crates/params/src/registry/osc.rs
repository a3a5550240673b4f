//! Windows and their memory.

parameters! {
    "One-sided communication (osc)";

    /// Whether `MPI_Alloc_mem` gives memory that the host's other ranks can map, which makes a window on
    /// it as fast as an allocated one.
    ///
    /// Switch it off if a rank forks, and its child must have a copy of that memory and not share it.
    SHARED_ALLOC_MEM: bool = flag("osc_shared_alloc_mem", "true");
}
