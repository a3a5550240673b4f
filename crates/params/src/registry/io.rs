//! MPI-IO.

parameters! {
    "Files (MPI-IO)";

    /// How much of a file a rank holds in memory at a time to turn many small pieces into one read or
    /// write. The hint `cb_buffer_size` overrides it for one file.
    ///
    /// On a parallel file system, raise it to a multiple of the stripe size.
    BUFFER_SIZE: usize = size("io_buffer_size", "1m").min(1).max(1 << 30);

    /// How many ranks for each host touch the file in a collective read or write of interleaved pieces.
    /// The hint `cb_nodes` sets the total for one file.
    ///
    /// Lower it if a parallel file system slows down with many clients.
    AGGREGATORS_PER_HOST: usize = count("io_aggregators_per_host", "4").min(1);

    /// Whether many small pieces are written to a local disk at once, through a mapping of the file.
    /// The hint `romio_ds_write` overrides it for one file.
    ///
    /// Either way only the pieces' own bytes are written. Turn it off if mapped files are slow on your system.
    SIEVE_WRITES: bool = flag("io_sieve_writes", "true");
}
