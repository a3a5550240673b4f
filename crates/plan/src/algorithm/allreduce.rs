//! Allreduces. Each element is either reduced on one member, or on all by the same operations, so
//! every member gets the same bits.

use super::butterfly::{Alternating, double, fold, halve, mate};
use super::{allgather, bcast, reduce, reduce_scatter};
use crate::builder::{Blocks, Builder};
use crate::select::{Algorithm, Family};
use crate::step::Region;
use crate::team::Team;

pub(crate) fn allreduce(b: &mut Builder, team: Team, input: Region, out: Region) {
    if team.size == 1 {
        return b.copy(input, out);
    }
    match b.choose(Family::Allreduce, team, input.len) {
        Algorithm::RecursiveDoubling => folding(b, team, input, out, recursive_doubling),
        Algorithm::Halving => folding(b, team, input, out, halving),
        Algorithm::Ring => ring(b, team, input, out),
        Algorithm::Pairwise => pairwise(b, team, input, out),
        algorithm => {
            let radix = b.radix(algorithm, team);
            reduce::tree(b, team, 0, radix, input, Some(out));
            bcast::tree(b, team, 0, radix, out);
        }
    }
    b.wait_all();
}

/// Runs an algorithm for a power of two of members on any number.
fn folding(
    b: &mut Builder,
    team: Team,
    input: Region,
    out: Region,
    algorithm: fn(&mut Builder, Team, Region, Region),
) {
    let folded = team.folded(0);
    let mate = mate(team, folded).map(|mate| team.rank(mate));
    if let Some(operand) = fold(b, team, folded, input, |_| out) {
        algorithm(b, folded, operand, out);
        mate.into_iter().for_each(|mate| b.send(mate, out));
    } else if let Some(mate) = mate {
        b.recv(mate, out);
    }
}

fn recursive_doubling(b: &mut Builder, team: Team, input: Region, out: Region) {
    let rounds = team.size.ilog2();
    let mut partial = Alternating::new(input, out);
    for round in 0..rounds {
        let peer = team.me ^ (1 << round);
        b.send(team.rank(peer), partial.current);
        partial.absorb(b, team, peer, rounds - round);
        b.wait_all();
    }
    b.copy(partial.current, out);
}

fn halving(b: &mut Builder, team: Team, input: Region, out: Region) {
    let cuts = b.even_cuts(out.len, team.size);
    halve(b, team, input, Blocks::new(out, &cuts));
    double(b, team, None, Blocks::new(out, &cuts));
}

fn ring(b: &mut Builder, team: Team, input: Region, out: Region) {
    let cuts = b.even_cuts(out.len, team.size);
    let out = Blocks::new(out, &cuts);
    reduce_scatter::ring(b, team, Blocks::new(input, &cuts), out);
    allgather::ring(b, team, &|member| out.of(member));
}

fn pairwise(b: &mut Builder, team: Team, input: Region, out: Region) {
    let cuts = b.even_cuts(out.len, team.size);
    let out = Blocks::new(out, &cuts);
    reduce_scatter::pairwise(b, team, Blocks::new(input, &cuts), out.of(team.me));
    allgather::pairwise(b, team, out.of(team.me), &|member| out.of(member));
}
