//! When `openib` and each MTL are opened. With no adapter and nothing named, no library is loaded.

use super::choice::ruled_out;
use super::network::{Fabric, Network, Refusal};
use crate::PeerId;
use ferry_bootstrap::Job;
use ferry_params::{Settings, fabric, select};
use ferry_transport::fabrics::{Member, devices};
use ferry_transport::mtl::{Library, Mtl};
use ferry_transport::openib::Openib;

/// Whether `pml` sends everything through an MTL, within a host too.
pub(super) fn wants_only_mtls(settings: &Settings) -> bool {
    let pml = settings.get(&select::PML);
    (pml.names("cm") || pml.names("ucx")) && !pml.names("ob1")
}

/// Refuses a BTL that `pml` or `btl` rules out.
pub(super) fn permit_btl(name: &str, settings: &Settings) -> Result<(), Refusal> {
    if wants_only_mtls(settings) {
        Err(Refusal::PassedOver(ruled_out(settings, &select::PML)))
    } else if settings.get(&select::BTL).allows(name) {
        Ok(())
    } else {
        Err(Refusal::PassedOver(ruled_out(settings, &select::BTL)))
    }
}

pub(super) fn open_mtl(
    library: Library,
    job: &Job,
    settings: &Settings,
) -> Result<Network, Refusal> {
    let [pml, mtl, btl] = [&select::PML, &select::MTL, &select::BTL].map(|list| settings.get(list));
    let (name, is_ucx, is_only) =
        (library.name(), library == Library::Ucx, wants_only_mtls(settings));
    // Open MPI's `ucx` is a PML of its own, so job scripts choose and exclude it there.
    let pml_allows = pml.included() == ["csum"] || pml.allows(if is_ucx { "ucx" } else { "cm" });
    let is_named = mtl.names(name) || (is_ucx && pml.names("ucx"));
    let refuse = |list| Err(Refusal::PassedOver(ruled_out(settings, list)));
    if !(pml_allows || (pml.names("cm") && !pml.excludes(name))) {
        return refuse(&select::PML);
    }
    if !is_named && !mtl.allows(name) {
        return refuse(&select::MTL);
    }
    // One who lists the BTLs means those to be used.
    if !is_named && !is_only && !btl.included().is_empty() {
        return refuse(&select::BTL);
    }
    let ports = devices::survey();
    let has_adapter = ports.iter().any(|port| port.native == Some(library));
    // `cm` needs some MTL, and libfabric works anywhere.
    let is_last_resort =
        is_only && library == Library::Ofi && ports.iter().all(|port| port.native.is_none());
    let is_asked = is_named || is_last_resort;
    if !is_asked && !has_adapter {
        return Err(Refusal::NoAdapter);
    }
    let opened = Mtl::open(library, settings, &member(job), is_asked).map_err(Refusal::Unusable)?;
    Ok(Network::Mtl(Box::new(opened)))
}

pub(super) fn open_openib(job: &Job, settings: &Settings) -> Result<Network, Refusal> {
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
    let opened = Openib::open(&ports, settings, &member(job)).map_err(Refusal::Unusable)?;
    Ok(Network::Openib(Box::new(opened)))
}

fn member(job: &Job) -> Member {
    let (rank, secret) = (job.rank(), *job.secret());
    Member {
        rank,
        size: job.size(),
        secret,
        host: job.host_of(rank),
        local: (job.local_ranks().partition_point(|&other| other < rank), job.local_ranks().len()),
        spans_hosts: job.host_count() > 1,
    }
}

impl Fabric for Mtl {
    fn card(&self) -> Vec<u8> {
        Mtl::card(self)
    }

    fn joins(&self, card: &[u8]) -> bool {
        Mtl::joins(self, card)
    }

    fn meet(&mut self, peer: PeerId, _host: &str, card: &[u8]) -> Result<(), String> {
        self.add_peer(peer, card);
        Ok(())
    }

    fn terms(&self, _peer: PeerId) -> String {
        self.about().into()
    }

    fn begin_leaving(&mut self) {
        self.set_finishing(true);
    }

    fn resume(&mut self) {
        self.set_finishing(false);
    }
}

impl Fabric for Openib {
    fn card(&self) -> Vec<u8> {
        Openib::card(self)
    }

    fn joins(&self, card: &[u8]) -> bool {
        Openib::joins(self, card)
    }

    fn meet(&mut self, peer: PeerId, _host: &str, card: &[u8]) -> Result<(), String> {
        self.add_peer(peer, card);
        Ok(())
    }

    fn terms(&self, peer: PeerId) -> String {
        Openib::terms(self, peer)
    }

    fn is_connecting(&self) -> bool {
        Openib::is_connecting(self)
    }

    fn begin_leaving(&mut self) {
        self.set_finishing(true);
    }

    fn resume(&mut self) {
        self.set_finishing(false);
    }
}
