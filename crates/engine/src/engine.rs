//! One rank's state, and the loop that advances it.

use crate::p2p::Messaging;
use crate::request::{Continuation, Listener};
use crate::router::Router;
use crate::{CommId, Communicator, Entered, Group, Op, Outcome, PeerId, Request, Table, TypeEntry};
use ferry_bootstrap::Job;
use ferry_params::Settings;
use ferry_transport::{Event, Transport};
use std::collections::VecDeque;
use std::fmt::Display;

/// Calls that complete on the spot serve nobody else, so one in this many also makes progress.
pub(crate) const QUICK_CALLS: i64 = 64;

type Deferred = Box<dyn FnOnce(&mut Entered<'_>) + Send>;

/// Everything that one rank knows. There are no globals, so a process may hold many.
pub struct Engine {
    pub settings: Settings,
    pub job: Job,
    pub comms: Table<Communicator>,
    pub(crate) max_comms: usize,
    pub groups: Table<Group>,
    pub types: Table<TypeEntry>,
    pub(crate) spare_types: ferry_datatype::Spares,
    pub ops: Table<Op>,
    pub(crate) requests: Table<Request>,
    pub(crate) messaging: Messaging,
    pub(crate) collectives: crate::collective::Collectives,
    pub(crate) router: Router,
    pub(crate) partition_tags: crate::partitioned::PartitionTags,
    pub(crate) windows: crate::window::Windows,
    pub(crate) heap: crate::heap::Heap,
    pub(crate) outsiders: crate::dynamic::Outsiders,
    pub(crate) farewell: crate::process::Farewell,
    pub(crate) profiler: Option<Box<crate::profiler::Profiler>>,
    /// Applies to the next send by communicator and rank.
    pub marking: Option<crate::p2p::Marking>,
    /// This process, which is its rank in `MPI_COMM_WORLD`.
    pub me: PeerId,
    /// How many things need progress while the program computes, such as windows that peers reach
    /// by messages.
    pub background_users: usize,
    /// Grows whenever something happens that a waiting thread may care about.
    pub(crate) activity: u64,
    pub(crate) quick_calls_left: i64,
    /// Listeners whose request is complete. They run from the progress loop and nowhere else.
    pub(crate) ready: VecDeque<Listener>,
    pub(crate) continuations: Table<Continuation>,
    pub(crate) deferred: VecDeque<Deferred>,
    pub(crate) waiting: crate::process::Waiting,
    pub(crate) lookout: crate::diagnosis::Lookout,
}

impl Engine {
    pub(crate) fn new(settings: Settings, job: Job, router: Router, me: PeerId, size: u32) -> Self {
        let mut groups = Table::new();
        groups.insert(Group::Range { first: 0, len: 0 });
        let mut engine = Self {
            comms: crate::comm::predefined(me, size),
            groups,
            types: crate::types::predefined(),
            spare_types: Default::default(),
            ops: crate::op::predefined(),
            requests: Table::new(),
            max_comms: settings.get(&ferry_params::pml::MAX_COMMUNICATORS),
            messaging: Messaging::new(&settings),
            collectives: crate::collective::Collectives::new(&settings),
            router,
            windows: Default::default(),
            heap: Default::default(),
            outsiders: Default::default(),
            farewell: crate::process::Farewell::NotBegun,
            profiler: None,
            marking: None,
            me,
            background_users: 0,
            activity: 0,
            quick_calls_left: QUICK_CALLS,
            ready: VecDeque::new(),
            continuations: Table::new(),
            partition_tags: Default::default(),
            deferred: VecDeque::new(),
            waiting: crate::process::Waiting::new(&settings, &job),
            lookout: crate::diagnosis::Lookout::new(&settings),
            settings,
            job,
        };
        let sent = engine.completed_request(CommId::SELF, Outcome::DONE);
        debug_assert_eq!(sent, crate::RequestId::SENT);
        engine
    }

    /// Does one step of whatever can be done, and says whether there was any. Taking a single
    /// frame lets a waiter leave the moment it is served.
    #[inline]
    pub fn progress(&mut self) -> bool {
        let mut has_moved = self.receive_one();
        if self.messaging.is_blocked() {
            has_moved |= self.retry_blocked();
        }
        while let Some((listener, argument)) = self.ready.pop_front() {
            listener(self, argument);
            has_moved = true;
        }
        has_moved
    }

    /// Whether it is plain that [`Self::progress`] would find nothing, and no work is deferred.
    #[inline(always)]
    pub(crate) fn is_plainly_idle(&self) -> bool {
        !self.router.has_others()
            && !self.messaging.is_blocked()
            && self.ready.is_empty()
            && self.deferred.is_empty()
            && self.router.sm.is_quiet()
    }

    /// The program has started all its sends for now, and may compute next.
    #[inline(always)]
    pub fn end_bursts(&mut self) {
        if self.router.has_network() {
            self.router.end_bursts();
        }
    }

    /// Has `work` run soon by a thread that is in an MPI call, where it can unlock the engine
    /// around a callback of the program's.
    pub fn defer(&mut self, work: impl FnOnce(&mut Entered<'_>) + Send + 'static) {
        self.deferred.push_back(Box::new(work));
        self.note_activity();
    }

    /// Tells waiting threads to look again, after a change other than a completed request.
    #[inline]
    pub fn note_activity(&mut self) {
        self.activity += 1;
    }

    /// Ends the job over a fault that no caller could handle.
    #[cold]
    pub fn fail(&mut self, reason: impl Display) -> ! {
        self.job.abort(1, &reason.to_string())
    }

    /// A number for the host of `peer`, the same on all ranks of this job. Processes of different
    /// jobs share no memory, so they never have the same one.
    pub fn host_of(&self, peer: PeerId) -> u32 {
        self.outsiders.host_of(peer).unwrap_or_else(|| self.router.host_of(&self.job, peer))
    }

    /// Names a peer for the user.
    pub fn describe_peer(&self, peer: PeerId) -> String {
        if peer < self.job.size() {
            format!("rank {peer} on {}", self.job.host_name(self.job.host_of(peer)))
        } else {
            self.describe_outsider(peer)
        }
    }

    #[inline(always)]
    pub(crate) fn count_quick_call(&mut self) {
        self.quick_calls_left -= 1;
    }

    #[inline(always)]
    pub(crate) fn receive_one(&mut self) -> bool {
        let mut from_others = false;
        if self.router.has_others() {
            from_others = self.receive_from_others();
            if self.router.checks_frames() {
                return from_others;
            }
        }
        let Some(Event::Frame(mut frame)) = self.router.sm.next_event() else { return from_others };
        frame.peer = self.router.peer_of_local(frame.peer);
        self.on_frame(&frame);
        self.router.sm.release();
        true
    }

    #[inline(never)]
    fn receive_from_others(&mut self) -> bool {
        let activity = self.activity;
        match self.router.next_event(&mut self.job, &mut crate::p2p::landing!(self)) {
            None => return self.activity != activity,
            Some(Event::Frame(frame)) => {
                self.on_frame(&frame);
                self.router.release();
            }
            Some(Event::BulkSent(token)) => self.on_bulk_sent(token),
            Some(Event::BulkReceived(token, len)) => self.on_bulk_received(token, len),
            Some(Event::Accessed(token)) => self.mark_complete(crate::RequestId::from_bits(token)),
            Some(Event::Warning(text)) => self.job.warn_once(&text),
            Some(Event::Caller) => self.note_activity(),
            Some(Event::Lost(peer, _))
                if self.has_parted_from(peer) || self.may_have_closed(peer) => {}
            Some(Event::Lost(peer, why)) => {
                self.fail(format_args!("lost {}: {why}", self.describe_peer(peer)))
            }
        }
        true
    }
}
