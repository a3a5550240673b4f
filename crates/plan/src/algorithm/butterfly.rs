//! The parts shared by reductions over a power of two of members.
//!
//! Members meet their nearest neighbours first. That keeps operands in rank order, and groups them
//! in the same binary tree whether the vector is exchanged whole or halved.

use std::ops::Range;

use crate::builder::{Blocks, Builder};
use crate::step::{Region, Side};
use crate::team::Team;

/// Which operand the data of `peer` is.
pub(super) fn side(team: Team, peer: u32) -> Side {
    if peer < team.me { Side::Left } else { Side::Right }
}

/// The other member of this one's pair in `folded`, if it has one.
pub(super) fn mate(team: Team, folded: Team) -> Option<u32> {
    folded.unfold(folded.me).find(|&member| member != team.me)
}

/// Reduces each pair of `folded` onto the member that speaks for it, into `work` if need be. That
/// member gets where its operand now is.
pub(super) fn fold(
    b: &mut Builder,
    team: Team,
    folded: Team,
    input: Region,
    work: impl FnOnce(&mut Builder) -> Region,
) -> Option<Region> {
    let Some(mate) = mate(team, folded) else { return Some(input) };
    if folded.rank(folded.me) == team.rank(mate) {
        b.send(team.rank(mate), input);
        b.wait_all();
        return None;
    }
    let work = work(b);
    b.recv_reduce(team.rank(mate), side(team, mate), input, work);
    Some(work)
}

/// Recursive halving: leaves the result for [`piece`] of this member in `work`.
pub(super) fn halve(b: &mut Builder, team: Team, input: Region, work: Blocks) {
    let mut operand = Blocks { whole: input, ..work };
    for round in 0..team.size.ilog2() {
        let peer = team.me ^ (1 << round);
        let kept = pieces(team, team.me, round);
        b.send(team.rank(peer), operand.span(pieces(team, peer, round)));
        b.recv_reduce(
            team.rank(peer),
            side(team, peer),
            operand.span(kept.clone()),
            work.span(kept),
        );
        operand = work;
    }
    b.wait_all();
}

/// Undoes [`halve`], collecting the pieces at `root`, or everywhere.
pub(super) fn double(b: &mut Builder, team: Team, root: Option<u32>, work: Blocks) {
    for round in (0..team.size.ilog2()).rev() {
        let peer = team.me ^ (1 << round);
        let stays = root.map(|root| (root ^ team.me) & (1 << round) == 0);
        if stays != Some(true) {
            b.send(team.rank(peer), work.span(pieces(team, team.me, round)));
        }
        if stays == Some(false) {
            return b.wait_all();
        }
        b.recv(team.rank(peer), work.span(pieces(team, peer, round)));
        b.wait_all();
    }
}

/// The piece that `member` ends up with, and equally the member that ends up with a piece.
pub(super) fn piece(team: Team, member: u32) -> u32 {
    member.reverse_bits().unbounded_shr(u32::BITS - team.size.ilog2())
}

/// The pieces that `member` holds after `round`.
fn pieces(team: Team, member: u32, round: u32) -> Range<u32> {
    let count = team.size >> (round + 1);
    let first = piece(team, member) / count * count;
    first..first + count
}

/// Chooses where each round writes, so that it never overwrites what is being sent and the last
/// usually writes the result in its place.
pub(super) struct Alternating {
    pub current: Region,
    pub out: Region,
    spare: Option<Region>,
}

impl Alternating {
    pub fn new(current: Region, out: Region) -> Alternating {
        Alternating { current, out, spare: None }
    }

    /// Reduces what `from` sends with the current value; `rounds_left` counts this one.
    pub fn absorb(&mut self, b: &mut Builder, team: Team, from: u32, rounds_left: u32) {
        let out_is_due = rounds_left % 2 == 1 || Some(self.current) == self.spare;
        let next = match out_is_due && self.current != self.out {
            true => self.out,
            false => *self.spare.get_or_insert_with(|| b.scratch(self.out.len)),
        };
        b.recv_reduce(team.rank(from), side(team, from), self.current, next);
        self.current = next;
    }
}
