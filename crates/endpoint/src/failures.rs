//! Ending the requests that can never complete: those with a dead peer, and those in a closed context.
//!
//! A failed request has let go of its buffer. So a transfer with a living peer that has begun is
//! finished, and an offer is withdrawn by asking its receiver.

use crate::inbox::Assembling;
use crate::{
    CONTEXT_LANES, Context, Destination, Endpoint, Error, HANDLER_LANE, Notice, Outcome, PeerId,
    RequestId, Source, State, Status, Work,
};
use ferry_bootstrap::fates::Register;
use hashbrown::{HashMap, HashSet};
use std::collections::BTreeMap;

/// News of a death waits until the frames that came before it are taken, but not behind a flood.
const MOST_EVENTS_BEFORE_NEWS: u32 = 4096;

#[derive(Default)]
pub(crate) struct Failures {
    /// Whether a peer is dead or a context closed.
    is_troubled: bool,
    /// In the order of their deaths, which is the same on all ranks.
    dead: Vec<PeerId>,
    causes: HashMap<PeerId, Error>,
    left: HashSet<PeerId>,
    closed: HashMap<Context, Error>,
    /// The posted receives up to this number have been held against all that.
    reviewed: u64,
    events_before_news: u32,
    /// The communicators' contexts in which an operation has failed, and the lane of the last.
    upsets: BTreeMap<Context, Context>,
}

impl Endpoint {
    /// Has this rank go on when others die, and hear of that as a [`Notice::Fate`].
    pub fn survive_deaths(&mut self, fates: Register) {
        self.router.listen_to(fates);
    }

    #[inline]
    pub fn survives_deaths(&self) -> bool {
        self.router.fates().is_some()
    }

    /// Whether a peer has died or a context has been closed.
    #[inline(always)]
    pub fn is_troubled(&self) -> bool {
        self.failures.is_troubled
    }

    /// The dead peers, in the order of their deaths.
    pub fn dead(&self) -> &[PeerId] {
        &self.failures.dead
    }

    /// What an operation with `peer` fails with, if it is dead.
    pub fn death_of(&self, peer: PeerId) -> Option<&Error> {
        self.failures.causes.get(&peer)
    }

    /// Takes note of a peer that has exited in good order. What it has sent can still be received.
    pub fn note_exit(&mut self, peer: PeerId) {
        self.failures.left.insert(peer);
    }

    /// Whether `peer` has died or exited.
    pub fn is_gone(&self, peer: PeerId) -> bool {
        self.death_of(peer).is_some() || self.failures.left.contains(&peer)
    }

    /// All that have, in no order.
    pub fn gone(&self) -> impl Iterator<Item = PeerId> {
        self.failures.dead.iter().chain(&self.failures.left).copied()
    }

    /// What an operation in `context` fails with, if that is closed.
    pub fn closure_of(&self, context: Context) -> Option<&Error> {
        self.failures.closed.get(&context)
    }

    /// Fails all that needs `peer` with `cause`, now and from now on. False if it was known to be dead.
    pub fn bury(&mut self, peer: PeerId, cause: Error) -> bool {
        if self.failures.causes.try_insert(peer, cause.clone()).is_err() {
            return false;
        }
        self.failures.dead.push(peer);
        self.router.bury(peer);
        let assembling = self.inbox.senders.get(peer).and_then(|it| it.assembling);
        let is_cut_off = |id, work: &Work| match work {
            Work::Send(send) => send.to.peer == peer,
            Work::Receive(receive) => {
                let is_from_there = receive.from.peer == Some(peer)
                    || matches!(assembling, Some(Assembling::Receive(it)) if it == id);
                is_from_there && receive.is_under_way()
            }
            Work::Other(_) => false,
        };
        let cut_off = self.active_requests(is_cut_off);
        self.release_offers_of(peer);
        self.forget(peer);
        cut_off.into_iter().for_each(|id| self.fail(id, cause.clone()));
        self.review_all_receives();
        true
    }

    /// Fails what is sent or received in these contexts with `cause`, now and from now on. In a
    /// handler's lane only receives fail, since each receiver numbers those contexts for itself.
    pub fn close_contexts(&mut self, contexts: &[Context], cause: &Error) {
        self.router.screen();
        self.failures.closed.extend(contexts.iter().map(|&context| (context, cause.clone())));
        self.withhold_messages(|context| contexts.contains(&context));
        self.withdraw_sends(|to| {
            to.envelope.lane() != HANDLER_LANE && contexts.contains(&to.envelope.context)
        });
        self.review_all_receives();
    }

    /// Cancels the sends that `is_meant` picks.
    pub fn withdraw_sends(&mut self, is_meant: impl Fn(&Destination) -> bool) {
        let sends =
            self.active_requests(|_, work| matches!(work, Work::Send(it) if is_meant(&it.to)));
        sends.into_iter().for_each(|id| self.cancel_send(id));
    }

    /// Fails a receive, unless it has been matched.
    pub fn fail_if_posted(&mut self, id: RequestId, cause: Error) {
        if self.inbox.posted.remove(id) {
            self.fail(id, cause);
        }
    }

    /// Whether a receive still waits for its match.
    pub fn is_posted(&self, id: RequestId) -> bool {
        !self.is_done(id) && self.inbox.posted.contains(id)
    }

    /// The receives from any source in `context` that still wait for their match.
    pub fn posted_wildcards(&self, context: Context) -> Vec<RequestId> {
        let is_meant = |from: &Source| from.peer.is_none() && from.pattern.context == context;
        self.active_requests(|id, work| {
            matches!(work, Work::Receive(it) if is_meant(&it.from)) && self.is_posted(id)
        })
    }

    /// Takes note that an operation in `context` has failed, for the report of a deadlock.
    pub fn note_upset(&mut self, context: Context) {
        let lane = context % CONTEXT_LANES;
        if lane != HANDLER_LANE {
            self.failures.upsets.insert(context - lane, lane);
        }
    }

    /// The communicators that are not revoked although an operation has failed on them, with its lane.
    pub fn upsets(&self) -> impl Iterator<Item = (Context, Context)> {
        let all = self.failures.upsets.iter().map(|(&context, &lane)| (context, lane));
        all.filter(|&(context, _)| self.closure_of(context).is_none())
    }

    /// Why nothing more can come from there.
    pub fn bar_to_receiving(&self, from: &Source) -> Option<&Error> {
        self.closure_of(from.pattern.context).or_else(|| self.death_of(from.peer?))
    }

    /// Why nothing may be sent there.
    #[inline(always)]
    pub(crate) fn bar_to_sending(&self, to: &Destination) -> Option<&Error> {
        #[cold]
        #[inline(never)]
        fn find(this: &Endpoint, peer: PeerId, context: Context) -> Option<&Error> {
            let closure =
                this.closure_of(context).filter(|_| context % CONTEXT_LANES != HANDLER_LANE);
            closure.or(this.death_of(peer))
        }
        if self.is_troubled() { find(self, to.peer, to.envelope.context) } else { None }
    }

    /// Ends an active send or receive that no queue holds any more.
    pub(crate) fn fail(&mut self, id: RequestId, cause: Error) {
        let (buffer, envelope, status) = match &mut self.requests.table[id].work {
            Work::Send(send) => {
                self.outboxes.open_sends -= 1;
                (&send.buffer, send.to.envelope, Status::EMPTY)
            }
            Work::Receive(receive) => {
                (receive.missing, receive.is_timed) = (0, false);
                self.inbox.trials.remove(&id);
                let pattern = receive.from.pattern;
                let status = Status { source: pattern.source, tag: pattern.tag, ..Status::EMPTY };
                (&receive.buffer, pattern, status)
            }
            Work::Other(_) => unreachable!("only its maker ends such a request"),
        };
        buffer.abandon(id);
        self.note_upset(envelope.context);
        self.complete(id, Outcome { status, error: Some(cause) });
    }

    /// A step of progress behind the screen, of which `receive` takes the next event, if there is one.
    #[inline(never)]
    pub(crate) fn step_screened(&mut self, receive: impl FnOnce(&mut Self) -> bool) -> bool {
        if self.is_troubled() && self.review_new_receives() {
            return true;
        }
        // Asked first, so that all that the dead had sent is there to be found.
        let has_news = self.has_news();
        let has_moved = receive(self);
        self.failures.events_before_news += u32::from(has_news);
        if has_news && (!has_moved || self.failures.events_before_news > MOST_EVENTS_BEFORE_NEWS) {
            self.failures.events_before_news = 0;
            let fate = self.router.take_fate().expect("there is news");
            self.requests.announce(Notice::Fate(Box::new(fate)));
        }
        has_moved || has_news
    }

    pub(crate) fn has_news(&self) -> bool {
        self.router.fates().is_some_and(Register::has_news)
    }

    fn review_all_receives(&mut self) {
        (self.failures.is_troubled, self.failures.reviewed) = (true, 0);
        self.review_new_receives();
        self.note_activity();
    }

    /// Receives are posted unchecked, so that only a troubled rank pays. True if any was found.
    fn review_new_receives(&mut self) -> bool {
        let new: Vec<_> = self.inbox.posted.newer_than(self.failures.reviewed).collect();
        self.failures.reviewed = self.inbox.receives_started;
        for &id in new.iter().rev() {
            let from = self.requests.table[id].as_receive().from;
            match self.bar_to_receiving(&from).cloned() {
                Some(cause) => self.fail_if_posted(id, cause),
                None if from.peer.is_none() => self.requests.announce(Notice::Wildcard(id)),
                None => {}
            }
        }
        !new.is_empty()
    }

    fn active_requests(&self, is_meant: impl Fn(RequestId, &Work) -> bool) -> Vec<RequestId> {
        let active = self.requests.table.iter().filter(|(_, it)| it.state == State::Active);
        active.filter(|(id, it)| is_meant(*id, &it.work)).map(|(id, _)| id).collect()
    }
}
