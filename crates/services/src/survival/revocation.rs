//! Revoking a communicator on all its living members.
//!
//! Each who hears of it tells its neighbours in the [tree](super::tree), and any that it gets later. The note
//! names the members, so even one that has freed the communicator, or never got it, passes it on.

use super::tree::{Neighbours, neighbours};
use super::{Note, Setting};
use ferry_endpoint::{CONTEXT_LANES, Context, HANDLER_LANE, PeerId, error};
use ferry_objects::Communicator;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Revocation {
    context: Context,
    /// Runs of a job's ranks.
    members: Vec<(u64, Range<u32>)>,
    /// Who has revoked it, in words.
    by: String,
}

/// Each with the neighbours that know of it.
#[derive(Default)]
pub(super) struct Revocations(BTreeMap<Context, (Revocation, Vec<PeerId>)>);

impl Revocation {
    pub(super) fn of(Setting { endpoint, outsiders, .. }: &Setting, comm: &Communicator) -> Self {
        let peers = comm.local.iter().chain(comm.remote.iter());
        let mut names: Vec<_> = peers.map(|peer| outsiders.name(endpoint.job(), peer)).collect();
        names.sort_unstable();
        names.dedup();
        let runs = names.chunk_by(|one, next| (one.0, one.1 + 1) == *next);
        let members = runs.map(|run| (run[0].0, run[0].1..run[0].1 + run.len() as u32)).collect();
        Self { context: comm.context, members, by: endpoint.job().describe(endpoint.me()) }
    }

    fn tell_neighbours(
        &self,
        Setting { endpoint, outsiders, .. }: &mut Setting,
        told: &mut Vec<PeerId>,
    ) {
        let names =
            || self.members.iter().flat_map(|(job, ranks)| ranks.clone().map(|it| (*job, it)));
        let own = outsiders.name(endpoint.job(), endpoint.me());
        let Some(me) = names().position(|name| name == own) else { return };
        let living = |at| {
            outsiders.peer(endpoint.job(), names().nth(at)?).filter(|&it| !endpoint.is_gone(it))
        };
        let Neighbours { parent, children } = neighbours(names().count(), me, living);
        for peer in parent.into_iter().chain(children) {
            if !told.contains(&peer) {
                told.push(peer);
                Note::Revoked(self.clone()).send(endpoint, peer);
            }
        }
    }
}

impl Revocations {
    /// False if it was known.
    pub(super) fn spread(
        &mut self,
        setting: &mut Setting,
        revocation: Revocation,
        from: Option<PeerId>,
    ) -> bool {
        let context = revocation.context;
        if self.0.contains_key(&context) {
            return false;
        }
        let mut told = Vec::from_iter(from);
        revocation.tell_neighbours(setting, &mut told);
        let comm = setting.objects.comm_of(context).map(|id| setting.objects.comms[id].title());
        let title = comm.unwrap_or("the communicator".into());
        let cause = error!(Revoked, "{title} has been revoked by {}", revocation.by);
        let lanes = (0..CONTEXT_LANES).filter(|&lane| lane != HANDLER_LANE);
        setting.endpoint.close_contexts(&Vec::from_iter(lanes.map(|lane| context + lane)), &cause);
        self.0.insert(context, (revocation, told));
        true
    }

    pub(super) fn mend(&mut self, setting: &mut Setting) {
        self.0
            .values_mut()
            .for_each(|(revocation, told)| revocation.tell_neighbours(setting, told));
    }
}
