//! Collectives within one group: the buffers of each call, and the two levels of a job that spans
//! hosts, where each host's leader speaks for it.

use crate::algorithm;
use crate::builder::{Blocks, Builder};
use crate::call::{Call, Kind, Root, offsets};
use crate::layout::Layout;
use crate::step::{Buf, Rank, Region};

pub(crate) fn build(b: &mut Builder, call: &Call, layout: &Layout) {
    let all = layout.everyone();
    let root = if let Root::Rank(root) = call.root { root } else { 0 };
    let result = |len| Region::new(Buf::Recv(0), len);
    let vectors = || (call.input(call.recv.of(0)), result(call.recv.of(0)));
    let contribution = || if call.in_place { call.recv_block(all.me) } else { call.send_block(0) };
    let portion = || if call.in_place { call.send_block(all.me) } else { call.recv_block(0) };
    match call.kind {
        Kind::Barrier => barrier(b, layout),
        Kind::Bcast => bcast(b, layout, root, call.recv_block(0)),
        Kind::Gather => {
            let cuts = offsets(if all.me == root { call.recv } else { call.send });
            gather(b, layout, root, contribution(), Blocks::new(result(cuts(all.size)), &cuts));
        }
        Kind::Scatter => {
            let cuts = offsets(if all.me == root { call.send } else { call.recv });
            let whole = Region::new(Buf::Send(0), cuts(all.size));
            scatter(b, layout, root, Blocks::new(whole, &cuts), portion());
        }
        // Only the root knows the sizes, so no other rank could forward blocks.
        Kind::Gatherv if all.me == root => {
            all.others().for_each(|from| _ = b.recv(from, call.recv_block(from)));
            b.copy(contribution(), call.recv_block(root));
        }
        Kind::Gatherv => b.send(root, call.send_block(0)),
        Kind::Scatterv if all.me == root => {
            all.others().for_each(|to| b.send(to, call.send_block(to)));
            b.copy(call.send_block(root), portion());
        }
        Kind::Scatterv => _ = b.recv(root, call.recv_block(0)),
        Kind::Allgather => {
            let cuts = offsets(call.recv);
            allgather(b, layout, contribution(), Blocks::new(result(cuts(all.size)), &cuts));
        }
        Kind::Allgatherv => allgatherv(b, layout, call, contribution()),
        Kind::Alltoall | Kind::Alltoallv => algorithm::alltoall(b, all, call),
        Kind::Reduce => {
            reduce(b, layout, root, vectors().0, (all.me == root).then_some(vectors().1));
        }
        Kind::Allreduce => allreduce(b, layout, vectors().0, vectors().1),
        Kind::ReduceScatterBlock | Kind::ReduceScatter => {
            let cuts = offsets(call.recv);
            let input = Blocks::new(call.input(cuts(all.size)), &cuts);
            let out = result(call.recv.of(all.me));
            let apart = if call.in_place && all.me > 0 { b.scratch(out.len) } else { out };
            reduce_scatter(b, layout, input, apart);
            b.copy(apart, out);
        }
        Kind::Scan => algorithm::scan(b, all, vectors().0, vectors().1),
        Kind::Exscan => algorithm::exscan(b, all, vectors().0, vectors().1),
        Kind::NeighborAllgather | Kind::NeighborAlltoall => unreachable!("needs a topology"),
    }
}

fn barrier(b: &mut Builder, layout: &Layout) {
    if !has_levels(b, layout) {
        return algorithm::barrier(b, layout.everyone());
    }
    let (local, _) = layout.local(0);
    algorithm::fan_in(b, local);
    if let Some(leaders) = layout.leaders(0) {
        algorithm::barrier(b, leaders);
    }
    algorithm::fan_out(b, local);
}

pub(crate) fn bcast(b: &mut Builder, layout: &Layout, root: Rank, data: Region) {
    if !has_levels(b, layout) {
        return algorithm::bcast(b, layout.everyone(), root, data);
    }
    if let Some(leaders) = layout.leaders(root) {
        algorithm::bcast(b, leaders, layout.host_of(root), data);
    }
    let (local, leader) = layout.local(root);
    algorithm::bcast(b, local, leader, data);
}

pub(crate) fn gather(b: &mut Builder, layout: &Layout, root: Rank, mine: Region, all: Blocks) {
    if !has_ordered_levels(b, layout) {
        return algorithm::gather(b, layout.everyone(), root, mine, all);
    }
    let (local, leader) = layout.local(root);
    let (host_cuts, local_cuts) = (host_cuts(layout, all), local_cuts(layout, all));
    let by_host = Blocks::new(all.whole, &host_cuts);
    let ours = host_block(b, layout, root, by_host);
    algorithm::gather(b, local, leader, mine, Blocks::new(ours, &local_cuts));
    if let Some(leaders) = layout.leaders(root) {
        algorithm::gather(b, leaders, layout.host_of(root), ours, by_host);
    }
}

pub(crate) fn scatter(b: &mut Builder, layout: &Layout, root: Rank, all: Blocks, mine: Region) {
    if !has_ordered_levels(b, layout) {
        return algorithm::scatter(b, layout.everyone(), root, all, mine);
    }
    let (local, leader) = layout.local(root);
    let (host_cuts, local_cuts) = (host_cuts(layout, all), local_cuts(layout, all));
    let by_host = Blocks::new(all.whole, &host_cuts);
    let ours = host_block(b, layout, root, by_host);
    if let Some(leaders) = layout.leaders(root) {
        algorithm::scatter(b, leaders, layout.host_of(root), by_host, ours);
    }
    algorithm::scatter(b, local, leader, Blocks::new(ours, &local_cuts), mine);
}

fn allgather(b: &mut Builder, layout: &Layout, mine: Region, all: Blocks) {
    if !has_ordered_levels(b, layout) {
        return algorithm::allgather(b, layout.everyone(), mine, all);
    }
    let (local, _) = layout.local(0);
    let (host_cuts, local_cuts) = (host_cuts(layout, all), local_cuts(layout, all));
    let by_host = Blocks::new(all.whole, &host_cuts);
    let ours = by_host.of(own_host(layout));
    algorithm::gather(b, local, 0, mine, Blocks::new(ours, &local_cuts));
    if let Some(leaders) = layout.leaders(0) {
        algorithm::allgather(b, leaders, ours, by_host);
    }
    algorithm::bcast(b, local, 0, all.whole);
}

fn allgatherv(b: &mut Builder, layout: &Layout, call: &Call, mine: Region) {
    let all = layout.everyone();
    let cuts = offsets(call.recv);
    let (total, block) = (cuts(all.size), |rank| call.recv_block(rank));
    if has_ordered_levels(b, layout) || !algorithm::allgather_apart(b, all, mine, total, &block) {
        let staged = Blocks::new(b.scratch(total), &cuts);
        allgather(b, layout, mine, staged);
        (0..all.size).for_each(|rank| b.copy(staged.of(rank), block(rank)));
    }
}

pub(crate) fn reduce(
    b: &mut Builder,
    layout: &Layout,
    root: Rank,
    input: Region,
    out: Option<Region>,
) {
    if !reduces_by_host(b, layout) {
        return algorithm::reduce(b, layout.everyone(), root, input, out);
    }
    let (local, leader) = layout.local(root);
    let Some(leaders) = layout.leaders(root) else {
        return algorithm::reduce(b, local, leader, input, out);
    };
    let work = out.unwrap_or_else(|| b.scratch(input.len));
    algorithm::reduce(b, local, leader, input, Some(work));
    algorithm::reduce(b, leaders, layout.host_of(root), work, Some(work));
}

fn allreduce(b: &mut Builder, layout: &Layout, input: Region, out: Region) {
    if !reduces_by_host(b, layout) {
        return algorithm::allreduce(b, layout.everyone(), input, out);
    }
    let (local, _) = layout.local(0);
    algorithm::reduce(b, local, 0, input, Some(out));
    if let Some(leaders) = layout.leaders(0) {
        algorithm::allreduce(b, leaders, out, out);
    }
    algorithm::bcast(b, local, 0, out);
}

fn reduce_scatter(b: &mut Builder, layout: &Layout, input: Blocks, out: Region) {
    if !(reduces_by_host(b, layout) && layout.is_consecutive()) {
        return algorithm::reduce_scatter(b, layout.everyone(), input, out);
    }
    let (local, _) = layout.local(0);
    let (host_cuts, local_cuts) = (host_cuts(layout, input), local_cuts(layout, input));
    let work = (local.me == 0).then(|| b.scratch(input.whole.len));
    algorithm::reduce(b, local, 0, input.whole, work);
    let by_host = Blocks::new(work.unwrap_or(input.whole), &host_cuts);
    let ours = by_host.of(own_host(layout));
    if let Some(leaders) = layout.leaders(0) {
        algorithm::reduce_scatter(b, leaders, by_host, ours);
    }
    algorithm::scatter(b, local, 0, Blocks::new(ours, &local_cuts), out);
}

fn has_levels(b: &Builder, layout: &Layout) -> bool {
    b.tuning.hierarchy && 1 < layout.hosts() && layout.hosts() < layout.everyone().size
}

/// Whether there are two levels, and each host's blocks lie side by side.
fn has_ordered_levels(b: &Builder, layout: &Layout) -> bool {
    has_levels(b, layout) && layout.is_consecutive()
}

fn reduces_by_host(b: &Builder, layout: &Layout) -> bool {
    has_levels(b, layout) && !b.tuning.reproducible && (b.commutative || layout.is_consecutive())
}

fn own_host(layout: &Layout) -> u32 {
    layout.host_of(layout.everyone().me)
}

fn host_cuts(layout: &Layout, all: Blocks) -> impl Fn(u32) -> usize {
    move |host| (all.cuts)(layout.first_of(host))
}

fn local_cuts(layout: &Layout, all: Blocks) -> impl Fn(u32) -> usize {
    let first = layout.first_of(own_host(layout));
    move |member| (all.cuts)(first + member)
}

/// Where this host's leader keeps the host's blocks. Other ranks do not use it.
fn host_block(b: &mut Builder, layout: &Layout, root: Rank, by_host: Blocks) -> Region {
    let at_root = by_host.of(own_host(layout));
    let forwards = layout.everyone().me != root && layout.leaders(root).is_some();
    if forwards { b.scratch(at_root.len) } else { at_root }
}
