//! What `openib` and the MTLs share: who this process is, and which adapters its host has.

pub mod detour;
pub mod devices;
pub(crate) mod forks;
pub(crate) mod locality;

use ferry_params::Settings;

use crate::mtl::{Library, Mtl};
use crate::openib::Openib;
use crate::sm::Xpmem;

/// A process's place in its job.
#[derive(Clone, Copy)]
pub struct Member {
    pub job: u64,
    pub rank: u32,
    pub size: u32,
    pub secret: [u8; 32],
    /// The number of its host, the same on all ranks there.
    pub host: u32,
    /// Its place among the ranks of that host, and their number.
    pub local: (usize, usize),
    pub spans_hosts: bool,
}

impl Member {
    /// The only rank of its job.
    pub const ALONE: Self = Self {
        job: 0,
        rank: 0,
        size: 1,
        secret: [0; 32],
        host: 0,
        local: (0, 1),
        spans_hosts: false,
    };
}

/// Each port and other device of the host, with its state and what would drive it, for the info tool.
pub fn describe_ports(settings: &Settings) -> Vec<(String, String)> {
    let permitted = Openib::permitted_ports(settings);
    let describe = |port: devices::Port| {
        let name = port.to_string();
        let verbs = match permitted.iter().find(|other| other.is_called(&name)) {
            None => "not used by openib".into(),
            Some(port) => {
                match Openib::open(std::slice::from_ref(port), settings, &Member::ALONE) {
                    Ok(openib) => format!("openib: {}", openib.about()),
                    Err(why) => format!("openib cannot use it: {why}"),
                }
            }
        };
        let native = port.native.map(|library| format!("mtl {} is preferred", library.name()));
        let facts = [port.state, port.link_layer, port.rate, native.unwrap_or_default(), verbs];
        (name, facts.into_iter().filter(|fact| !fact.is_empty()).collect::<Vec<_>>().join("; "))
    };
    let portless = Library::ALL.into_iter().filter_map(|library| {
        let (device, name) = (library.device()?, library.name());
        Some(match Mtl::open(library, settings, &Member::ALONE, true) {
            Ok(mtl) => (device.into(), format!("{name}: {}", mtl.about())),
            Err(why) => (device.into(), format!("{name} cannot use it: {why}")),
        })
    });
    let xpmem = Xpmem::has_device().then(|| match Xpmem::open() {
        Ok(xpmem) => (Xpmem::DEVICE.into(), format!("sm: {}", xpmem.about())),
        Err(why) => (Xpmem::DEVICE.into(), format!("sm cannot use it: {why}")),
    });
    devices::survey().into_iter().map(describe).chain(portless).chain(xpmem).collect()
}
