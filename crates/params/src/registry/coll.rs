//! Collective operations.

parameters! {
    "Collectives (coll)";

    /// Makes the bits of a reduction depend only on its operands and the number of ranks: not on the
    /// count, the placement or the transport.
    ///
    /// Set it to compare floating-point results between runs on different hosts. Reductions that span
    /// hosts get slower.
    REPRODUCIBLE: bool = flag("coll_reproducible", "false");

    /// Refuses three things that the standard forbids but some libraries let pass: one buffer for
    /// sending and receiving, arithmetic on `MPI_BYTE`, and a collective with less data than room.
    ///
    /// Set it to keep a program portable.
    STRICT: bool = flag("coll_strict", "false");

    /// Whether collectives work within each host first, so that only one rank of it uses the network.
    ///
    /// Switch it off if one rank cannot fill a host's network links.
    HIERARCHY: bool = flag("coll_hierarchy", "true");

    /// The radix of k-nomial trees.
    ///
    /// Raise it on networks whose latency is high compared with the cost of starting a message.
    RADIX: usize = count("coll_knomial_radix", "4").min(2).max(1024);

    /// The size of the segments that the `ring` broadcast and scan pass along.
    ///
    /// Smaller segments fill the pipeline sooner; larger ones cost less for each byte.
    SEGMENT_SIZE: usize = size("coll_segment_size", "64k").min(1024);

    /// The algorithm for barriers.
    ///
    /// Name one to compare it with the automatic choice (see docs/collectives.md).
    BARRIER: &str = choice("coll_barrier_algorithm", &["auto", "flat", "binomial", "knomial", "bruck"]);

    /// The algorithm for broadcasts.
    ///
    /// Name one to compare it with the automatic choice (see docs/collectives.md).
    BCAST: &str = choice("coll_bcast_algorithm", &["auto", "flat", "binomial", "knomial", "halving", "ring"]);

    /// The algorithm for `MPI_Gather`.
    ///
    /// Name one to compare it with the automatic choice (see docs/collectives.md).
    GATHER: &str = choice("coll_gather_algorithm", &["auto", "flat", "binomial", "knomial"]);

    /// The algorithm for `MPI_Scatter`.
    ///
    /// Name one to compare it with the automatic choice (see docs/collectives.md).
    SCATTER: &str = choice("coll_scatter_algorithm", &["auto", "flat", "binomial", "knomial"]);

    /// The algorithm for `MPI_Allgather` and its v form.
    ///
    /// Name one to compare it with the automatic choice (see docs/collectives.md).
    ALLGATHER: &str = choice("coll_allgather_algorithm", &["auto", "flat", "ring", "bruck", "pairwise"]);

    /// The algorithm for `MPI_Alltoall` and its v and w forms.
    ///
    /// Name one to compare it with the automatic choice (see docs/collectives.md).
    ALLTOALL: &str = choice("coll_alltoall_algorithm", &["auto", "flat", "bruck", "pairwise"]);

    /// The algorithm for `MPI_Reduce`.
    ///
    /// Name one to compare it with the automatic choice (see docs/collectives.md).
    REDUCE: &str = choice("coll_reduce_algorithm", &["auto", "flat", "binomial", "knomial", "halving"]);

    /// The algorithm for `MPI_Allreduce`.
    ///
    /// Name one to compare it with the automatic choice (see docs/collectives.md).
    ALLREDUCE: &str = choice("coll_allreduce_algorithm", &["auto", "flat", "knomial", "recursive_doubling", "halving", "ring", "pairwise"]);

    /// The algorithm for `MPI_Reduce_scatter` and its block form.
    ///
    /// Name one to compare it with the automatic choice (see docs/collectives.md).
    REDUCE_SCATTER: &str = choice("coll_reduce_scatter_algorithm", &["auto", "flat", "halving", "ring", "pairwise"]);

    /// The algorithm for `MPI_Scan` and `MPI_Exscan`.
    ///
    /// Name one to compare it with the automatic choice (see docs/collectives.md).
    SCAN: &str = choice("coll_scan_algorithm", &["auto", "flat", "recursive_doubling", "ring"]);
}
