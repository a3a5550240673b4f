//! Prefix reductions.

use super::butterfly::Alternating;
use crate::builder::Builder;
use crate::select::{Algorithm, Family};
use crate::step::{Region, Side};
use crate::team::Team;

pub(crate) fn scan(b: &mut Builder, team: Team, input: Region, out: Region) {
    scan_from(b, team, 0, input, out);
}

/// Hands every operand to the next member, and scans those.
pub(crate) fn exscan(b: &mut Builder, team: Team, input: Region, out: Region) {
    if team.me + 1 < team.size {
        b.send(team.rank(team.me + 1), input);
    }
    if team.me > 0 {
        let shifted = if input == out { b.scratch(out.len) } else { out };
        b.recv(team.rank(team.me - 1), shifted);
        b.wait_all();
        scan_from(b, team, 1, shifted, out);
    }
    b.wait_all();
}

/// A scan among the members from `first` on.
fn scan_from(b: &mut Builder, team: Team, first: u32, input: Region, out: Region) {
    match b.choose(Family::Scan, team, input.len) {
        Algorithm::Flat => flat(b, team, first, input, out),
        Algorithm::Ring => chain(b, team, first, input, out),
        _ => recursive_doubling(b, team, first, input, out),
    }
    b.wait_all();
}

/// The first member works out every prefix.
fn flat(b: &mut Builder, team: Team, first: u32, input: Region, out: Region) {
    if team.me != first {
        b.send(team.rank(first), input);
        b.wait_all();
        b.recv(team.rank(first), out);
        return;
    }
    b.copy(input, out);
    let mut prefix = out;
    for member in first + 1..team.size {
        let next = b.scratch(out.len);
        let arrival = b.recv(team.rank(member), next);
        b.wait(arrival);
        b.reduce(prefix, next, next);
        b.send(team.rank(member), next);
        prefix = next;
    }
}

fn chain(b: &mut Builder, team: Team, first: u32, input: Region, out: Region) {
    for (offset, len) in b.segments(out.len) {
        let (input, out) = (input.part(offset, len), out.part(offset, len));
        if team.me == first {
            b.copy(input, out);
        } else {
            b.recv_reduce(team.rank(team.me - 1), Side::Left, input, out);
        }
        if team.me + 1 < team.size {
            b.send(team.rank(team.me + 1), out);
        }
    }
}

fn recursive_doubling(b: &mut Builder, team: Team, first: u32, input: Region, out: Region) {
    let receiving_rounds = (team.me - first + 1).next_power_of_two().ilog2();
    let mut partial = Alternating::new(input, out);
    for round in 0..(team.size - first).next_power_of_two().ilog2() {
        let distance = 1 << round;
        if team.me + distance < team.size {
            b.send(team.rank(team.me + distance), partial.current);
        }
        if round < receiving_rounds {
            partial.absorb(b, team, team.me - distance, receiving_rounds - round);
            b.wait_all();
        }
    }
    b.copy(partial.current, out);
}
