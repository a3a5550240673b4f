//! The parameters of the transport, read once.

use std::time::Duration;

use ferry_params::{Settings, select, tcp};

use super::reliable::Sizes;

pub struct Config {
    pub include: String,
    pub exclude: String,
    pub port_min: u16,
    pub port_range: u32,
    pub checksum: bool,
    pub zero_copy: bool,
    pub eager: usize,
    pub max_damage: usize,
    pub send_buffer: usize,
    pub receive_buffer: usize,
    /// The user asked for TCP by name, so peers on this host are not given a Unix socket.
    pub local_tcp: bool,
    /// How long the other host's kernel may be silent before a connection is given up.
    pub silence: Duration,
    /// How long to try to connect. With the silence before it, this stays inside the timeout.
    pub patience: Duration,
    /// How long one dial may take before a fresh one replaces it.
    pub dial_time: Duration,
    pub sizes: Sizes,
}

impl Config {
    pub fn new(settings: &Settings) -> Self {
        let timeout = settings.get(&tcp::TIMEOUT);
        let timeout = timeout.clamp(Duration::from_secs(1), Duration::from_secs(100_000));
        Self {
            include: settings.get(&tcp::IF_INCLUDE),
            exclude: settings.get(&tcp::IF_EXCLUDE),
            port_min: settings.get(&tcp::PORT_MIN) as u16,
            port_range: settings.get(&tcp::PORT_RANGE) as u32,
            checksum: settings.get(&tcp::CHECKSUM),
            zero_copy: settings.get(&tcp::ZERO_COPY),
            eager: settings.get(&tcp::EAGER_LIMIT),
            max_damage: settings.get(&tcp::MAX_DAMAGE),
            send_buffer: settings.get(&tcp::SNDBUF),
            receive_buffer: settings.get(&tcp::RCVBUF),
            local_tcp: settings.get(&select::BTL).names("tcp"),
            silence: timeout / 6,
            patience: timeout / 2,
            dial_time: (timeout / 30).min(Duration::from_secs(3)),
            // Each chunk costs several system calls. With its head, this one fills eight of the
            // kernel's largest segments, and still fits the pipe that lends its pages.
            sizes: Sizes { window: 1 << 20, chunk: 508 << 10 },
        }
    }
}
