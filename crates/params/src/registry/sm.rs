//! The shared-memory transport.

parameters! {
    "Shared memory (btl sm, also called vader)";

    /// The largest message sent to a rank on the same host without waiting for its receive.
    ///
    /// Raise it if senders of medium messages wait for late receivers. Lower it to find code that
    /// relies on buffering.
    EAGER_LIMIT: usize = size("btl_sm_eager_limit", "128k").aliases(&["btl_vader_eager_limit"]);

    /// The largest fragment in which a message is copied through shared memory.
    ///
    /// Smaller fragments let the receiver start sooner; larger ones cost less for each byte.
    FRAGMENT_SIZE: usize = size("btl_sm_max_send_size", "32k").min(32).aliases(&["btl_vader_max_send_size"]);

    /// How many frames may be in flight to one peer before further sends queue at the sender.
    ///
    /// Raise it for long bursts of small messages to a busy receiver.
    QUEUE_DEPTH: usize = count("btl_sm_queue_depth", "1024").min(1).aliases(&["btl_vader_queue_depth"]);

    /// The shared memory each rank sets aside for the fragments of large messages.
    ///
    /// Lower it to save memory with very many ranks on a host.
    POOL_SIZE: usize = size("btl_sm_pool_size", "2m").min(64 << 10).max(2 << 20).aliases(&["btl_vader_pool_size"]);

    /// Whether large messages are copied straight between processes: by mapping the other's memory (`xpmem`),
    /// by the kernel (`cma`), never (`none`), or by whichever works when that is faster (`auto`).
    ///
    /// Set `none` if a sandbox ends processes that call `process_vm_readv`.
    COPY: &str = choice("btl_sm_single_copy_mechanism", &["auto", "xpmem", "cma", "none"])
        .synonyms(&[("emulated", "none"), ("knem", "auto")])
        .aliases(&["btl_vader_single_copy_mechanism"]);

    /// How much of other ranks' memory stays mapped by XPMEM after its message.
    ///
    /// Raise it if a rank receives from more memory than this, over and over.
    XPMEM_CACHE: usize = size("btl_sm_xpmem_cache_memory", "8g");
}
