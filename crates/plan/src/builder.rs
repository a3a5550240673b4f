//! Collects the steps that algorithms yield.

use std::ops::Range;

use crate::call::Call;
use crate::select::{Algorithm, Family, Scope, Tuning};
use crate::step::{Buf, Plan, Rank, Region, Side, Step};
use crate::team::Team;

/// Scratch regions start on cache lines, which also suits every element type.
const SCRATCH_ALIGNMENT: usize = 64;

/// A plan in the making. Steps that would move no bytes are left out, on both sides alike.
pub(crate) struct Builder<'a> {
    plan: Plan,
    in_flight: bool,
    pub tuning: &'a Tuning,
    pub element: usize,
    pub commutative: bool,
}

impl<'a> Builder<'a> {
    pub fn new(call: &Call, tuning: &'a Tuning) -> Builder<'a> {
        let (element, commutative) = (call.element.max(1), call.commutative);
        Builder { plan: Plan::default(), in_flight: false, tuning, element, commutative }
    }

    pub fn finish(mut self) -> Plan {
        self.wait_all();
        self.plan
    }

    pub fn choose(&self, family: Family, team: Team, bytes: usize) -> Algorithm {
        self.tuning.choose(family, team.scope, team.size, bytes, self.commutative)
    }

    /// The radix that makes a k-nomial tree into `algorithm`.
    pub fn radix(&self, algorithm: Algorithm, team: Team) -> u32 {
        match algorithm {
            Algorithm::Flat => team.size.max(2),
            Algorithm::KNomial => self.tuning.radix.max(2),
            _ => 2,
        }
    }

    /// Cuts `len` bytes into `parts` nearly equal runs of whole elements.
    pub fn even_cuts(&self, len: usize, parts: u32) -> impl Fn(u32) -> usize + use<> {
        let (element, parts) = (self.element, parts as usize);
        let (each, extra) = (len / element / parts, len / element % parts);
        move |index| (index as usize * each + extra.min(index as usize)) * element
    }

    /// Cuts `len` bytes into the (offset, length) pieces of a pipeline.
    pub fn segments(&self, len: usize) -> impl Iterator<Item = (usize, usize)> + use<> {
        let segment = self.tuning.segment.max(1).next_multiple_of(self.element);
        (0..len).step_by(segment).map(move |offset| (offset, segment.min(len - offset)))
    }

    pub fn scratch(&mut self, len: usize) -> Region {
        let offset = self.plan.scratch.next_multiple_of(SCRATCH_ALIGNMENT);
        self.plan.scratch = offset + len;
        Region { buf: Buf::Scratch, offset, len }
    }

    pub fn send(&mut self, to: Rank, data: Region) {
        if data.len > 0 {
            self.start(Step::Send { to, data });
        }
    }

    /// Returns what [`Builder::wait`] takes.
    pub fn recv(&mut self, from: Rank, into: Region) -> Option<u32> {
        (into.len > 0).then(|| self.start(Step::Recv { from, into }))
    }

    pub fn send_even_if_empty(&mut self, to: Rank, data: Region) {
        if data.len > 0 { self.send(to, data) } else { self.signal(to) }
    }

    pub fn recv_even_if_empty(&mut self, from: Rank, into: Region) {
        if self.recv(from, into).is_none() {
            self.expect_signal(from);
        }
    }

    /// Sends an empty message.
    pub fn signal(&mut self, to: Rank) {
        self.start(Step::Send { to, data: Region::new(Buf::Scratch, 0) });
    }

    /// Starts receiving an empty message.
    pub fn expect_signal(&mut self, from: Rank) {
        self.start(Step::Recv { from, into: Region::new(Buf::Scratch, 0) });
    }

    /// Sends `data` to several members, writing it only once if they share this rank's memory.
    pub fn share(&mut self, team: Team, members: impl Iterator<Item = u32>, data: Region) {
        let readers: Vec<Rank> = members.map(|member| team.rank(member)).collect();
        if team.scope == Scope::Network || readers.len() < 2 || data.len == 0 {
            return readers.into_iter().for_each(|to| self.send(to, data));
        }
        let (first, count) = (self.plan.readers.len() as u32, readers.len() as u32);
        self.plan.readers.extend(readers);
        self.start(Step::Share { first, count, data });
    }

    pub fn recv_reduce(&mut self, from: Rank, incoming: Side, with: Region, out: Region) {
        if out.len > 0 {
            self.plan.steps.push(Step::RecvReduce { from, incoming, with, out });
        }
    }

    pub fn reduce(&mut self, left: Region, right: Region, out: Region) {
        if out.len > 0 {
            self.plan.steps.push(Step::Reduce { left, right, out });
        }
    }

    pub fn copy(&mut self, from: Region, to: Region) {
        if from.len > 0 && from != to {
            self.plan.steps.push(Step::Copy { from, to });
        }
    }

    pub fn copy_strided(&mut self, from: (Region, isize), to: (Region, isize), count: u32) {
        let ((from, from_stride), (to, to_stride)) = (from, to);
        if from.len > 0 && count > 0 {
            self.plan.steps.push(Step::CopyStrided { from, to, count, from_stride, to_stride });
        }
    }

    pub fn wait(&mut self, transfer: Option<u32>) {
        self.plan.steps.extend(transfer.map(Step::Wait));
    }

    pub fn wait_all(&mut self) {
        if std::mem::take(&mut self.in_flight) {
            self.plan.steps.push(Step::WaitAll);
        }
    }

    fn start(&mut self, step: Step) -> u32 {
        self.in_flight = true;
        self.plan.steps.push(step);
        self.plan.steps.len() as u32 - 1
    }
}

/// Where each member's block starts, for indices up to the team's size.
pub(crate) type Cuts<'a> = &'a dyn Fn(u32) -> usize;

/// A region that holds the blocks of consecutive members.
#[derive(Clone, Copy)]
pub(crate) struct Blocks<'a> {
    pub whole: Region,
    pub cuts: Cuts<'a>,
    /// The member whose block comes first.
    pub first: u32,
}

impl<'a> Blocks<'a> {
    pub fn new(whole: Region, cuts: Cuts<'a>) -> Blocks<'a> {
        Blocks { whole, cuts, first: 0 }
    }

    pub fn of(&self, member: u32) -> Region {
        self.span(member..member + 1)
    }

    pub fn span(&self, members: Range<u32>) -> Region {
        let (start, end) = ((self.cuts)(members.start), (self.cuts)(members.end));
        self.whole.part(start - (self.cuts)(self.first), end - start)
    }
}
