//! What the endpoint would get on with if it had a thread while the program computes.

use crate::{CommId, Endpoint, Receive, RequestId, State, Work};
use ferry_transport::sm::Absence;
use std::collections::VecDeque;

/// A receive with more room than this is likely to be sent an offer, which needs an answer.
const LONG_RECEIVE: usize = 64 << 10;
/// A copy of this many bytes takes longer than waking a thread for it.
const WORTH_POSTPONING: usize = 128 << 10;

pub(crate) struct OpenWork {
    absence: Absence,
    /// Peers may need this rank though it has posted no receive.
    is_standing: bool,
    is_helper_settled: bool,
    /// A receive with less room is no news: it is zero until the open work has been published.
    notable_room: usize,
    /// A long receive is, or lately was, among the posted ones.
    has_long_receive: bool,
    /// Receives that have answered an offer, oldest first. Some may have their data by now.
    answered: VecDeque<RequestId>,
    may_postpone: bool,
    is_known_to_compute: bool,
}

impl OpenWork {
    pub(crate) fn new(absence: Absence) -> Self {
        Self {
            absence,
            is_standing: false,
            is_helper_settled: false,
            notable_room: 0,
            has_long_receive: false,
            answered: VecDeque::new(),
            may_postpone: false,
            is_known_to_compute: false,
        }
    }
}

impl Endpoint {
    /// Starts a receive that its call will leave open.
    #[inline(always)]
    pub fn start_unawaited_receive(&mut self, comm: CommId, receive: Receive) -> RequestId {
        self.note_posted(receive.buffer.len());
        self.start_receive(comm, receive)
    }

    /// Tells the host's ranks and the helper whether the program is out of MPI with work open.
    #[inline(always)]
    pub fn publish_absence(&mut self, has_open_work: bool) {
        let open_work = &mut self.open_work;
        open_work.absence.publish(has_open_work);
        open_work.notable_room =
            if has_open_work && open_work.is_helper_settled { LONG_RECEIVE + 1 } else { 0 };
    }

    /// The same for the work that needs no review, after a wait or a poll.
    #[inline(always)]
    pub fn republish_absence(&mut self) {
        self.publish_absence(self.expects_frames());
    }

    /// Whether a receive is posted or half done, or there is [standing work](Self::set_standing_work).
    #[inline(always)]
    pub fn expects_frames(&self) -> bool {
        self.open_work.is_standing | !self.inbox.posted.is_empty() | (self.inbox.half_received > 0)
    }

    /// Whether there is [standing work](Self::set_standing_work).
    #[inline]
    pub fn has_standing_work(&self) -> bool {
        self.open_work.is_standing
    }

    /// Says whether peers may need this rank though it has posted no receive.
    #[inline]
    pub fn set_standing_work(&mut self, is_standing: bool) {
        self.open_work.is_standing = is_standing;
    }

    /// The helper has been started or refused, so a short receive needs no review any more.
    pub fn settle_helper(&mut self) {
        self.open_work.is_helper_settled = true;
    }

    /// Whether a peer is likely to wait for this rank's next step. Short receives do not count, since
    /// their messages are sent without one.
    #[inline]
    pub fn has_pressing_work(&mut self) -> bool {
        self.open_work.has_long_receive &= !self.inbox.posted.is_empty();
        self.has_transfers()
            || self.open_work.has_long_receive
            || self.outboxes.is_blocked()
            || self.has_due_work()
            || (self.router.has_network() && self.router.holds_frames())
    }

    /// Whether a send is open, or a matched receive awaits its data.
    #[inline]
    pub fn has_transfers(&mut self) -> bool {
        self.outboxes.open_sends > 0 || self.is_receiving()
    }

    /// The same, not counting the sends if the last of them was short.
    #[inline]
    pub fn has_long_transfers(&mut self) -> bool {
        (self.outboxes.open_sends > 0 && !self.outboxes.is_last_short) || self.is_receiving()
    }

    #[inline]
    fn is_receiving(&mut self) -> bool {
        self.inbox.half_received > 0 || (!self.open_work.answered.is_empty() && self.awaits_data())
    }

    /// Whether something has been completed or postponed that progress is to follow up.
    pub fn has_due_work(&self) -> bool {
        self.requests.has_due()
    }

    /// Whether frames from this host's ranks wait to be read.
    pub fn has_unread_frames(&self) -> bool {
        !self.router.is_host_quiet()
    }

    /// The program waits in MPI. A long receive that outlasts the wait may stay posted for ever, and
    /// within a host its sender can ask for help when it comes.
    #[inline]
    pub fn forget_long_receives(&mut self) {
        self.open_work.has_long_receive &= self.router.has_network();
    }

    /// Says whether a thread will make progress soon after the call that is running has returned.
    #[inline]
    pub fn allow_postponing(&mut self, may_postpone: bool) {
        self.open_work.may_postpone = may_postpone;
    }

    /// Says whether the program has really been computing with transfers open, and is not just presumed to.
    #[inline]
    pub fn set_known_to_compute(&mut self, is_known: bool) {
        self.open_work.is_known_to_compute = is_known;
    }

    /// Whether a transfer of `len` bytes is likely to go on beside computing.
    #[inline]
    pub(crate) fn will_overlap(&self, len: usize) -> bool {
        self.postpones(len) && self.open_work.is_known_to_compute
    }

    /// Whether a call that only starts an operation should leave the copying of `len` bytes to progress.
    #[inline(always)]
    pub fn postpones(&self, len: usize) -> bool {
        len >= WORTH_POSTPONING && self.open_work.may_postpone
    }

    #[inline(always)]
    pub(crate) fn note_posted(&mut self, room: usize) {
        if room >= self.open_work.notable_room {
            std::hint::cold_path();
            self.publish_absence(true);
            self.open_work.has_long_receive |= room > LONG_RECEIVE;
            if room > LONG_RECEIVE || !self.open_work.is_helper_settled {
                self.set_needs_review(true);
            }
        }
    }

    pub(crate) fn note_answered(&mut self, id: RequestId) {
        self.awaits_data();
        self.open_work.answered.push_back(id);
        self.set_needs_review(true);
    }

    fn awaits_data(&mut self) -> bool {
        let is_under_way = |id| {
            self.requests.table.get(id).is_some_and(|request| {
                request.state == State::Active
                    && matches!(&request.work, Work::Receive(receive) if receive.missing > 0)
            })
        };
        let answered = &mut self.open_work.answered;
        while answered.pop_front_if(|id| !is_under_way(*id)).is_some() {}
        !answered.is_empty()
    }
}
