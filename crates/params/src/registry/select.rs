//! Which components carry messages.

use crate::{Component, Selection};

const BY_ITSELF: &str = "leave it out and the fastest route to each peer is chosen";
const KERNEL_COPY: &str = "sm copies by XPMEM or through the kernel by itself where that is faster (btl_sm_single_copy_mechanism)";
const USE_OFI: &str = "such networks are reached through libfabric (--mca mtl ofi) or tcp";
const USE_UCX: &str = "such networks are reached through UCX (--mca mtl ucx) or tcp";

const BTLS: &[Component] = &[
    Component::new("self", "a rank's messages to itself"),
    Component::new("sm", "shared memory within a host").aliases(&["vader"]),
    Component::new("tcp", "TCP over IPv4 and IPv6"),
    Component::new("openib", "InfiniBand and RoCE through libibverbs"),
    Component::new("mx", "the same as the mx MTL"),
    Component::new("portals4", "the same as the portals4 MTL"),
    Component::new("gm", "Myrinet's older driver").foreign("use mx or tcp on those cards"),
    Component::new("scif", "the link to Xeon Phi coprocessors").foreign("use sm within a host and tcp between hosts"),
    Component::new("xpmem", "XPMEM as a transport of its own").foreign(KERNEL_COPY),
    Component::new("knem", "a kernel module for copies between processes").foreign(KERNEL_COPY),
    Component::new("smcuda", "shared memory for CUDA buffers").foreign("use sm, which takes them"),
    Component::new("ofi", "Open MPI's one-sided libfabric driver").foreign(USE_OFI),
    Component::new("usnic", "the Cisco usNIC driver").foreign("use tcp on those cards"),
    Component::new("ugni", "the Cray Gemini and Aries driver").foreign(USE_OFI),
    Component::new("uct", "Open MPI's driver for UCX's lower layer").foreign(USE_UCX),
];

const PMLS: &[Component] = &[
    Component::new("ob1", "messages cut into fragments and carried by BTLs"),
    Component::new("csum", "checksums from end to end on every route"),
    Component::new("cm", "whole messages carried by an MTL"),
    Component::new("ucx", "cm with the ucx MTL"),
    Component::new("yalla", "the Mellanox MXM driver").foreign(USE_UCX),
    Component::new("bfo", "a variant of ob1 that fails over between links").foreign(BY_ITSELF),
];

const MTLS: &[Component] = &[
    Component::new("psm", "InfiniPath and True Scale through PSM"),
    Component::new("psm2", "Omni-Path through PSM2"),
    Component::new("ofi", "libfabric"),
    Component::new("ucx", "UCX"),
    Component::new("portals4", "BXI and other networks through Portals 4"),
    Component::new("mx", "Myrinet Express, and Open-MX on Ethernet"),
    Component::new("mxm", "the Mellanox MXM driver").foreign(USE_UCX),
];

parameters! {
    "Choosing components";

    /// The byte transports that may carry messages. When empty, each pair of ranks takes the fastest
    /// that joins them.
    ///
    /// Set `self,tcp` to use TCP even within a host, or `^NAME` to rule out a transport you suspect.
    BTL: Selection = components("btl", BTLS);

    /// The point-to-point policy. When empty, it is chosen for each peer.
    ///
    /// Set `csum` to find out whether a transport damages data.
    PML: Selection = components("pml", PMLS);

    /// The fabric libraries that may carry whole messages. When empty, one is used where its device exists.
    ///
    /// Name one to insist on it, or use `^NAME` to rule it out.
    MTL: Selection = components("mtl", MTLS);

    /// Whether rank 0 prints, at the start, the route to each class of peers, what was negotiated, and why each
    /// other transport was passed over. `mpiexec --explain` sets it.
    ///
    /// Set it when a job is slower than its network should allow.
    EXPLAIN: bool = flag("mpi_explain", "false");

    /// More parameter files to read; where they disagree, the first wins. Has no effect inside a file.
    ///
    /// Use it to keep one program's tuning beside its job script.
    FILES: Vec<String> = list("mca_base_param_files", "").aliases(&["mca_param_files"]);
}
