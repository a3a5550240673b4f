//! Allgathers.

use std::ops::Range;

use super::{bcast, gather};
use crate::builder::{Blocks, Builder};
use crate::select::{Algorithm, Family};
use crate::step::Region;
use crate::team::Team;

/// Fills `all` with everyone's `mine`.
pub(crate) fn allgather(b: &mut Builder, team: Team, mine: Region, all: Blocks) {
    if allgather_apart(b, team, mine, all.whole.len, &|member| all.of(member)) {
        return;
    }
    if b.choose(Family::Allgather, team, all.whole.len) == Algorithm::Bruck {
        b.copy(mine, all.of(team.me));
        return bruck(b, team, all, None);
    }
    let radix = b.radix(Algorithm::Flat, team);
    gather::gather_along(b, team, &team.tree(0, radix), mine, all);
    bcast::tree(b, team, 0, radix, all.whole);
    b.wait_all();
}

/// The same for blocks that lie anywhere. Does nothing, and returns false, if the chosen algorithm
/// needs them side by side.
pub(crate) fn allgather_apart(
    b: &mut Builder,
    team: Team,
    mine: Region,
    total: usize,
    block: &dyn Fn(u32) -> Region,
) -> bool {
    match b.choose(Family::Allgather, team, total) {
        Algorithm::Pairwise => pairwise(b, team, mine, block),
        Algorithm::Ring => {
            b.copy(mine, block(team.me));
            ring(b, team, block);
        }
        _ => return false,
    }
    true
}

pub(super) fn pairwise(b: &mut Builder, team: Team, mine: Region, block: &dyn Fn(u32) -> Region) {
    b.share(team, team.others(), mine);
    for from in (1..team.size).map(|distance| team.before(distance)) {
        b.recv(team.rank(from), block(from));
    }
    b.copy(mine, block(team.me));
    b.wait_all();
}

pub(super) fn ring(b: &mut Builder, team: Team, block: &dyn Fn(u32) -> Region) {
    for distance in 1..team.size {
        b.send(team.rank(team.after(1)), block(team.before(distance - 1)));
        let arrival = b.recv(team.rank(team.before(1)), block(team.before(distance)));
        b.wait(arrival);
    }
    b.wait_all();
}

/// Blocks go straight to their places, so a run that wraps round travels as two messages.
/// Nothing is sent to the member that `has_all`.
pub(super) fn bruck(b: &mut Builder, team: Team, all: Blocks, has_all: Option<u32>) {
    for round in 0..team.size.next_power_of_two().ilog2() {
        let distance = 1 << round;
        let count = distance.min(team.size - distance);
        let (to, from) = (team.before(distance), team.after(distance));
        if Some(to) != has_all {
            for run in wrapped(team.me, count, team.size) {
                b.send(team.rank(to), all.span(run));
            }
        }
        if Some(team.me) != has_all {
            for run in wrapped(from, count, team.size) {
                b.recv(team.rank(from), all.span(run));
            }
        }
        b.wait_all();
    }
}

fn wrapped(first: u32, count: u32, size: u32) -> [Range<u32>; 2] {
    [first..size.min(first + count), 0..(first + count).saturating_sub(size)]
}
