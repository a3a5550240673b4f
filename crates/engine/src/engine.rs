//! One rank's state, and the step that advances it.

use ferry_endpoint::{
    CommId, Context, Endpoint, Error, Listener, Notice, PeerId, RequestId, Result, Work,
};
use ferry_objects::{Group, Objects};
use ferry_params::Settings;
use ferry_services::collective::{Collectives, RunId};
use ferry_services::outsiders::Outsiders;
use ferry_services::partitioned::PartitionTags;
use ferry_services::survival::{Setting, Survival, bar_to_wildcards};
use ferry_services::window::{WinId, Windows};
use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};

/// That of the last barrier. It lies below every communicator's contexts.
pub(crate) const FAREWELL_CONTEXT: Context = 1;

/// Who hears that a request is complete, as [`Listener::service`].
pub(crate) mod service {
    pub(crate) const COLLECTIVES: u8 = 0;
    pub(crate) const WINDOWS: u8 = 1;
    // The rest may run the program's code, so they are deferred to one of its threads.
    pub(crate) const USER_OPERATOR: u8 = 2;
    pub(crate) const FREED_OPERATION: u8 = 3;
    pub(crate) const OPERATION: u8 = 4;
}

/// Everything that one rank knows. It waits for no other rank and never calls the program. There
/// are no globals, so a process may hold many. It dereferences to its [`Objects`].
pub struct Engine {
    pub settings: Settings,
    pub endpoint: Endpoint,
    pub objects: Objects,
    pub collectives: Collectives,
    pub windows: Windows,
    pub survival: Survival,
    pub(crate) partition_tags: PartitionTags,
    pub(crate) outsiders: Outsiders,
    pub(crate) farewell: Farewell,
    pub(crate) deferred: VecDeque<Listener>,
    /// Requests that a thread of the library's is going to complete, with no help from any rank.
    pub(crate) errands: usize,
}

/// How far this rank has come in the last barrier.
#[derive(Clone, Copy)]
pub(crate) enum Farewell {
    NotBegun,
    AwaitedFrom(PeerId),
    Heard,
}

impl Engine {
    pub(crate) fn new(settings: Settings, endpoint: Endpoint) -> Self {
        Self {
            objects: Objects::new(&settings, endpoint.me(), endpoint.job().size()),
            collectives: Collectives::new(&settings, service::COLLECTIVES),
            windows: Windows::new(service::WINDOWS),
            survival: Survival::default(),
            partition_tags: PartitionTags::default(),
            outsiders: Outsiders::default(),
            farewell: Farewell::NotBegun,
            deferred: VecDeque::new(),
            errands: 0,
            settings,
            endpoint,
        }
    }

    /// Does one step of whatever can be done, and says whether there was any.
    #[inline]
    pub fn progress(&mut self) -> bool {
        let has_moved = self.endpoint.progress(&mut self.windows);
        while let Some(notice) = self.endpoint.next_notice() {
            self.hear(notice);
        }
        has_moved
    }

    #[inline(never)]
    fn hear(&mut self, notice: Notice) {
        match notice {
            Notice::Complete(Listener { service: service::COLLECTIVES, argument }) => {
                let id = RunId::from_bits(argument);
                let needs_operator = self.collectives.wake(&mut self.endpoint, &self.objects, id);
                self.defer_operator_if(needs_operator, id);
            }
            Notice::Complete(Listener { service: service::WINDOWS, argument }) => {
                self.windows.tend(&mut self.endpoint, WinId::from_bits(argument))
            }
            Notice::Complete(listener) => self.defer(listener),
            trouble => self.hear_of_trouble(trouble),
        }
    }

    #[cold]
    #[inline(never)]
    fn hear_of_trouble(&mut self, notice: Notice) {
        match notice {
            Notice::Complete(_) => unreachable!("that is no trouble"),
            Notice::Lost(peer, _) if self.has_parted_from(peer) || self.may_have_closed(peer) => {}
            Notice::Lost(peer, why) if self.endpoint.survives_deaths() => {
                let job = self.endpoint.job();
                job.accuse(self.outsiders.name(job, peer), &why);
            }
            Notice::Lost(peer, why) => {
                let peer = self.outsiders.describe(self.endpoint.job(), peer);
                ferry_bootstrap::abort(1, &format!("lost {peer}: {why}"))
            }
            Notice::Fate(fate) => {
                self.on_survival(|survival, setting| survival.on_fate(setting, *fate));
                self.break_off();
            }
            Notice::Note(peer, note) => {
                if self.on_survival(|survival, setting| survival.on_note(setting, peer, &note)) {
                    self.break_off();
                }
            }
            Notice::Wildcard(id) => {
                self.survival.review_orphans(&mut self.endpoint);
                let is_step = self.endpoint.request(id).is_ok_and(|request| request.is_step());
                if let Some(cause) =
                    self.interruption_of(id).filter(|_| is_step || !self.survival.keeps_wildcards)
                {
                    self.endpoint.fail_if_posted(id, cause);
                }
            }
        }
    }

    pub(crate) fn on_survival<R>(
        &mut self,
        work: impl FnOnce(&mut Survival, &mut Setting) -> R,
    ) -> R {
        let Self { survival, endpoint, objects, outsiders, .. } = self;
        work(survival, &mut Setting { endpoint, objects, outsiders })
    }

    /// Fails the collectives and windows that a death or a revocation bars.
    pub(crate) fn break_off(&mut self) {
        if self.endpoint.is_troubled() {
            self.collectives.break_off(&mut self.endpoint, &self.objects);
            self.windows.break_off(&mut self.endpoint);
        }
    }

    /// Why a wait for this request is not to go on, if it is a wildcard receive that may wait for the dead.
    pub fn interruption_of(&self, id: RequestId) -> Option<Error> {
        let request = self.endpoint.requests().get(id).filter(|_| self.endpoint.is_troubled())?;
        let is_wildcard = matches!(&request.work, Work::Receive(it) if it.from.peer.is_none());
        (is_wildcard && self.endpoint.is_posted(id)).then_some(())?;
        bar_to_wildcards(&self.endpoint, self.comms.get(request.comm)?)
    }

    pub(crate) fn defer_operator_if(&mut self, needs_operator: bool, run: RunId) {
        if needs_operator {
            self.defer(Listener { service: service::USER_OPERATOR, argument: run.bits() });
        }
    }

    fn defer(&mut self, listener: Listener) {
        self.deferred.push_back(listener);
        self.endpoint.note_activity();
    }

    /// Frees a communicator's handle. Operations under way go on.
    pub fn free_comm(&mut self, id: CommId) -> Result<()> {
        self.check_freeable(id)?;
        self.collectives.audit(&mut self.endpoint, &self.objects, Some(id));
        self.collectives.forget(id);
        let freed = self.comms.remove(id).filter(|_| self.endpoint.survives_deaths());
        freed.into_iter().for_each(|comm| self.survival.adopt_wildcards(&mut self.endpoint, comm));
        Ok(())
    }

    /// `MPI_Comm_get_parent`.
    pub fn parent(&self) -> Option<CommId> {
        self.outsiders.parent.filter(|&parent| self.comms.get(parent).is_some())
    }

    /// A number for a process that is the same in every process.
    pub fn name_of(&self, peer: PeerId) -> u64 {
        let (job, rank) = self.outsiders.name(self.endpoint.job(), peer);
        job.rotate_left(32) ^ u64::from(rank)
    }

    /// Whether `peer` belongs to another job.
    pub fn is_outsider(&self, peer: PeerId) -> bool {
        peer >= self.endpoint.job().size()
    }

    /// Frees what is kept for processes of other jobs that nothing refers to.
    pub(crate) fn forget_outsiders(&mut self) {
        if self.outsiders.meetings > 0 || self.outsiders.is_empty() {
            return;
        }
        let members = self.connected_groups().chain(self.groups.values()).flat_map(Group::iter);
        let partners =
            self.endpoint.requests().values().filter_map(|request| match &request.work {
                Work::Receive(receive) => receive.from.peer,
                Work::Send(send) => Some(send.to.peer),
                Work::Other(_) => None,
            });
        let held = members.chain(partners).filter(|&peer| self.is_outsider(peer)).collect();
        self.outsiders.forget_all_but(&mut self.endpoint, &held);
    }

    /// Whether losing `peer` is no concern of this process, because the two have disconnected.
    fn has_parted_from(&self, peer: PeerId) -> bool {
        self.is_outsider(peer) && self.connected_groups().all(|group| group.rank_of(peer).is_none())
    }

    /// Whom this process may yet talk to. Windows and collectives outlive their communicator.
    fn connected_groups(&self) -> impl Iterator<Item = &Group> {
        let of_comms = self.comms.values().flat_map(|comm| [&comm.local, &comm.remote]);
        of_comms.chain(self.windows.groups()).chain(self.collectives.groups())
    }

    /// Whether `peer` may have left the last barrier before this rank and closed its network, so that
    /// a late answer to it is lost with no harm done.
    fn may_have_closed(&self, peer: PeerId) -> bool {
        let is_needed = match self.farewell {
            Farewell::NotBegun => true,
            Farewell::AwaitedFrom(parent) => peer == parent,
            Farewell::Heard => false,
        };
        !is_needed && self.endpoint.router().closes_at_exit(peer)
    }
}

impl Deref for Engine {
    type Target = Objects;

    #[inline(always)]
    fn deref(&self) -> &Objects {
        &self.objects
    }
}

impl DerefMut for Engine {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Objects {
        &mut self.objects
    }
}
