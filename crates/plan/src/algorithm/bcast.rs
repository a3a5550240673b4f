//! Broadcasts. None writes to the root's buffer.

use super::{allgather, gather};
use crate::builder::{Blocks, Builder};
use crate::select::{Algorithm, Family};
use crate::step::Region;
use crate::team::Team;

pub(crate) fn bcast(b: &mut Builder, team: Team, root: u32, data: Region) {
    match b.choose(Family::Bcast, team, data.len) {
        Algorithm::Halving => scatter_allgather(b, team, root, data),
        Algorithm::Ring => chain(b, team, root, data),
        algorithm => tree(b, team, root, b.radix(algorithm, team), data),
    }
    b.wait_all();
}

pub(super) fn tree(b: &mut Builder, team: Team, root: u32, radix: u32, data: Region) {
    let tree = team.tree(root, radix);
    if let Some(parent) = tree.parent {
        b.recv(team.rank(parent), data);
        b.wait_all();
    }
    b.share(team, tree.children.iter().rev().map(|(child, _)| *child), data);
}

fn scatter_allgather(b: &mut Builder, team: Team, root: u32, data: Region) {
    let cuts = b.even_cuts(data.len, team.size);
    let blocks = Blocks::new(data, &cuts);
    gather::pass_down(b, team, &team.tree(root, 2), blocks);
    b.wait_all();
    allgather::bruck(b, team, blocks, Some(root));
}

fn chain(b: &mut Builder, team: Team, root: u32, data: Region) {
    for (offset, len) in b.segments(data.len) {
        let segment = data.part(offset, len);
        if team.me != root {
            let arrival = b.recv(team.rank(team.before(1)), segment);
            b.wait(arrival);
        }
        if team.after(1) != root {
            b.send(team.rank(team.after(1)), segment);
        }
    }
}
