//! Every algorithm gives what the standard defines, on many sizes and placements.

use ferry_plan::Sizes::{Each, Even};
use ferry_plan::*;

use crate::executor::{Operator, Process, combine, run};

type Blocks = Vec<Vec<u8>>;

/// Composes maps `x -> a x + b`: associative, and not commutative.
fn compose(f: u64, g: u64) -> u64 {
    let (fa, fb, ga, gb) = ((f >> 32) as u32 | 1, f as u32, (g >> 32) as u32 | 1, g as u32);
    u64::from(fa.wrapping_mul(ga)) << 32 | u64::from(fb.wrapping_mul(ga).wrapping_add(gb))
}

/// Not even associative: its result shows how the operands were grouped.
fn scramble(a: u64, b: u64) -> u64 {
    (a.rotate_left(17) ^ b).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

/// The block that `from` has for `to`.
fn data(from: usize, to: usize, len: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed((from * 1000 + to) as u64);
    (0..len).map(|_| random.u8(..)).collect()
}

/// One call on one group, or on two that face each other.
#[derive(Clone, Debug)]
struct Case {
    kind: Kind,
    hosts: Vec<u32>,
    /// Where the second group starts; the number of ranks if there is none.
    split: usize,
    crowded: bool,
    root: usize,
    bytes: usize,
    in_place: bool,
    commutative: bool,
    tuning: Tuning,
}

/// What one rank passes, and the receive buffer it should end with.
#[derive(Default)]
struct Part {
    send: Blocks,
    recv: Blocks,
    expected: Blocks,
    in_place: bool,
}

impl Case {
    fn new(kind: Kind, hosts: Vec<u32>, bytes: usize, tuning: &Tuning) -> Case {
        let (split, tuning) = (hosts.len(), tuning.clone());
        let (crowded, in_place, commutative) = (false, false, false);
        Case { kind, hosts, split, crowded, root: 0, bytes, in_place, commutative, tuning }
    }

    fn check(&self) {
        let op = if self.commutative { u64::wrapping_add } else { compose };
        let outcome = std::panic::catch_unwind(|| {
            for (rank, (mut got, expected)) in self.run(op).into_iter().enumerate() {
                // Past its result, a reduce-scatter in place leaves the buffer undefined.
                if matches!(self.kind, Kind::ReduceScatter | Kind::ReduceScatterBlock) {
                    got[0].truncate(expected[0].len());
                }
                assert!(got == expected, "rank {rank} has the wrong result");
            }
        });
        assert!(outcome.is_ok(), "{self:?}");
    }

    /// What each rank got, and should have.
    fn run(&self, op: Operator) -> Vec<(Blocks, Blocks)> {
        let (mut processes, expected): (Vec<_>, Vec<_>) =
            (0..self.hosts.len()).map(|me| self.process(me, op)).unzip();
        run(&mut processes, op);
        processes.into_iter().map(|process| process.recv).zip(expected).collect()
    }

    fn is_inter(&self) -> bool {
        self.split < self.hosts.len()
    }

    /// The ranks of `me`'s own group, and those it exchanges data with.
    fn groups(&self, me: usize) -> (Vec<usize>, Vec<usize>) {
        let (ours, theirs): (Vec<_>, _) =
            (0..self.hosts.len()).partition(|&rank| (rank < self.split) == (me < self.split));
        (ours.clone(), if self.is_inter() { theirs } else { ours })
    }

    /// The size of the block that passes between two ranks.
    fn size(&self, a: usize, b: usize) -> usize {
        match self.kind {
            Kind::Gatherv | Kind::Scatterv | Kind::Alltoallv => (a + b) % 3 * self.bytes,
            Kind::Allgatherv | Kind::ReduceScatter => (a + 1) % 3 * self.bytes,
            _ => self.bytes,
        }
    }

    /// The sizes of a reduce-scatter's results. Two groups' sizes must add up to the same.
    fn shares(&self, me: usize) -> Vec<usize> {
        let (ours, peers) = self.groups(me);
        let share = |&rank| match self.is_inter() {
            true => self.bytes * peers.len(),
            false => self.size(rank, 0),
        };
        ours.iter().map(share).collect()
    }

    fn process(&self, me: usize, op: Operator) -> (Process, Blocks) {
        use Kind::*;
        let (ours, peers) = self.groups(me);
        let root = match (self.kind, peers.iter().position(|&peer| peer == self.root)) {
            (Bcast | Gather | Gatherv | Scatter | Scatterv | Reduce, found) => match found {
                Some(root) => Root::Rank(root as u32),
                None if me == self.root => Root::Here,
                None => Root::None,
            },
            _ => Root::None,
        };
        let part = self.part(me, op);
        let lens = |blocks: &[Vec<u8>]| blocks.iter().map(Vec::len).collect::<Vec<_>>();
        let (send_lens, recv_lens, shares) = (lens(&part.send), lens(&part.recv), self.shares(me));
        let even = |blocks: &[Vec<u8>]| Even(blocks.first().map_or(0, Vec::len));
        let (send, recv) = match self.kind {
            Gatherv | Allgatherv => (even(&part.send), Each(&recv_lens)),
            Scatterv => (Each(&send_lens), even(&part.recv)),
            Alltoallv => (Each(&send_lens), Each(&recv_lens)),
            ReduceScatter => (Even(0), Each(&shares)),
            ReduceScatterBlock => (Even(0), Even(shares[0])),
            Reduce => (Even(0), Even(self.bytes)),
            _ => (even(&part.send), even(&part.recv)),
        };
        let (kind, in_place, commutative) = (self.kind, part.in_place, self.commutative);
        let call = Call { kind, root, send, recv, in_place, element: 8, commutative };
        let remotes = if self.is_inter() { &peers[..] } else { &[] };
        let layout = Layout::new((me - ours[0]) as u32, ours.iter().map(|&rank| self.hosts[rank]))
            .crowded(self.crowded)
            .facing(remotes.len() as u32);
        let plan = plan(&call, &layout, &self.tuning);
        let apart = matches!(kind, Gatherv | Scatterv | Allgatherv | Alltoallv);
        let join = |blocks: Blocks| if apart { blocks } else { vec![blocks.concat()] };
        let (send, recv, peers) = (join(part.send), join(part.recv), [&ours, remotes].concat());
        (Process { plan, peers, send, recv, ..Process::default() }, join(part.expected))
    }

    fn part(&self, me: usize, op: Operator) -> Part {
        use Kind::*;
        let (ours, peers) = self.groups(me);
        let (root, is_root, facing_root) = (self.root, me == self.root, peers.contains(&self.root));
        let block = |from, to| data(from, to, self.size(from, to));
        let each = |make: &dyn Fn(usize) -> Vec<u8>| peers.iter().map(|&peer| make(peer)).collect();
        let only = |wanted: bool, blocks: Blocks| if wanted { blocks } else { Vec::new() };
        let total = |ranks: &[usize], len| {
            ranks.iter().map(|&rank| data(rank, 0, len)).reduce(|a, b| combine(&a, &b, op))
        };
        let operand = vec![block(me, 0)];
        let (send, expected) = match self.kind {
            Bcast => (vec![], only(is_root || facing_root, vec![block(root, 0)])),
            Gather | Gatherv => (
                only(facing_root, vec![block(me, root)]),
                only(is_root, each(&|peer| block(peer, root))),
            ),
            Scatter | Scatterv => (
                only(is_root, each(&|peer| block(root, peer))),
                only(facing_root, vec![block(root, me)]),
            ),
            Allgather | Allgatherv => (operand, each(&|peer| block(peer, 0))),
            Alltoall | Alltoallv => (each(&|peer| block(me, peer)), each(&|peer| block(peer, me))),
            Reduce => (operand, only(is_root, Vec::from_iter(total(&peers, self.bytes)))),
            Allreduce => (operand, Vec::from_iter(total(&peers, self.bytes))),
            Scan => (operand, Vec::from_iter(total(&peers[..=me], self.bytes))),
            Exscan => (operand, vec![total(&peers[..me], self.bytes).unwrap_or(block(me, 0))]),
            ReduceScatter | ReduceScatterBlock => {
                let (shares, index) = (self.shares(me), me - ours[0]);
                let (start, len) = (shares[..index].iter().sum::<usize>(), shares.iter().sum());
                let result = total(&peers, len).unwrap()[start..][..shares[index]].to_vec();
                (vec![data(me, 0, len)], vec![result])
            }
            _ => (vec![], vec![]),
        };
        let mut recv: Vec<_> = expected.iter().map(|block| vec![0xDD; block.len()]).collect();
        if (self.kind == Bcast && is_root) || (self.kind == Exscan && me == 0) {
            recv.clone_from(&expected);
        }
        let rooted = matches!(self.kind, Gather | Gatherv | Scatter | Scatterv | Reduce);
        if !self.in_place || (rooted && !is_root) || matches!(self.kind, Bcast | Barrier) {
            return Part { send, recv, expected, in_place: false };
        }
        match self.kind {
            Scatter | Scatterv => Part { send, in_place: true, ..Part::default() },
            Gather | Gatherv | Allgather | Allgatherv => {
                recv[me].clone_from(&send[0]);
                Part { send: vec![], recv, expected, in_place: true }
            }
            _ => Part { send: vec![], recv: send, expected, in_place: true },
        }
    }
}

fn kinds(family: Family) -> &'static [Kind] {
    match family {
        Family::Barrier => &[Kind::Barrier],
        Family::Bcast => &[Kind::Bcast],
        Family::Gather => &[Kind::Gather, Kind::Gatherv],
        Family::Scatter => &[Kind::Scatter, Kind::Scatterv],
        Family::Allgather => &[Kind::Allgather, Kind::Allgatherv],
        Family::Alltoall => &[Kind::Alltoall, Kind::Alltoallv],
        Family::Reduce => &[Kind::Reduce],
        Family::Allreduce => &[Kind::Allreduce],
        Family::ReduceScatter => &[Kind::ReduceScatterBlock, Kind::ReduceScatter],
        Family::Scan => &[Kind::Scan, Kind::Exscan],
    }
}

/// One host; a host each; even blocks; round robin; uneven blocks.
fn placements(size: u32) -> [Vec<u32>; 5] {
    let hosts: [fn(u32) -> u32; 5] = [|_| 0, |r| r, |r| r / 3, |r| r % 3, |r| (r + 1).ilog2()];
    hosts.map(|host| (0..size).map(host).collect())
}

/// The default choice, and each algorithm of `family` in turn.
fn tunings(family: Family) -> impl Iterator<Item = Tuning> {
    family.algorithms().iter().copied().map(Some).chain([None]).map(move |algorithm| {
        let mut tuning = Tuning { segment: 20, radix: 3, ..Tuning::default() };
        tuning.forced[family as usize] = algorithm;
        tuning
    })
}

#[test]
fn every_algorithm_gives_the_defined_result() {
    let mut random = fastrand::Rng::with_seed(1);
    for family in Family::ALL {
        for (tuning, &kind) in
            tunings(family).flat_map(|t| kinds(family).iter().map(move |k| (t.clone(), k)))
        {
            for hosts in (1..=9).chain([12, 16, 19]).flat_map(placements) {
                for in_place in [false, true] {
                    let bytes = random.choice([0, 8, 8, 24, 24, 56, 168]).unwrap();
                    let (root, crowded) = (random.usize(..hosts.len()), random.bool());
                    let case = Case::new(kind, hosts.clone(), bytes, &tuning);
                    Case { root, crowded, in_place, commutative: random.bool(), ..case }.check();
                }
            }
        }
    }
}

#[test]
fn groups_that_face_each_other_get_the_defined_result() {
    for &kind in Family::ALL.into_iter().filter(|&it| it != Family::Scan).flat_map(kinds) {
        for hosts in [2, 3, 7, 11].into_iter().flat_map(placements) {
            for split in [1, hosts.len() / 2, hosts.len() - 1] {
                for root in [0, hosts.len() / 2, hosts.len() - 1] {
                    let case = Case::new(kind, hosts.clone(), 16, &Tuning::default());
                    Case { split, root, ..case }.check();
                }
            }
        }
    }
}

#[test]
fn an_allreduce_gives_every_rank_the_same_bits() {
    for tuning in tunings(Family::Allreduce) {
        for hosts in [2, 3, 6, 8, 13].into_iter().flat_map(placements) {
            let case =
                Case { commutative: true, ..Case::new(Kind::Allreduce, hosts, 136, &tuning) };
            let results = case.run(scramble);
            assert!(results.iter().all(|(got, _)| *got == results[0].0), "{case:?}");
        }
    }
}

#[test]
fn reproducible_bits_depend_on_the_number_of_ranks_alone() {
    for size in [2, 3, 6, 8, 13] {
        let mut first_elements = Vec::new();
        for family in [Family::Reduce, Family::Allreduce, Family::ReduceScatter] {
            for (tuning, bytes) in tunings(family).flat_map(|t| [(t.clone(), 8), (t, 136)]) {
                for hosts in placements(size) {
                    let tuning = Tuning { reproducible: true, ..tuning.clone() };
                    let root = if family == Family::Reduce { bytes % size as usize } else { 0 };
                    let case = Case::new(kinds(family)[0], hosts, bytes, &tuning);
                    let case = Case { root, commutative: true, crowded: bytes == 8, ..case };
                    first_elements.push(case.run(scramble)[root].0[0][..8].to_vec());
                }
            }
        }
        first_elements.dedup();
        assert_eq!(first_elements.len(), 1, "{size} ranks");
    }
}

#[test]
fn no_rank_leaves_a_barrier_that_another_has_not_entered() {
    for tuning in tunings(Family::Barrier) {
        for hosts in [2, 5, 8, 11].into_iter().flat_map(placements) {
            let case = Case::new(Kind::Barrier, hosts.clone(), 0, &tuning);
            let plans: Vec<_> =
                (0..hosts.len()).map(|me| case.process(me, compose).0.plan).collect();
            for late in 0..plans.len() {
                let ends = crate::cost::simulate(&plans, |rank| f64::from(rank == late));
                assert!(ends.iter().all(|&end| end >= 1.0), "{case:?}");
            }
        }
    }
}

#[test]
fn only_leaders_talk_between_hosts() {
    for kind in [Kind::Barrier, Kind::Bcast, Kind::Gather, Kind::Allgather, Kind::Allreduce] {
        let case = Case::new(kind, (0..16).map(|rank| rank / 4).collect(), 8, &Tuning::default());
        for me in 0..16 {
            for step in case.process(me as usize, compose).0.plan.steps {
                if let Step::Send { to, .. } = step {
                    assert!(to / 4 == me / 4 || (to % 4, me % 4) == (0, 0), "{kind:?}");
                }
            }
        }
    }
}

#[test]
fn a_periodic_dimension_of_one_or_two_ranks_keeps_its_directions_apart() {
    for size in 1..=3 {
        let around = |me: usize| [(me + size - 1) % size, (me + 1) % size];
        let process = |me| {
            let ranks = around(me).map(|rank| Some(rank as u32)).to_vec();
            let grid = Neighbours { sources: ranks.clone(), destinations: ranks, cartesian: true };
            let plan = neighbour_plan(&Call::new(Kind::NeighborAlltoall, Even(1), Even(1)), &grid);
            let (send, recv) = (vec![vec![2 * me as u8, 2 * me as u8 + 1]], vec![vec![0; 2]]);
            Process { plan, peers: (0..size).collect(), send, recv, ..Process::default() }
        };
        let mut processes: Vec<_> = (0..size).map(process).collect();
        run(&mut processes, compose);
        for (me, process) in processes.iter().enumerate() {
            let [below, above] = around(me).map(|rank| rank as u8);
            assert_eq!(process.recv[0], [2 * below + 1, 2 * above]);
        }
    }
}
