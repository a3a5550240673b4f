//! Taking frames and other events from the transports.

use super::detour::is_detour;
use super::{Route, Router};
use crate::PeerId;
use ferry_bootstrap::Job;
use ferry_transport::{Event, Frame, Taken, Transport, on_network};

impl Router {
    /// [`Transport::offer_frames`] of the transport that reaches `peer`, unless frames must be checked.
    #[inline(always)]
    pub(crate) fn offer_frames(
        &mut self,
        peer: PeerId,
        polls: u32,
        mut take: impl FnMut(&Frame) -> Option<Taken>,
    ) {
        match self.route(peer) {
            Route::Local(local) => self.offer_local_frames(peer, local.into(), polls, take),
            Route::Network(_) if self.checks_frames() => {}
            Route::Network(index) => self.offer_far_frames(index, peer, polls, &mut take),
            _ => {}
        }
    }

    /// The same for the rank with place `local` on this host.
    #[inline(always)]
    pub(crate) fn offer_local_frames(
        &mut self,
        peer: PeerId,
        local: PeerId,
        polls: u32,
        mut take: impl FnMut(&Frame) -> Option<Taken>,
    ) {
        self.sm.offer_frames(
            local,
            polls,
            #[inline(always)]
            |frame| take(&Frame { peer, ..*frame }),
        );
    }

    #[inline(never)]
    fn offer_far_frames(
        &mut self,
        index: u8,
        peer: PeerId,
        polls: u32,
        mut take: impl FnMut(&Frame) -> Option<Taken>,
    ) {
        let take = |frame: &Frame| take(frame).inspect(|_| self.tally.count_received(frame.peer));
        on_network!(&mut self.networks[usize::from(index)], |it| it
            .offer_frames(peer, polls, take));
    }

    /// The next event of a transport that is not polled in line. Frames may go to `take` instead.
    pub(crate) fn next_event(
        &mut self,
        job: &mut Job,
        mut take: impl FnMut(&Frame) -> Option<Taken>,
    ) -> Option<Event> {
        while let Some(peer) = self.to_meet.pop_front() {
            if let Err(why) = self.meet(job, peer) {
                return Some(Event::Lost(peer, why.into()));
            }
        }
        if let Some(event) = self.loopback.next_event() {
            self.delivering = Route::Loopback;
            return Some(event);
        }
        if self.detours.need_attention() {
            self.attend_to_detours(job);
        }
        let sources = self.networks.len() + usize::from(self.checks_frames());
        let event = loop {
            let event = (0..sources).find_map(|_| {
                self.turn = if self.turn + 1 < sources { self.turn + 1 } else { 0 };
                self.poll_source(self.turn, &mut take)
            })?;
            match &event {
                Event::Frame(frame) if self.is_buried(frame.peer) => {
                    self.release();
                    continue;
                }
                &(Event::Detour(peer, _) | Event::Lost(peer, _)) if self.is_buried(peer) => {
                    continue;
                }
                Event::Frame(frame)
                    if is_detour(&frame.header) && self.turn < self.networks.len() => {}
                Event::Detour(..) | Event::Lost(..) | Event::Warning(_) => {}
                _ => break event,
            }
            if let Some(event) = self.intercept(job, self.turn, event) {
                break event;
            }
        };
        if self.detours.are_taken() {
            // A peer waits for the answer to a transfer, and the program may now go and compute.
            self.send_detoured();
        }
        let Event::Frame(frame) = event else { return Some(event) };
        if self.route(frame.peer) == Route::Unmet
            && let Err(why) = self.meet(job, frame.peer)
        {
            give_up_on(job, frame.peer, &why);
        }
        let Some(checksums) = self.checksums.as_mut().filter(|it| it.covers(frame.peer)) else {
            return Some(event);
        };
        checksums.open(frame).map(Event::Frame).or_else(|| {
            let transport = self.name_of(self.delivering).unwrap_or_default();
            let why = format!(
                "pml csum: the {transport} transport delivered data that differs from what was sent; \
                 none of it reached the program"
            );
            give_up_on(job, frame.peer, &why)
        })
    }

    /// Asks one of the networks, or after them shared memory.
    #[inline]
    fn poll_source(
        &mut self,
        source: usize,
        mut take: impl FnMut(&Frame) -> Option<Taken>,
    ) -> Option<Event> {
        let Some(network) = self.networks.get_mut(source) else {
            let Some(Event::Frame(frame)) = self.sm.next_event() else { return None };
            self.delivering = Route::CheckedLocal(frame.peer as u16);
            return Some(Event::Frame(Frame { peer: self.peer_of_local(frame.peer), ..frame }));
        };
        self.delivering = Route::Network(source as u8);
        let take = |frame: &Frame| take(frame).inspect(|_| self.tally.count_received(frame.peer));
        let event = match self.checks_frames {
            false => on_network!(network, |it| it.next_event_after(take)),
            true => on_network!(network, |it| it.next_event()),
        };
        event.inspect(|event| self.tally.count_event(event))
    }

    /// Releases the frame that [`Self::next_event`] returned.
    pub(crate) fn release(&mut self) {
        super::dispatch!(self, self.delivering, 0, |it, _id| it.release(), ())
    }
}

/// Ends the job over a frame that can be neither delivered nor passed over.
#[cold]
fn give_up_on(job: &Job, peer: PeerId, why: &str) -> ! {
    ferry_bootstrap::abort(1, &format!("lost {}: {why}", job.describe(peer)))
}
