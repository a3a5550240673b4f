//! The TCP transport.

parameters! {
    "TCP (btl tcp)";

    /// The only interfaces that the ranks may use, as names or subnets such as
    /// `ib0,10.1.0.0/16`. When empty, all that are up. Overrides `btl_tcp_if_exclude`.
    ///
    /// Set it to keep a job off a network. An address that leads nowhere needs no setting.
    IF_INCLUDE: String = text("btl_tcp_if_include", "");

    /// Interfaces that the ranks must not use, as names or subnets.
    ///
    /// Set it to keep a job off one network, such as the one for storage.
    IF_EXCLUDE: String = text("btl_tcp_if_exclude", "");

    /// The first port that the ranks may listen on. With 0 the kernel chooses.
    ///
    /// Set it when a firewall between the hosts opens only some ports.
    PORT_MIN: usize = count("btl_tcp_port_min_v4", "0").aliases(&["btl_tcp_port_min", "btl_tcp_port_min_v6"]).max(65535);

    /// How many ports from `btl_tcp_port_min_v4` on may be used.
    ///
    /// Allow one for each rank on a host.
    PORT_RANGE: usize = count("btl_tcp_port_range_v4", "65535").aliases(&["btl_tcp_port_range", "btl_tcp_port_range_v6"]).min(1).max(65535);

    /// Whether payloads carry a CRC, so that damaged ones are sent again. A connection has it if either end asks.
    ///
    /// Turn it off only to measure what it costs: TCP's own checksum lets damage through.
    CHECKSUM: bool = flag("btl_tcp_checksum", "true");

    /// Whether the kernel sends large messages to other hosts straight from the program's pages instead of copying them first.
    ///
    /// Turn it off to compare, or if a network driver mishandles such pages.
    ZERO_COPY: bool = flag("btl_tcp_zero_copy", "true");

    /// The largest message sent before its receive is known to be posted.
    ///
    /// Lower it to shrink the memory that early messages take.
    EAGER_LIMIT: usize = size("btl_tcp_eager_limit", "256k").max(1 << 20);

    /// Within how many seconds a job ends once no network joins two ranks that have talked. A rank that
    /// computes or is stopped never counts as unreachable.
    ///
    /// Raise it to sit out long outages. A single silent network is given up after a sixth of this time.
    TIMEOUT: std::time::Duration = seconds("btl_tcp_timeout", "30");

    /// How many times in a row data from one peer may arrive damaged before the job ends.
    ///
    /// Set 1 to end a job at the first damage.
    MAX_DAMAGE: usize = count("btl_tcp_max_damage", "100").min(1);

    /// The kernel's send buffer for each connection. With 0 the kernel tunes it.
    ///
    /// Set it only if the kernel's limit is too small for a long, fast path. A buffer that holds less than one
    /// segment, 64k on loopback, makes large messages wait for the kernel's delayed acknowledgements.
    SNDBUF: usize = size("btl_tcp_sndbuf", "0").max(1 << 30);

    /// The kernel's receive buffer for each connection. With 0 the kernel tunes it.
    ///
    /// Set it together with `btl_tcp_sndbuf`.
    RCVBUF: usize = size("btl_tcp_rcvbuf", "0").max(1 << 30);
}
