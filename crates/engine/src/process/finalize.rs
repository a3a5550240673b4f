//! Leaving the job without stranding anybody.

use super::{Awaited, Entered, Process};
use crate::p2p::{Destination, Envelope, Receive, Source};
use crate::{Buffer, CommId, Context, Engine, PeerId};
use parking_lot::Mutex;

/// Below every communicator's contexts.
pub(crate) const FAREWELL_CONTEXT: Context = 1;
const FAN_OUT: u32 = 32;

/// The process to close at exit, and its id, which a forked child does not share.
static LEFT: Mutex<Option<(&'static Process, u32)>> = Mutex::new(None);

/// How far this rank has come in the last barrier.
#[derive(Clone, Copy)]
pub(crate) enum Farewell {
    NotBegun,
    AwaitedFrom(PeerId),
    Heard,
}

impl Engine {
    /// Whether `peer` may have left the barrier before this rank and closed its MTL, so that a late
    /// answer to it is lost with no harm done.
    pub(crate) fn may_have_closed(&mut self, peer: PeerId) -> bool {
        let is_needed = match self.farewell {
            Farewell::NotBegun => true,
            Farewell::AwaitedFrom(parent) => peer == parent,
            Farewell::Heard => false,
        };
        !is_needed && peer != self.me && self.router.mtl(peer).is_some()
    }
}

impl Entered<'_> {
    /// Waits for all ranks of the job, and meanwhile serves their cancellations, their one-sided
    /// calls and their receives of sends that were freed here.
    pub fn finalize(&mut self) {
        let (me, size) = (self.me, self.comms[CommId::WORLD].local.len() as u32);
        let children = (me * FAN_OUT + 1..size).take(FAN_OUT as usize);
        children.clone().for_each(|child| self.hear_from(child));
        let unreceived = self.unreceived_contexts();
        if me > 0 {
            let parent = (me - 1) / FAN_OUT;
            self.farewell = Farewell::AwaitedFrom(parent);
            self.signal(parent);
            self.hear_from(parent);
        }
        self.farewell = Farewell::Heard;
        self.audit_collectives(None);
        self.warn_of_unreceived(&unreceived);
        children.for_each(|child| self.signal(child));
        // Every rank has finished with its receives and may be gone, so a full ring stays full.
        self.leave_after_sending_to(|engine, peer| engine.transport_to(peer) != Some("sm"));
    }

    /// Waits until what was sent needs this process no longer, after which it may exit.
    pub fn leave(&mut self) {
        self.leave_after_sending_to(|_, _| true);
    }

    fn leave_after_sending_to(&mut self, is_listening: fn(&Engine, PeerId) -> bool) {
        let is_drained = |engine: &mut Engine| {
            let is_owing = engine.messaging.blocked_peers().any(|peer| is_listening(engine, peer));
            (!is_owing && engine.router.is_drained()).then_some(())
        };
        self.finish_sends_to_outsiders();
        self.router.begin_leaving();
        self.wait_until(Awaited::Polled("its last messages to be delivered"), is_drained);
        self.router.leave();
        self.job.finalized();
        // Not sooner, since a session may yet start and no library can be opened twice.
        if let Some(process) = self.process.forever.get().filter(|_| self.router.has_mtl()) {
            *LEFT.lock() = Some((process, std::process::id()));
            // SAFETY: registers a function that takes nothing.
            unsafe { libc::atexit(close_at_exit) };
        }
    }

    /// Undoes [`Self::leave`], for a session that outlives or follows it.
    pub fn rejoin(&mut self) {
        *LEFT.lock() = None;
        self.farewell = Farewell::NotBegun;
        self.router.resume();
        self.job.resumed();
    }

    pub(crate) fn signal(&mut self, peer: PeerId) {
        let envelope = Envelope { context: FAREWELL_CONTEXT, source: self.me as i32, tag: 0 };
        drop(self.send_to(
            CommId::WORLD,
            Destination { peer, envelope, signature: 0 },
            Buffer::empty(),
        ));
    }

    pub(crate) fn hear_from(&mut self, peer: PeerId) {
        let pattern = Envelope { context: FAREWELL_CONTEXT, source: peer as i32, tag: 0 };
        drop(self.receive(
            CommId::WORLD,
            Receive::new(Source { peer: Some(peer), pattern }, Buffer::empty()),
        ));
    }
}

extern "C" fn close_at_exit() {
    let left = LEFT.lock().take();
    if let Some((process, _)) = left.filter(|(_, id)| *id == std::process::id()) {
        process.enter().router.close();
    }
}
