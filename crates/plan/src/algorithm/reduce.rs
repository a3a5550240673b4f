//! Reductions to a root. All keep their operands in rank order.

use super::butterfly::{double, fold, halve, side};
use crate::builder::{Blocks, Builder};
use crate::select::{Algorithm, Family};
use crate::step::Region;
use crate::team::Team;

/// Reduces everyone's `input` into the root's `out`. Other members may offer one as working space.
pub(crate) fn reduce(b: &mut Builder, team: Team, root: u32, input: Region, out: Option<Region>) {
    match b.choose(Family::Reduce, team, input.len) {
        Algorithm::Halving if team.size > 1 => halving(b, team, root, input, out),
        Algorithm::Binomial => binomial(b, team, root, input, out),
        algorithm => tree(b, team, root, b.radix(algorithm, team), input, out),
    }
}

pub(super) fn tree(
    b: &mut Builder,
    team: Team,
    root: u32,
    radix: u32,
    input: Region,
    mut work: Option<Region>,
) {
    let tree = team.tree(root, radix);
    let mut partial = input;
    for (child, _) in tree.children {
        let work = *work.get_or_insert_with(|| b.scratch(input.len));
        b.recv_reduce(team.rank(child), side(team, child), partial, work);
        partial = work;
    }
    match (tree.parent, work) {
        (Some(parent), _) => b.send(team.rank(parent), partial),
        (None, Some(out)) => b.copy(partial, out),
        (None, None) => unreachable!("the root has a place for the result"),
    }
    b.wait_all();
}

fn binomial(b: &mut Builder, team: Team, root: u32, input: Region, mut work: Option<Region>) {
    let folded = team.folded(root);
    let space = |b: &mut Builder| *work.get_or_insert_with(|| b.scratch(input.len));
    if let Some(operand) = fold(b, team, folded, input, space) {
        tree(b, folded, folded.fold(root), 2, operand, work);
    }
}

fn halving(b: &mut Builder, team: Team, root: u32, input: Region, work: Option<Region>) {
    let folded = team.folded(root);
    let work = work.unwrap_or_else(|| b.scratch(input.len));
    if let Some(operand) = fold(b, team, folded, input, |_| work) {
        let cuts = b.even_cuts(input.len, folded.size);
        halve(b, folded, operand, Blocks::new(work, &cuts));
        double(b, folded, Some(folded.fold(root)), Blocks::new(work, &cuts));
    }
}
