//! The verbs transport and the MTLs.

const MTU_SPELLINGS: &[(&str, &str)] = &[
    ("0", "auto"),
    ("1", "256"),
    ("2", "512"),
    ("3", "1024"),
    ("4", "2048"),
    ("5", "4096"),
    ("IBV_MTU_256", "256"),
    ("IBV_MTU_512", "512"),
    ("IBV_MTU_1024", "1024"),
    ("IBV_MTU_2048", "2048"),
    ("IBV_MTU_4096", "4096"),
];

parameters! {
    "Fabrics (btl openib and the MTLs)";

    /// The only devices or ports that `openib` may use, such as `mlx4_0:1,mlx4_1`. When empty, all that
    /// are active. Overrides `btl_openib_if_exclude`.
    ///
    /// Set it to keep a job, or one program of it, on one adapter.
    IF_INCLUDE: Vec<String> = list("btl_openib_if_include", "");

    /// Devices or ports that `openib` must not use.
    ///
    /// Set it to keep a job off an adapter that serves storage.
    IF_EXCLUDE: Vec<String> = list("btl_openib_if_exclude", "");

    /// A cap on the path MTU. Each connection uses the least of both ends' ports and caps. Open MPI's 1 to 5
    /// and MVAPICH's `IBV_MTU_1024` and the like are understood.
    ///
    /// Set it only if a switch between the hosts carries less than their ports do.
    MTU: &'static str = choice("btl_openib_mtu", &["auto", "256", "512", "1024", "2048", "4096"]).synonyms(MTU_SPELLINGS).variables(&["MV2_DEFAULT_MTU"]);

    /// A cap on the size of a send, with its 32 bytes of header, that is written straight to the adapter.
    ///
    /// Set 0 to rule out inline sends on an adapter that you suspect.
    MAX_INLINE: usize = size("btl_openib_max_inline_data", "256").max(4096);

    /// The largest message sent over `openib` before its receive is known to be posted.
    ///
    /// Lower it to shrink the memory that early messages take.
    EAGER_LIMIT: usize = size("btl_openib_eager_limit", "64k");

    /// The smallest contiguous message that is registered and moved by RDMA instead of being copied.
    ///
    /// Raise it where registering memory is slow.
    MIN_RDMA: usize = size("btl_openib_min_rdma_size", "256k").min(1);

    /// How much of the program's memory stays registered after its message, at most an eighth of `ulimit -l`.
    ///
    /// Set 0 for a program that uses `userfaultfd` on its own buffers.
    CACHE_MEMORY: usize = size("btl_openib_cache_memory", "1g");

    /// How much memory of windows is registered, at most a quarter of `ulimit -l`. Each port counts. Further
    /// windows are reached by messages.
    ///
    /// Set 0 if windows are large and mostly untouched, since registering gives them all their pages.
    WINDOW_MEMORY: usize = size("btl_openib_window_memory", "16g");

    /// Which of a port's addresses to use. With -1, RoCE v2 over IPv4 is preferred.
    ///
    /// Set it when a port has addresses on several VLANs.
    GID_INDEX: i64 = integer("btl_openib_gid_index", "-1").min(-1).max(255);

    /// The partition to use on `openib`, `ucx`, `psm` and `psm2`, such as `0x8012`. With 0, `openib` takes a
    /// port's first key that has full membership, and each library its own default.
    ///
    /// Set what the fabric's administrator has given your jobs.
    PARTITION: usize = count("btl_openib_pkey", "0").aliases(&["btl_openib_ib_pkey_val", "mtl_psm_ib_pkey"]).max(0xffff);

    /// The traffic class of `openib` and `ucx`. On RoCE v2 it is the DSCP times four, plus 2 for ECN. With -1 it
    /// is 106 there, and otherwise 0.
    ///
    /// Set the class that the switches keep lossless.
    TRAFFIC_CLASS: i64 = integer("btl_openib_ib_traffic_class", "-1").min(-1).max(255);

    /// Open MPI's list of receive queues. If each begins with `P`, every connection has its own buffers. Otherwise
    /// they share a queue where the adapter has one. The sizes are ignored.
    ///
    /// Set `P` on an adapter whose shared receive queue you suspect.
    RECEIVE_QUEUES: String = text("btl_openib_receive_queues", "");

    /// How long a fabric may leave a first contact unanswered before it gives way to the next transport. For the
    /// second half of this time the peer must be answering on another network, so one that computes never counts.
    ///
    /// Raise it if a large job falls back although its fabric works.
    CONTACT_TIMEOUT: std::time::Duration = seconds("btl_first_contact_timeout", "8");

    /// The service level of every connection of `openib`, `ucx`, `psm` and `psm2`.
    ///
    /// Set what the fabric's administrator has given MPI traffic.
    SERVICE_LEVEL: usize = count("btl_openib_ib_service_level", "0").aliases(&["mtl_psm_ib_service_level"]).max(15);

    /// How long an adapter waits for an acknowledgement, as N in 4.096 µs × 2^N. It tries seven times.
    ///
    /// Raise it on a large, congested fabric that reports exceeded retries.
    TIMEOUT: usize = count("btl_openib_ib_timeout", "18").min(1).max(31);

    /// How long a sender pauses when this rank has no receive buffer free, in InfiniBand's code: 1 is 0.01 ms,
    /// 12 is 0.64 ms, and each 2 more double it.
    ///
    /// Raise it on a software adapter, where the repeats take the processor from the receiver.
    NOT_READY_DELAY: usize = count("btl_openib_ib_min_rnr_timer", "12").min(1).max(31);

    /// The largest message that an MTL sends before its receive is known to be posted. Unless it is set,
    /// each library has a value of its own.
    ///
    /// Lower it to shrink the memory that early messages take.
    MTL_EAGER_LIMIT: usize = size("mtl_eager_limit", "16k");

    /// The most data that an MTL is given in one piece of a message that is copied. Unless it is set, each
    /// library has a value of its own.
    ///
    /// Match it to the library's own eager limit, less 64 bytes, if you have changed that.
    MTL_FRAGMENT_SIZE: usize = size("mtl_max_send_size", "8128").min(128).max(65536);

    /// The percentage of each large message that goes over `tcp`, beside the fabric that reaches the peer.
    /// Such messages are then copied, not moved by RDMA. Has no effect under `pml csum`.
    ///
    /// Set it only where the Ethernet is nearly as fast as the fabric.
    TCP_SHARE: usize = count("btl_tcp_rail_share", "0").max(100);

    /// The only libfabric providers that `ofi` may use, such as `efa` or `tcp`. Overrides
    /// `mtl_ofi_provider_exclude`.
    ///
    /// Set it when libfabric's first choice is not the right one.
    OFI_INCLUDE: Vec<String> = list("mtl_ofi_provider_include", "").aliases(&["opal_common_ofi_provider_include"]);

    /// libfabric providers that `ofi` must not use.
    ///
    /// Set it to rule out one that you suspect.
    OFI_EXCLUDE: Vec<String> = list("mtl_ofi_provider_exclude", "").aliases(&["opal_common_ofi_provider_exclude"]);

    /// Whether `ofi` registers its buffers even with a provider that would do so itself.
    ///
    /// Set it to rule out a provider's cache of registrations.
    OFI_REGISTER: bool = flag("mtl_ofi_register_buffers", "false");
}
