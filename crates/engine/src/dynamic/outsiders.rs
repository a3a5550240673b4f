//! The processes of other jobs that this one knows.
//!
//! Each keeps one id and one session for as long as it lives, through however many communicators
//! it is met, so parting needs no agreement. It is forgotten once nothing refers to it and it has
//! either ended or never been spoken to.

use crate::{Awaited, CommId, Engine, Entered, Group, PeerId, Result, State, Work, error};
use ferry_bootstrap::layout::random;
use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

/// A job's id and a rank in it.
pub(super) type Name = (u64, u32);

#[derive(Default)]
pub(crate) struct Outsiders {
    ids: HashMap<Name, PeerId>,
    known: HashMap<PeerId, Outsider>,
    /// A number for each job's share of each host: the id of the first process met there.
    hosts: HashMap<(u64, String), u32>,
    /// This process's half of the key that it shares with each.
    half_key: Option<[u8; 32]>,
    /// While a meeting is under way, some are known that no communicator holds yet.
    pub(super) meetings: u32,
    pub(super) parent: Option<CommId>,
}

struct Outsider {
    name: Name,
    host: String,
    host_number: u32,
}

/// What a process tells those of other jobs about itself.
#[derive(Serialize, Deserialize)]
pub(super) struct VisitingCard {
    host: String,
    address: Vec<u8>,
    half_key: [u8; 32],
}

impl Outsiders {
    pub(crate) fn host_of(&self, peer: PeerId) -> Option<u32> {
        self.known.get(&peer).map(|known| known.host_number)
    }
}

impl Engine {
    /// A number for a process that is the same in every process.
    pub fn name_of(&self, peer: PeerId) -> u64 {
        let (job, rank) = self.full_name(peer);
        job.rotate_left(32) ^ u64::from(rank)
    }

    /// Whether `peer` belongs to another job.
    pub fn is_outsider(&self, peer: PeerId) -> bool {
        peer as usize >= self.comms[CommId::WORLD].local.len()
    }

    /// Whether losing `peer` is no concern of this process, because the two have disconnected.
    pub(crate) fn has_parted_from(&self, peer: PeerId) -> bool {
        self.is_outsider(peer) && self.connected_groups().all(|group| group.rank_of(peer).is_none())
    }

    /// Whom this process may yet talk to. Windows and collectives outlive their communicator.
    fn connected_groups(&self) -> impl Iterator<Item = &Group> {
        let of_comms = self.comms.iter().flat_map(|(_, comm)| [&comm.local, &comm.remote]);
        of_comms.chain(self.window_groups()).chain(self.collective_groups())
    }

    pub(crate) fn describe_outsider(&self, peer: PeerId) -> String {
        let known = self.outsiders.known.get(&peer);
        known.map_or(
            "a process of another job".into(),
            |Outsider { name: (_, rank), host, .. }| {
                format!("rank {rank} of another job on {host}")
            },
        )
    }

    pub(super) fn full_name(&self, peer: PeerId) -> Name {
        self.outsiders.known.get(&peer).map_or((self.own_job(), peer), |known| known.name)
    }

    pub(super) fn peer_named(&self, name: Name) -> Option<PeerId> {
        if name.0 == self.own_job() { Some(name.1) } else { self.outsiders.ids.get(&name).copied() }
    }

    /// The simulator's ranks each have a job of their own, but stand for one.
    pub(super) fn own_job(&self) -> u64 {
        if self.router.is_simulated() { 0 } else { self.job.id() }
    }

    pub(super) fn host_name_of(&self, peer: PeerId) -> &str {
        match self.outsiders.known.get(&peer) {
            Some(known) => &known.host,
            None => self.job.host_name(if self.router.is_simulated() {
                0
            } else {
                self.job.host_of(peer)
            }),
        }
    }

    pub(super) fn visiting_card(&mut self, for_other_hosts: bool) -> Result<VisitingCard> {
        if for_other_hosts {
            self.tcp()?.listen_on_network().map_err(|cause| error!(Other, "{cause}"))?;
        }
        Ok(VisitingCard {
            host: self.host_name_of(self.me).into(),
            address: self.tcp()?.card(),
            half_key: self.half_key()?,
        })
    }

    /// The id of the process with this name, which is added if it is new.
    pub(super) fn introduce(&mut self, name: Name, card: VisitingCard) -> Result<PeerId> {
        if let Some(peer) = self.peer_named(name) {
            return Ok(peer);
        }
        let ours = self.half_key()?;
        let key = std::array::from_fn(|index| ours[index] ^ card.half_key[index]);
        let peer = self.add_outsider(name, &card.host, &card.address, &key)?;
        self.outsiders.ids.insert(name, peer);
        let host_number = *self.outsiders.hosts.entry((name.0, card.host.clone())).or_insert(peer);
        self.outsiders.known.insert(peer, Outsider { name, host: card.host, host_number });
        Ok(peer)
    }

    /// Whether this process may hear from processes of other jobs.
    pub(crate) fn knows_outsiders(&self) -> bool {
        !self.outsiders.known.is_empty()
    }

    /// Frees what is held for outsiders that are of no more use.
    pub(super) fn forget_outsiders(&mut self) {
        if self.outsiders.meetings > 0 || self.outsiders.known.is_empty() {
            return;
        }
        let groups = self.connected_groups().chain(self.groups.iter().map(|(_, group)| group));
        let receives = self.requests.iter().filter_map(|(_, request)| match &request.work {
            Work::Receive(receive) => receive.from.peer,
            Work::Send(send) => Some(send.to.peer),
            Work::Other(_) => None,
        });
        let held: HashSet<_> = groups
            .flat_map(Group::iter)
            .chain(receives)
            .filter(|&peer| self.is_outsider(peer))
            .collect();
        for peer in self
            .outsiders
            .known
            .keys()
            .copied()
            .filter(|peer| !held.contains(peer))
            .collect::<Vec<_>>()
        {
            if self.tcp().is_ok_and(|tcp| tcp.forget_if_unused(peer))
                && let Some(Outsider { name, .. }) = self.outsiders.known.remove(&peer)
            {
                self.outsiders.ids.remove(&name);
                self.messaging.forget(peer);
            }
        }
        let numbers: HashSet<_> =
            self.outsiders.known.values().map(|known| known.host_number).collect();
        self.outsiders.hosts.retain(|_, number| numbers.contains(number));
    }

    fn half_key(&mut self) -> Result<[u8; 32]> {
        let half = self
            .outsiders
            .half_key
            .map_or_else(random, Ok)
            .map_err(|cause| error!(Other, "cannot draw a key: {cause}"))?;
        Ok(*self.outsiders.half_key.insert(half))
    }

    /// The communicator and destination of each send that is not complete.
    fn unfinished_sends(&self) -> impl Iterator<Item = (CommId, PeerId)> {
        self.requests.iter().filter_map(|(_, request)| match (&request.state, &request.work) {
            (State::Active, Work::Send(send)) => Some((request.comm, send.to.peer)),
            _ => None,
        })
    }
}

impl Entered<'_> {
    /// `MPI_Comm_disconnect`: frees a communicator once all that was sent on it has been received.
    pub fn disconnect(&mut self, id: CommId) -> Result<()> {
        self.check_freeable(id)?;
        let is_done = |engine: &mut Engine| {
            engine.unfinished_sends().all(|(comm, _)| comm != id).then_some(())
        };
        self.wait_until(
            Awaited::Event("its sends to be received, in order to disconnect"),
            is_done,
        );
        self.barrier(id)?;
        self.free_comm(id)?;
        if !self.outsiders.known.is_empty() {
            // The others may want to exit, while this process need never call MPI again.
            self.tcp()?.acknowledge_all();
            self.poll();
            self.forget_outsiders();
        }
        Ok(())
    }

    /// Other jobs take no part in this one's finalization, and may receive only after it.
    pub(crate) fn finish_sends_to_outsiders(&mut self) {
        if self.outsiders.known.is_empty() {
            return;
        }
        self.wait_until(
            Awaited::Polled("processes of another job to receive what it sent"),
            |engine| {
                let peers: Vec<_> = engine
                    .unfinished_sends()
                    .map(|(_, peer)| peer)
                    .filter(|&peer| engine.is_outsider(peer))
                    .collect();
                let tcp = engine.tcp();
                tcp.map_or(true, |tcp| peers.iter().all(|&peer| tcp.has_left(peer))).then_some(())
            },
        );
    }
}
