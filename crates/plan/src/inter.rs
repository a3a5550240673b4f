//! Collectives between the two groups of an intercommunicator. Where a group has work of its own,
//! its rank 0 speaks for it.

use crate::builder::{Blocks, Builder};
use crate::call::{Call, Kind, Root, offsets};
use crate::layout::Layout;
use crate::step::{Buf, Region};
use crate::{algorithm, intra};

pub(crate) fn build(b: &mut Builder, call: &Call, layout: &Layout) {
    match (call.kind, call.root) {
        (_, Root::Here) => as_root(b, call, layout),
        (_, Root::Rank(root)) => facing_root(b, call, layout, layout.everyone().size + root),
        (Kind::Bcast | Kind::Reduce, Root::None) => {}
        (Kind::Gather | Kind::Gatherv | Kind::Scatter | Kind::Scatterv, Root::None) => {}
        (_, Root::None) => both_ways(b, call, layout),
    }
}

fn as_root(b: &mut Builder, call: &Call, layout: &Layout) {
    let (first, remotes) = (layout.everyone().size, 0..layout.remote_size());
    match call.kind {
        Kind::Bcast => b.send(first, call.recv_block(0)),
        Kind::Reduce => _ = b.recv(first, call.recv_block(0)),
        Kind::Gather | Kind::Gatherv => {
            remotes.for_each(|from| _ = b.recv(first + from, call.recv_block(from)));
        }
        _ => remotes.for_each(|to| b.send(first + to, call.send_block(to))),
    }
}

fn facing_root(b: &mut Builder, call: &Call, layout: &Layout, root: u32) {
    match call.kind {
        Kind::Bcast => {
            if layout.everyone().me == 0 {
                b.recv(root, call.recv_block(0));
                b.wait_all();
            }
            intra::bcast(b, layout, 0, call.recv_block(0));
        }
        Kind::Reduce => {
            if let Some(ours) = reduce_locally(b, layout, call.recv.of(0)) {
                b.send(root, ours);
            }
        }
        Kind::Gather | Kind::Gatherv => b.send(root, call.send_block(0)),
        _ => _ = b.recv(root, call.recv_block(0)),
    }
}

fn both_ways(b: &mut Builder, call: &Call, layout: &Layout) {
    let (local, remotes) = (layout.everyone(), layout.remote_size());
    let leads = local.me == 0;
    let swap = |b: &mut Builder, ours: Option<Region>, theirs: Region| {
        if let Some(ours) = ours {
            b.send(local.size, ours);
            b.recv(local.size, theirs);
            b.wait_all();
        }
    };
    match call.kind {
        Kind::Barrier => {
            algorithm::fan_in(b, local);
            if leads {
                b.signal(local.size);
                b.expect_signal(local.size);
                b.wait_all();
            }
            algorithm::fan_out(b, local);
        }
        Kind::Allgather => {
            let cuts = offsets(call.send);
            let ours = b.scratch(if leads { cuts(local.size) } else { 0 });
            let theirs = Region::new(Buf::Recv(0), remotes as usize * call.recv.of(0));
            intra::gather(b, layout, 0, call.send_block(0), Blocks::new(ours, &cuts));
            swap(b, leads.then_some(ours), theirs);
            intra::bcast(b, layout, 0, theirs);
        }
        Kind::Allreduce => {
            let ours = reduce_locally(b, layout, call.recv.of(0));
            swap(b, ours, call.recv_block(0));
            intra::bcast(b, layout, 0, call.recv_block(0));
        }
        Kind::ReduceScatterBlock | Kind::ReduceScatter => {
            let cuts = offsets(call.recv);
            let ours = reduce_locally(b, layout, cuts(local.size));
            let theirs = b.scratch(ours.map_or(0, |ours| ours.len));
            swap(b, ours, theirs);
            let mine = Region::new(Buf::Recv(0), call.recv.of(local.me));
            intra::scatter(b, layout, 0, Blocks::new(theirs, &cuts), mine);
        }
        Kind::Allgatherv | Kind::Alltoall | Kind::Alltoallv => {
            for peer in (0..remotes).map(|index| (index + local.me) % remotes) {
                let block = if call.kind == Kind::Allgatherv { 0 } else { peer };
                b.send(local.size + peer, call.send_block(block));
                b.recv(local.size + peer, call.recv_block(peer));
            }
        }
        kind => unreachable!("{kind:?} is not defined between groups"),
    }
}

/// Reduces this group's operands. Its rank 0 gets where the result is.
fn reduce_locally(b: &mut Builder, layout: &Layout, len: usize) -> Option<Region> {
    let ours = (layout.everyone().me == 0).then(|| b.scratch(len));
    intra::reduce(b, layout, 0, Region::new(Buf::Send(0), len), ours);
    ours
}
