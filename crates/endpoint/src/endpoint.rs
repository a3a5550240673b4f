//! The endpoint's state, and the step that advances it.

use crate::buffered::Buffers;
use crate::copy_choice::Policy;
use crate::failures::Failures;
use crate::inbox::Inbox;
use crate::open_work::OpenWork;
use crate::outbox::Outboxes;
use crate::request::Requests;
use crate::router::Router;
use crate::{Handler, Meter, PeerId, Result, error};
use ferry_bootstrap::Job;
use ferry_diagnosis::Link;
use ferry_params::Settings;
use ferry_transport::sm::Heap;

/// Calls that complete on the spot serve nobody else, so after this many it is time for progress.
const QUICK_CALLS: i64 = 64;
/// How often a receive looks at its sender alone before it is posted.
const DIRECT_POLLS: u32 = 128;

/// Everything that one rank knows of messages. There are no globals, so a process may hold many.
pub struct Endpoint {
    pub(crate) me: PeerId,
    pub(crate) job: Job,
    pub(crate) router: Router,
    pub(crate) requests: Requests,
    pub(crate) inbox: Inbox,
    pub(crate) outboxes: Outboxes,
    pub(crate) open_work: OpenWork,
    pub(crate) buffers: Buffers,
    pub(crate) single_copy: Policy,
    pub(crate) meter: Option<Box<Meter>>,
    pub(crate) failures: Failures,
    /// Calls end the quick way while this is positive. To ask for a review, the rest is put by.
    quick_calls_left: i64,
    quick_calls_put_by: i64,
    may_spin: bool,
}

impl Endpoint {
    /// Opens the transports, and waits until all ranks of `job` have.
    pub fn open(mut job: Job, settings: &Settings) -> Result<Self> {
        let router = Router::open(&mut job, settings)?;
        let fates = job.insure().map_err(|cause| error!(Other, "{cause}"))?;
        let mut endpoint = Self::new(job, settings, router);
        fates.into_iter().for_each(|fates| endpoint.survive_deaths(fates));
        Ok(endpoint)
    }

    pub fn new(job: Job, settings: &Settings, router: Router) -> Self {
        Self {
            me: job.rank(),
            job,
            open_work: OpenWork::new(router.absence()),
            router,
            requests: Requests::new(),
            inbox: Inbox::new(settings.get(&ferry_params::pml::UNMATCHED_BUDGET)),
            outboxes: Outboxes::default(),
            buffers: Buffers::default(),
            single_copy: Policy::new(settings),
            meter: None,
            failures: Failures::default(),
            quick_calls_left: 0,
            quick_calls_put_by: QUICK_CALLS,
            may_spin: false,
        }
    }

    /// Does one step of whatever can be done, and says whether there was any. Taking a single frame
    /// lets a waiter leave the moment it is served. The caller then takes the [notices](Self::next_notice).
    #[inline]
    pub fn progress(&mut self, handler: &mut dyn Handler) -> bool {
        let mut has_moved = self.receive_one(handler);
        if self.outboxes.is_blocked() {
            has_moved |= self.retry_blocked(handler);
        }
        has_moved || self.requests.has_due()
    }

    /// Whether it is plain that [`Self::progress`] would find nothing.
    #[inline(always)]
    pub fn is_plainly_idle(&self) -> bool {
        !self.has_chores() && self.router.is_host_quiet()
    }

    /// Whether anything may need this rank but the frames that its own host sends it.
    #[inline(always)]
    pub(crate) fn has_chores(&self) -> bool {
        self.router.has_others() || self.outboxes.is_blocked() || self.requests.has_due()
    }

    /// This process, which is its rank in `MPI_COMM_WORLD`.
    #[inline(always)]
    pub fn me(&self) -> PeerId {
        self.me
    }

    #[inline(always)]
    pub fn job(&self) -> &Job {
        &self.job
    }

    pub fn job_mut(&mut self) -> &mut Job {
        &mut self.job
    }

    #[inline(always)]
    pub fn router(&self) -> &Router {
        &self.router
    }

    /// For sleeping and leaving. Frames cannot be sent or taken through it.
    #[inline(always)]
    pub fn router_mut(&mut self) -> &mut Router {
        &mut self.router
    }

    /// A number for the host of `peer`, the same on all ranks of this job. Processes of different
    /// jobs share no memory, so they never have the same one.
    pub fn host_of(&self, peer: PeerId) -> u32 {
        match peer.checked_sub(self.job.size()) {
            None => self.job.host_of(peer),
            Some(outsider) => self.router.outsider_hosts[outsider as usize],
        }
    }

    /// The memory that the host's other ranks can map.
    pub fn heap(&mut self) -> &mut Heap {
        self.router.heap()
    }

    /// Says whether this thread may keep the core and the endpoint while it waits a moment.
    #[inline]
    pub fn allow_spinning(&mut self, may_spin: bool) {
        self.may_spin = may_spin;
    }

    #[inline(always)]
    pub fn may_spin(&self) -> bool {
        self.may_spin
    }

    /// How often to look at one sender alone: just once if anything else needs this thread.
    #[inline(always)]
    pub fn direct_polls(&self) -> u32 {
        if self.may_spin && self.outboxes.open_sends == 0 { DIRECT_POLLS } else { 1 }
    }

    /// Counts a call that has done its work without making progress.
    #[inline(always)]
    pub fn count_quick_call(&mut self) {
        self.quick_calls_left -= 1;
    }

    /// How many such calls may yet pass before the caller is to make progress and
    /// [start the count again](Self::forget_quick_calls).
    #[inline(always)]
    pub fn quick_calls_left(&self) -> i64 {
        self.quick_calls_left + self.quick_calls_put_by
    }

    /// The caller then says anew whether a review is needed.
    pub fn forget_quick_calls(&mut self) {
        (self.quick_calls_left, self.quick_calls_put_by) = (0, QUICK_CALLS);
    }

    /// Whether a call can end with no progress, and with no look for [pressing work](Self::has_pressing_work).
    #[inline(always)]
    pub fn may_end_call_quickly(&self) -> bool {
        self.quick_calls_left > 0
    }

    /// Says whether calls must take that look when they end.
    #[inline(always)]
    pub fn set_needs_review(&mut self, is_needed: bool) {
        let calls = self.quick_calls_left();
        (self.quick_calls_left, self.quick_calls_put_by) =
            if is_needed { (0, calls) } else { (calls, 0) };
    }

    /// The traffic with each peer that this rank has talked to, ascending.
    pub fn links(&self) -> Vec<Link> {
        self.router.links(self.blocked_peers())
    }

    /// Whether the endpoint may yet move with no help from another rank.
    pub fn is_unsettled(&self) -> bool {
        self.requests.has_due()
            || !self.router.loopback.is_empty()
            || self.wants_reviews()
            || self.has_news()
    }

    /// Frees what is kept for a peer that has gone.
    pub fn forget(&mut self, peer: PeerId) {
        self.outboxes.forget(peer);
        self.inbox.forget(peer);
    }
}
