//! Barriers.

use crate::builder::Builder;
use crate::select::{Algorithm, Family};
use crate::team::{Team, Tree};

pub(crate) fn barrier(b: &mut Builder, team: Team) {
    if b.choose(Family::Barrier, team, 0) == Algorithm::Bruck {
        return dissemination(b, team);
    }
    fan_in(b, team);
    fan_out(b, team);
}

fn dissemination(b: &mut Builder, team: Team) {
    for round in 0..team.size.next_power_of_two().ilog2() {
        b.signal(team.rank(team.after(1 << round)));
        b.expect_signal(team.rank(team.before(1 << round)));
        b.wait_all();
    }
}

/// The first member goes on once all have arrived.
pub(crate) fn fan_in(b: &mut Builder, team: Team) {
    let tree = tree(b, team);
    tree.children.iter().for_each(|(child, _)| b.expect_signal(team.rank(*child)));
    b.wait_all();
    tree.parent.into_iter().for_each(|parent| b.signal(team.rank(parent)));
    b.wait_all();
}

/// All go on once the first member has arrived.
pub(crate) fn fan_out(b: &mut Builder, team: Team) {
    let tree = tree(b, team);
    tree.parent.into_iter().for_each(|parent| b.expect_signal(team.rank(parent)));
    b.wait_all();
    tree.children.iter().rev().for_each(|(child, _)| b.signal(team.rank(*child)));
    b.wait_all();
}

fn tree(b: &Builder, team: Team) -> Tree {
    team.tree(0, b.radix(b.choose(Family::Barrier, team, 0), team))
}
