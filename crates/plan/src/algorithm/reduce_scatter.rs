//! Reductions that leave each member one block of the result.

use super::butterfly::{fold, halve, piece, side};
use super::{gather, reduce};
use crate::builder::{Blocks, Builder};
use crate::select::{Algorithm, Family};
use crate::step::Region;
use crate::team::Team;

/// `out` is this member's block of `input`, or apart from all of it.
pub(crate) fn reduce_scatter(b: &mut Builder, team: Team, input: Blocks, out: Region) {
    if team.size == 1 {
        return b.copy(input.whole, out);
    }
    match b.choose(Family::ReduceScatter, team, input.whole.len) {
        Algorithm::Pairwise => pairwise(b, team, input, out),
        Algorithm::Halving => halving(b, team, input, out),
        Algorithm::Ring => {
            let work = Blocks { whole: b.scratch(input.whole.len), ..input };
            ring(b, team, input, work);
            b.copy(work.of(team.me), out);
        }
        _ => {
            let whole = b.scratch(if team.me == 0 { input.whole.len } else { 0 });
            reduce::tree(b, team, 0, team.size, input.whole, Some(whole));
            gather::scatter(b, team, 0, Blocks { whole, ..input }, out);
        }
    }
}

/// Taking the nearest members first on either side keeps rank order.
pub(super) fn pairwise(b: &mut Builder, team: Team, input: Blocks, out: Region) {
    for to in team.others() {
        b.send(team.rank(to), input.of(to));
    }
    let mut partial = input.of(team.me);
    for from in (0..team.me).rev().chain(team.me + 1..team.size) {
        b.recv_reduce(team.rank(from), side(team, from), partial, out);
        partial = out;
    }
    b.wait_all();
}

/// Each block starts its way round after its owner, so the operator must be commutative.
pub(super) fn ring(b: &mut Builder, team: Team, input: Blocks, work: Blocks) {
    let (from, to) = (team.before(1), team.after(1));
    for distance in 1..team.size {
        let source = if distance == 1 { input } else { work };
        b.send(team.rank(to), source.of(team.before(distance)));
        let block = team.before(distance + 1);
        b.recv_reduce(team.rank(from), side(team, from), input.of(block), work.of(block));
    }
    b.wait_all();
}

/// Halving leaves the pieces in bit-reversed order; one more hop takes each block to its owner.
fn halving(b: &mut Builder, team: Team, input: Blocks, out: Region) {
    let folded = team.folded(0);
    let work = Blocks { whole: b.scratch(input.whole.len), ..input };
    if let Some(operand) = fold(b, team, folded, input.whole, |_| work.whole) {
        let cuts = |piece| (input.cuts)(folded.unfold(piece).start);
        halve(b, folded, operand, Blocks::new(work.whole, &cuts));
        for owner in folded.unfold(piece(folded, folded.me)).filter(|&owner| owner != team.me) {
            b.send(team.rank(owner), work.of(owner));
        }
    }
    let holder = folded.rank(piece(folded, folded.me));
    if holder == team.rank(team.me) {
        b.copy(work.of(team.me), out);
    } else {
        b.recv(holder, out);
    }
    b.wait_all();
}
