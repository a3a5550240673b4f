//! Cutting messages into puts, pacing them, and repeating those that a disabled portal has refused.
//!
//! Nothing here keeps an order: frames are numbered, and each piece of bulk data has its offset.

use std::collections::VecDeque;
use std::ops::Range;
use std::ptr::NonNull;
use std::time::{Duration, Instant};

use hashbrown::HashMap;

use super::sys::*;
use super::{FRAMES, Interface, check};
use crate::mtl::tagged::{Completion, Link, Ticket};

/// Each put gives two events, for which the queue always has room.
const MAX_PUTS: usize = 4096;
/// Beyond this many, only a target with none under way gets one, so that silent peers hold up no others.
const MANY_PUTS: usize = 256;
/// What a put takes of its target's room, beside its data.
const OVERHEAD: usize = 4 << 10;
/// After a refusal a sender pauses, twice as long each time.
const PAUSES: Range<Duration> = Duration::from_micros(50)..Duration::from_millis(10);

/// A peer, and one of its portals.
type Target = (Link, u32);

/// What the library's part of a ticket holds: the bytes not yet acknowledged, and whether any failed.
const LEFT: usize = 0;
const FAILURE: usize = 1;

struct Piece {
    ticket: NonNull<Ticket>,
    range: Range<usize>,
}

#[derive(Default)]
struct Lane {
    waiting: VecDeque<Piece>,
    under_way: usize,
    /// Zero unless the last answer was a refusal. Only one put at a time then asks again.
    pause: Duration,
    resume: Option<Instant>,
}

pub struct Puts {
    queue: Handle,
    memory: Handle,
    share: usize,
    longest: usize,
    lanes: HashMap<Target, Lane>,
    /// Those with something waiting, in turn.
    busy: VecDeque<Target>,
    under_way: HashMap<usize, (Target, Piece)>,
    last_number: usize,
    ended: Vec<Completion>,
}

impl Puts {
    /// At most `share` bytes are under way to each target, in puts of at most `longest`.
    pub fn open(interface: &Interface, share: usize, longest: usize) -> Result<Self, String> {
        let (queue, mut memory) = (interface.new_queue(4 * MAX_PUTS)?, 0);
        // SAFETY: the interface is open, and a put reads only what it names.
        let status = unsafe {
            (interface.family.bind_all_memory)(&interface.api, interface.handle, queue, &mut memory)
        };
        check(status, "cannot send from this process's memory")?;
        let (lanes, busy, under_way, ended) = Default::default();
        Ok(Self { queue, memory, share, longest, lanes, busy, under_way, last_number: 0, ended })
    }

    /// # Safety
    /// As for [`crate::mtl::tagged::Tagged::send`]. A frame's ticket has its whole room.
    pub unsafe fn start(
        &mut self,
        interface: &Interface,
        target: Target,
        mut ticket: NonNull<Ticket>,
    ) {
        // SAFETY: the caller's promise.
        let Ticket { scratch, data, len, .. } = unsafe { ticket.as_mut() };
        let (bad, mut padded) = (&interface.family.bad_lengths, *len);
        if target.1 == FRAMES && bad.contains(len) {
            padded = bad.end;
            // SAFETY: a room is longer.
            unsafe { data.add(*len).write_bytes(0, padded - *len) };
        }
        (scratch[LEFT], scratch[FAILURE]) = (padded, 0);
        self.enqueue(target, Piece { ticket, range: 0..padded });
        self.launch(interface, target);
    }

    pub fn poll(
        &mut self,
        interface: &Interface,
        done: &mut Vec<Completion>,
    ) -> Result<(), String> {
        while !self.under_way.is_empty()
            && let Some(event) = interface.next_event(self.queue)?
        {
            // A put that could not leave is never acknowledged.
            if event.kind == PTL_EVENT_ACK
                || (event.kind == PTL_EVENT_SEND && event.failure != PTL_NI_OK)
            {
                self.on_answer(interface.family, &event);
            }
        }
        for _ in 0..self.busy.len() {
            let target = self.busy[0];
            self.busy.rotate_left(1);
            self.launch(interface, target);
        }
        done.append(&mut self.ended);
        Ok(())
    }

    pub fn is_idle(&self) -> bool {
        self.busy.is_empty() && self.under_way.is_empty()
    }

    fn enqueue(&mut self, target: Target, piece: Piece) {
        let waiting = &mut self.lanes.entry(target).or_default().waiting;
        if waiting.is_empty() {
            self.busy.push_back(target);
        }
        waiting.push_back(piece);
    }

    fn launch(&mut self, interface: &Interface, target: Target) {
        while self.under_way.len() < MAX_PUTS
            && let Some(piece) = self.next_piece(interface.family, target)
        {
            let Interface { api, family, job_bits, .. } = *interface;
            self.last_number += 1;
            // SAFETY: the ticket and its bytes are lent until all its pieces have ended.
            let status = unsafe {
                let (Ticket { tag, data, len, .. }, (link, portal)) =
                    (piece.ticket.as_ref(), target);
                let (offset, length) = (piece.range.start as u64, piece.range.len() as u64);
                let (from, bits) = (*data as u64 + offset, job_bits | tag);
                let (how, number, whole) = (family.acknowledged, self.last_number, *len as u64);
                (api.Put)(self.memory, from, length, how, link, portal, bits, offset, number, whole)
            };
            if status == PTL_OK {
                self.lane(target).under_way += piece.range.len() + OVERHEAD;
                self.under_way.insert(self.last_number, (target, piece));
            } else {
                self.end(piece, status as u32);
            }
        }
    }

    /// Cuts off as much as one put may carry, if the lane may have another under way.
    fn next_piece(&mut self, family: &Family, target: Target) -> Option<Piece> {
        let lane = self.lanes.get_mut(&target)?;
        let first = lane.waiting.front_mut()?;
        let len = match first.range.len().min(self.longest) {
            len if family.bad_lengths.contains(&len) => family.bad_lengths.start - 1,
            len => len,
        };
        let fits = lane.pause.is_zero()
            && self.under_way.len() < MANY_PUTS
            && lane.under_way + len + OVERHEAD <= self.share;
        if !(fits || lane.under_way == 0) || lane.resume.is_some_and(|it| Instant::now() < it) {
            return None;
        }
        let piece =
            Piece { ticket: first.ticket, range: first.range.start..first.range.start + len };
        first.range.start += len;
        if first.range.is_empty() {
            lane.waiting.pop_front();
        }
        if lane.waiting.is_empty() {
            self.busy.remove(self.busy.iter().rposition(|&it| it == target)?);
        }
        Some(piece)
    }

    fn on_answer(&mut self, family: &Family, event: &Event) {
        let Some((target, piece)) = self.under_way.remove(&event.context) else { return };
        let lane = self.lane(target);
        lane.under_way -= piece.range.len() + OVERHEAD;
        if family.refusals.contains(&event.failure) {
            lane.pause = (2 * lane.pause).clamp(PAUSES.start, PAUSES.end);
            lane.resume = Some(Instant::now() + lane.pause);
            self.enqueue(target, piece);
            // Its receiver keeps later frames aside until it has this one.
            self.lane(target).waiting.rotate_right(1);
        } else {
            (lane.pause, lane.resume) = (Duration::ZERO, None);
            self.end(piece, event.failure);
        }
    }

    fn end(&mut self, Piece { mut ticket, range }: Piece, failure: u32) {
        // SAFETY: the ticket is lent until its last piece has ended.
        let Ticket { scratch, tag, len, .. } = unsafe { ticket.as_mut() };
        scratch[LEFT] -= range.len();
        scratch[FAILURE] = scratch[FAILURE].max(failure as usize);
        if scratch[LEFT] == 0 {
            let failure = (scratch[FAILURE] != 0).then(|| {
                format!("a put failed (failure {} of portals4.h)", scratch[FAILURE]).into()
            });
            self.ended.push(Completion { ticket, tag: *tag, len: *len, failure });
        }
    }

    fn lane(&mut self, target: Target) -> &mut Lane {
        self.lanes.entry(target).or_default()
    }
}
