//! When each network is opened. With no adapter and nothing named, no library is loaded.

use super::Network;
use crate::fabrics::{Member, devices};
use crate::mtl::{Library, Mtl};
use crate::openib::Openib;
use crate::tcp::{self, Tcp};
use ferry_params::{Param, Selection, Settings, fabric, select};

/// A transport that may be opened.
pub struct Candidate {
    /// As in [`Network::name`].
    pub name: &'static str,
    pub open: fn(&Member, &Settings) -> Result<Network, Refusal>,
}

/// The best first. Two ranks take the first that both have opened and that [joins](super::Fabric::joins)
/// them, so they choose alike with no message.
pub const CANDIDATES: &[Candidate] = &[
    Candidate { name: "psm2", open: |it, settings| open_mtl(Library::Psm2, it, settings) },
    Candidate { name: "psm", open: |it, settings| open_mtl(Library::Psm, it, settings) },
    Candidate { name: "ofi", open: |it, settings| open_mtl(Library::Ofi, it, settings) },
    Candidate { name: "ucx", open: |it, settings| open_mtl(Library::Ucx, it, settings) },
    Candidate { name: "portals4", open: |it, settings| open_mtl(Library::Portals, it, settings) },
    Candidate { name: "mx", open: |it, settings| open_mtl(Library::Mx, it, settings) },
    Candidate { name: "openib", open: open_openib },
    Candidate { name: "tcp", open: open_tcp },
];

/// Why a candidate is not open.
pub enum Refusal {
    /// The job goes on without it, and `--explain` says why.
    PassedOver(String),
    /// The same, for want of the hardware.
    NoAdapter,
    /// The same, though the hardware is there or the user asked for it, which is worth a warning.
    Unusable(String),
    /// The job cannot start.
    Failed(String),
}

/// Why shared memory may not carry messages, if it may not.
pub fn why_not_shared_memory(settings: &Settings) -> Option<String> {
    match permit_btl("sm", settings) {
        Err(Refusal::PassedOver(why)) => Some(why),
        _ => None,
    }
}

/// The network with [ports](Network::ports), whatever `btl` says. It is reachable from this host only.
pub fn open_for_ports(member: &Member, settings: &Settings) -> Result<Network, tcp::Error> {
    Ok(Network::Tcp(Box::new(Tcp::open(settings, member.job, &member.secret, member.rank)?)))
}

fn open_tcp(member: &Member, settings: &Settings) -> Result<Network, Refusal> {
    permit_btl("tcp", settings)?;
    let failed = |cause: tcp::Error| Refusal::Failed(cause.to_string());
    let mut network = open_for_ports(member, settings).map_err(failed)?;
    let is_wanted = member.spans_hosts || settings.get(&select::BTL).names("tcp");
    if let Some(mut ports) = network.ports().filter(|_| is_wanted) {
        ports.listen_on_network().map_err(failed)?;
    }
    Ok(network)
}

/// Whether `pml` sends everything through an MTL, within a host too.
fn wants_only_mtls(settings: &Settings) -> bool {
    let pml = settings.get(&select::PML);
    (pml.names("cm") || pml.names("ucx")) && !pml.names("ob1")
}

/// Refuses a BTL that `pml` or `btl` rules out.
fn permit_btl(name: &str, settings: &Settings) -> Result<(), Refusal> {
    if wants_only_mtls(settings) {
        Err(Refusal::PassedOver(ruled_out(settings, &select::PML)))
    } else if settings.get(&select::BTL).allows(name) {
        Ok(())
    } else {
        Err(Refusal::PassedOver(ruled_out(settings, &select::BTL)))
    }
}

fn open_mtl(library: Library, member: &Member, settings: &Settings) -> Result<Network, Refusal> {
    let [pml, mtl, btl] = [&select::PML, &select::MTL, &select::BTL].map(|list| settings.get(list));
    let (name, is_ucx, is_only) =
        (library.name(), library == Library::Ucx, wants_only_mtls(settings));
    // Open MPI's `ucx` is a PML of its own, so job scripts choose and exclude it there.
    let pml_allows = pml.included() == ["csum"] || pml.allows(if is_ucx { "ucx" } else { "cm" });
    // Its `mx` and `portals4` are BTLs too, which here are the same transports.
    let is_btl = matches!(library, Library::Mx | Library::Portals);
    let btl_allows = if is_btl { btl.allows(name) } else { btl.included().is_empty() };
    let pml_allows = pml_allows || btl.names(name) || (is_btl && pml.allows("ob1"));
    let is_named = mtl.names(name) || btl.names(name) || (is_ucx && pml.names("ucx"));
    let refuse = |list| Err(Refusal::PassedOver(ruled_out(settings, list)));
    if !(pml_allows || (pml.names("cm") && !pml.excludes(name))) {
        return refuse(&select::PML);
    }
    if !is_named && !mtl.allows(name) {
        return refuse(&select::MTL);
    }
    // One who lists the BTLs means those to be used.
    if !is_named && !is_only && !btl_allows {
        return refuse(&select::BTL);
    }
    let ports = devices::survey();
    let has = |native: Library| {
        native.device().is_some() || ports.iter().any(|port| port.native == Some(native))
    };
    // Libfabric's `opx` drives Omni-Path with no other library.
    let stands_in = || has(Library::Psm2) && mtl.allows("psm2") && Library::lacks_psm2();
    let has_adapter = has(library) || (library == Library::Ofi && stands_in());
    // `cm` needs some MTL, and libfabric works anywhere.
    let is_last_resort = is_only && library == Library::Ofi && !Library::ALL.into_iter().any(has);
    let is_asked = is_named || is_last_resort;
    if !is_asked && !has_adapter {
        return Err(Refusal::NoAdapter);
    }
    let opened = Mtl::open(library, settings, member, is_asked).map_err(Refusal::Unusable)?;
    Ok(Network::Mtl(Box::new(opened)))
}

fn open_openib(member: &Member, settings: &Settings) -> Result<Network, Refusal> {
    permit_btl("openib", settings)?;
    let ports = Openib::permitted_ports(settings);
    if ports.is_empty() {
        let present: Vec<_> = devices::survey()
            .iter()
            .filter(|port| port.has_verbs)
            .map(ToString::to_string)
            .collect();
        let include = settings.text(&fabric::IF_INCLUDE.spec);
        return Err(match (present.is_empty(), include.is_empty()) {
            (true, _) => Refusal::NoAdapter,
            (false, true) => Refusal::PassedOver("ruled out by btl_openib_if_exclude".into()),
            (false, false) => Refusal::Unusable(format!(
                "btl_openib_if_include = {include} names none of {}",
                present.join(", ")
            )),
        });
    }
    let opened = Openib::open(&ports, settings, member).map_err(Refusal::Unusable)?;
    Ok(Network::Openib(Box::new(opened)))
}

/// Such as `ruled out by btl = ^sm`.
fn ruled_out(settings: &Settings, selection: &Param<Selection>) -> String {
    format!("ruled out by {} = {}", selection.spec.name, settings.text(&selection.spec))
}
