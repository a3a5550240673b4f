//! The default plans on a simulated cluster, against the textbook bounds.
//!
//! A message of `n` bytes takes `ALPHA + n BETA` once both ends have posted it, and holds the
//! sender's and the receiver's port for `GAP + n BETA`. Reducing costs `GAMMA` a byte and copying
//! `COPY`. With `--nocapture` this prints the table in docs/collectives.md.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};

use ferry_plan::Sizes::Even;
use ferry_plan::{Call, Kind, Layout, Plan, Root, Step, Tuning, plan};

const ALPHA: f64 = 2e-6;
const GAP: f64 = 0.5e-6;
const BETA: f64 = 1.0 / 10e9;
const GAMMA: f64 = 1.0 / 20e9;
const COPY: f64 = 1.0 / 40e9;

#[derive(Clone, Default)]
struct Clock {
    now: f64,
    next: usize,
    /// When its sending and its receiving port are free.
    ports: [f64; 2],
    /// The step of each transfer not yet awaited, and its end once that is known.
    transfers: Vec<(usize, Option<f64>)>,
    blocked: bool,
}

/// When each rank finishes, given when it starts.
pub fn simulate(plans: &[Plan], start: impl Fn(usize) -> f64) -> Vec<f64> {
    let mut clocks = vec![Clock::default(); plans.len()];
    let mut unmatched: HashMap<[usize; 2], VecDeque<(usize, usize)>> = HashMap::new();
    // Times are not negative, so their bits sort as they do.
    let mut agenda: BinaryHeap<_> =
        (0..plans.len()).map(|rank| Reverse((start(rank).to_bits(), rank))).collect();
    while let Some(Reverse((time, me))) = agenda.pop() {
        let now = f64::from_bits(time);
        clocks[me].now = now;
        while clocks[me].now == now {
            let Some((ends, len)) = clocks[me].step(me, &plans[me]) else { break };
            let (side, step) = (usize::from(ends[1] == me), clocks[me].next - 1);
            let queue = unmatched.entry(ends).or_default();
            let Some((_, other_step)) = queue.pop_front_if(|(other, _)| *other != side) else {
                queue.push_back((side, step));
                continue;
            };
            let begin = now.max(clocks[ends[0]].ports[0]).max(clocks[ends[1]].ports[1]);
            for (side, step) in [(side, step), (1 - side, other_step)] {
                let clock = &mut clocks[ends[side]];
                clock.ports[side] = begin + GAP + len as f64 * BETA;
                let transfer = clock.transfers.iter_mut().rfind(|it| it.0 == step).unwrap();
                transfer.1 = Some(begin + [GAP, ALPHA][side] + len as f64 * BETA);
                if std::mem::take(&mut clock.blocked) {
                    agenda.push(Reverse((time, ends[side])));
                }
            }
        }
        if clocks[me].now > now {
            agenda.push(Reverse((clocks[me].now.to_bits(), me)));
        }
    }
    assert!(clocks.iter().all(|clock| !clock.blocked), "deadlock");
    clocks.iter().map(|clock| clock.now).collect()
}

impl Clock {
    /// Runs up to the next transfer and returns its sender, receiver and length, unless time must
    /// pass first.
    fn step(&mut self, me: usize, plan: &Plan) -> Option<([usize; 2], usize)> {
        let now = self.now;
        while self.now == now {
            if let Some(&(last, _)) = self.transfers.last()
                && let Step::RecvReduce { out, .. } = plan.steps[last]
            {
                self.wait(|step| step == last)?;
                self.now += out.len as f64 * GAMMA;
                continue;
            }
            let mut transfer = None;
            match *plan.steps.get(self.next)? {
                Step::Send { to, data } => transfer = Some(([me, to as usize], data.len)),
                Step::Recv { from, into } | Step::RecvReduce { from, out: into, .. } => {
                    transfer = Some(([from as usize, me], into.len));
                }
                Step::Share { .. } => panic!("no memory is shared between hosts"),
                Step::Reduce { out, .. } => self.now += out.len as f64 * GAMMA,
                Step::Copy { to, .. } => self.now += to.len as f64 * COPY,
                Step::CopyStrided { to, count, .. } => {
                    self.now += to.len as f64 * f64::from(count) * COPY;
                }
                Step::Wait(awaited) => self.wait(|step| step == awaited as usize)?,
                Step::WaitAll => self.wait(|_| true)?,
            }
            self.next += 1;
            if transfer.is_some() {
                self.transfers.push((self.next - 1, None));
                return transfer;
            }
        }
        None
    }

    fn wait(&mut self, awaited: impl Fn(usize) -> bool) -> Option<()> {
        let mut ends = self.transfers.iter().filter(|it| awaited(it.0)).map(|it| it.1);
        let last = ends.try_fold(self.now, |last, end| Some(last.max(end?)));
        self.blocked = last.is_none();
        self.now = last?;
        self.transfers.retain(|it| !awaited(it.0));
        Some(())
    }
}

/// The cost of the best algorithm in Thakur, Rabenseifner and Gropp (2005) and Chan et al. (2007),
/// for blocks (or, in a broadcast, reduction or scan, a vector) of `n` bytes on `p` ranks.
fn textbook(kind: Kind, p: f64, n: f64) -> f64 {
    let rounds = p.log2().ceil();
    let tree = |per_byte: f64| rounds * (ALPHA + n * per_byte);
    let halved = |per_byte: f64| 2.0 * rounds * ALPHA + (p - 1.0) / p * n * per_byte;
    match kind {
        Kind::Barrier => rounds * ALPHA,
        Kind::Bcast => tree(BETA).min(halved(2.0 * BETA)),
        Kind::Reduce | Kind::Allreduce => tree(BETA + GAMMA).min(halved(2.0 * BETA + GAMMA)),
        Kind::Scan | Kind::Exscan => tree(BETA + GAMMA),
        Kind::ReduceScatterBlock => rounds * ALPHA + (p - 1.0) * n * (BETA + GAMMA),
        Kind::Alltoall => tree(p / 2.0 * BETA).min((p - 1.0) * (ALPHA + n * BETA)),
        _ => rounds * ALPHA + (p - 1.0) * n * BETA,
    }
}

fn plan_of(kind: Kind, rank: u32, layout: Layout, bytes: usize) -> Plan {
    let call = Call::new(kind, Even(bytes), Even(bytes));
    plan(&Call { root: Root::Rank(rank), element: 8, ..call }, &layout, &Tuning::default())
}

const KINDS: [Kind; 11] = [
    Kind::Barrier,
    Kind::Bcast,
    Kind::Gather,
    Kind::Scatter,
    Kind::Allgather,
    Kind::Alltoall,
    Kind::Reduce,
    Kind::Allreduce,
    Kind::ReduceScatterBlock,
    Kind::Scan,
    Kind::Exscan,
];

#[test]
fn each_collective_is_within_half_again_of_its_textbook_bound() {
    for (kind, bytes) in KINDS.into_iter().flat_map(|kind| [(kind, 8), (kind, 1 << 20)]) {
        // On 4,096 ranks a large alltoall is 16 million messages, too many for a test.
        let size = if kind == Kind::Alltoall && bytes > 8 { 256 } else { 4096 };
        let layouts = (0..size).map(|rank| Layout::blocks(rank, size, 1));
        let plans: Vec<_> = layouts.map(|layout| plan_of(kind, 77, layout, bytes)).collect();
        let time = simulate(&plans, |_| 0.0).into_iter().fold(0.0, f64::max);
        let bound = textbook(kind, f64::from(size), bytes as f64);
        let (ratio, time, bound) = (time / bound, time * 1e6, bound * 1e6);
        println!("| {kind:?} | {size} | {bytes} | {time:.1} | {bound:.1} | {ratio:.2} |");
        assert!(ratio <= 1.5, "{kind:?} of {bytes} bytes takes {ratio:.2} times its bound");
    }
}

#[test]
fn small_plans_grow_with_the_logarithm_of_the_ranks() {
    let size = 1_000_003;
    for (kind, per_host) in KINDS.into_iter().flat_map(|kind| [(kind, 1), (kind, 16)]) {
        for rank in [0, 77, size / 2, size - 1] {
            let steps = plan_of(kind, 77, Layout::blocks(rank, size, per_host), 8).steps.len();
            assert!(steps <= 200, "{kind:?} has {steps} steps on rank {rank}");
        }
    }
}
