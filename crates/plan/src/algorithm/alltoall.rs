//! All-to-all exchanges.

use crate::builder::Builder;
use crate::call::{Call, Kind};
use crate::select::{Algorithm, Family};
use crate::step::Region;
use crate::team::Team;

/// The pairwise algorithm keeps up to this many exchanges going at once, to hide their latency,
/// unless fewer make up `WINDOW_BYTES`: large blocks would only compete for the same ports.
const WINDOW: usize = 8;
const WINDOW_BYTES: usize = 64 * 1024;

/// The largest block for which an exchange in place copies the whole buffer aside.
const MAX_STAGED_BLOCK: usize = 32 * 1024;

pub(crate) fn alltoall(b: &mut Builder, team: Team, call: &Call) {
    // Ranks agree on no size in the v and w forms.
    let even = call.kind == Kind::Alltoall;
    let block = if even { call.recv.of(0) } else { usize::MAX };
    match b.choose(Family::Alltoall, team, block) {
        Algorithm::Bruck if even => bruck(b, team, call),
        Algorithm::Flat if !call.in_place || block <= MAX_STAGED_BLOCK => flat(b, team, call),
        _ => pairwise(b, team, call),
    }
    b.wait_all();
}

fn flat(b: &mut Builder, team: Team, call: &Call) {
    for to in team.others() {
        let spare = b.scratch(if call.in_place { call.recv.of(to) } else { 0 });
        send_block(b, team, call, to, spare);
    }
    for from in (1..team.size).map(|distance| team.before(distance)) {
        b.recv(team.rank(from), call.recv_block(from));
    }
    keep_own_block(b, team, call);
}

/// In round `r`, the members whose numbers add up to `r` swap their blocks.
fn pairwise(b: &mut Builder, team: Team, call: &Call) {
    let block = if call.kind == Kind::Alltoall { call.recv.of(0) } else { 0 };
    let (window, spare) = match call.in_place {
        true => (1, b.scratch(team.others().map(|peer| call.recv.of(peer)).max().unwrap_or(0))),
        false => ((WINDOW_BYTES / block.max(1)).clamp(1, WINDOW) as u32, b.scratch(0)),
    };
    for round in 0..team.size {
        let peer = (round + team.size - team.me) % team.size;
        if peer == team.me {
            keep_own_block(b, team, call);
        } else {
            send_block(b, team, call, peer, spare);
            b.recv(team.rank(peer), call.recv_block(peer));
        }
        if (round + 1) % window == 0 {
            b.wait_all();
        }
    }
}

fn send_block(b: &mut Builder, team: Team, call: &Call, to: u32, spare: Region) {
    if call.in_place {
        let staged = spare.part(0, call.recv.of(to));
        b.copy(call.recv_block(to), staged);
        b.send(team.rank(to), staged);
    } else {
        b.send(team.rank(to), call.send_block(to));
    }
}

fn keep_own_block(b: &mut Builder, team: Team, call: &Call) {
    if !call.in_place {
        b.copy(call.send_block(team.me), call.recv_block(team.me));
    }
}

/// Slot `i` holds a block that travels `i` places in all, a hop for each bit set in `i`.
fn bruck(b: &mut Builder, team: Team, call: &Call) {
    let (size, me, block) = (team.size as usize, team.me as usize, call.recv.of(0));
    let blocks = |of: Region, first: usize, count: usize| of.part(first * block, count * block);
    let input = call.input(size * block);
    let slots = b.scratch(size * block);
    let (outgoing, incoming) = (b.scratch(size / 2 * block), b.scratch(size / 2 * block));
    b.copy(blocks(input, me, size - me), blocks(slots, 0, size - me));
    b.copy(blocks(input, 0, me), blocks(slots, size - me, me));

    for round in 0..team.size.next_power_of_two().ilog2() {
        let run = 1usize << round;
        let (runs, rest) = (size / (2 * run), (size % (2 * run)).saturating_sub(run));
        let spread = (blocks(slots, run, run), (2 * run * block) as isize);
        let packed = |buffer| (blocks(buffer, 0, run), (run * block) as isize);
        let last = blocks(slots, size - rest, rest);
        b.copy_strided(spread, packed(outgoing), runs as u32);
        b.copy(last, blocks(outgoing, runs * run, rest));
        b.send(team.rank(team.after(run as u32)), blocks(outgoing, 0, runs * run + rest));
        b.recv(team.rank(team.before(run as u32)), blocks(incoming, 0, runs * run + rest));
        b.wait_all();
        b.copy_strided(packed(incoming), spread, runs as u32);
        b.copy(blocks(incoming, runs * run, rest), last);
    }

    let forwards = |slot| (blocks(slots, slot, 1), block as isize);
    let backwards = |member| (call.recv_block(member), -(block as isize));
    b.copy_strided(forwards(0), backwards(team.me), team.me + 1);
    b.copy_strided(forwards(me + 1), backwards(team.size - 1), team.size - team.me - 1);
}
