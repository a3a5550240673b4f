//! Runs the plans of all ranks on real bytes, in a random order and with sends that never buffer.
//! It fails on a deadlock, a length that differs, or a step that touches bytes in flight.

use std::collections::{HashMap, VecDeque};

use ferry_plan::{Buf, Plan, Region, Side, Step};

pub type Operator = fn(u64, u64) -> u64;

/// One rank. `peers` turns its plan's ranks into indices of the slice that is run.
#[derive(Default)]
pub struct Process {
    pub plan: Plan,
    pub peers: Vec<usize>,
    pub send: Vec<Vec<u8>>,
    pub recv: Vec<Vec<u8>>,
    pub scratch: Vec<u8>,
    pub next: usize,
    /// The step, its region and whether it writes there, for each message under way.
    pub in_flight: Vec<(usize, Region, bool)>,
}

/// For each (sender, receiver), the steps of the sends and of the receives not yet matched.
type Channels = HashMap<(usize, usize), [VecDeque<usize>; 2]>;

pub fn run(processes: &mut [Process], op: Operator) {
    let mut random = fastrand::Rng::with_seed(processes.len() as u64);
    let mut channels = Channels::new();
    let mut ready: Vec<usize> = (0..processes.len()).collect();
    for process in processes.iter_mut() {
        process.scratch = vec![0xEE; process.plan.scratch];
    }
    while !ready.is_empty() {
        let me = ready.swap_remove(random.usize(..ready.len()));
        for (from, to) in processes[me].advance(me, &mut channels, op) {
            let [sends, recvs] = channels.get_mut(&(from, to)).unwrap();
            while !sends.is_empty() && !recvs.is_empty() {
                let data = processes[from].finish_send(sends.pop_front().unwrap());
                processes[to].finish_recv(recvs.pop_front().unwrap(), &data, op);
                ready.extend([from, to]);
            }
        }
    }
    for (rank, process) in processes.iter().enumerate() {
        assert_eq!(process.plan.steps.get(process.next), None, "rank {rank} is stuck");
        assert_eq!(process.in_flight, [], "rank {rank} ended with transfers in flight");
    }
}

impl Process {
    /// Runs until it must wait, and returns the channels it used.
    fn advance(&mut self, me: usize, channels: &mut Channels, op: Operator) -> Vec<(usize, usize)> {
        let mut used = Vec::new();
        while !self.is_blocked() {
            let index = self.next;
            self.next += 1;
            let mut post = |process: &mut Process, peer: u32, region: Region, writes: bool| {
                process.check(region, writes);
                process.in_flight.push((index, region, writes));
                let peer = process.peers[peer as usize];
                let ends = if writes { (peer, me) } else { (me, peer) };
                channels.entry(ends).or_default()[usize::from(writes)].push_back(index);
                used.push(ends);
            };
            match self.plan.steps[index] {
                Step::Send { to, data } => post(self, to, data, false),
                Step::Share { first, count, data } => {
                    for reader in 0..count as usize {
                        post(self, self.plan.readers(first, count)[reader], data, false);
                    }
                }
                Step::Recv { from, into } => post(self, from, into, true),
                Step::RecvReduce { from, with, out, .. } => {
                    assert!(with == out || !overlap(with, out));
                    self.check(with, false);
                    post(self, from, out, true);
                }
                Step::Reduce { left, right, out } => {
                    let result = combine(&self.read(left), &self.read(right), op);
                    self.write(out, &result);
                }
                Step::Copy { from, to } => self.copy(from, to),
                Step::CopyStrided { mut from, mut to, count, from_stride, to_stride } => {
                    for _ in 0..count {
                        self.copy(from, to);
                        from.offset = from.offset.wrapping_add_signed(from_stride);
                        to.offset = to.offset.wrapping_add_signed(to_stride);
                    }
                }
                Step::Wait(_) | Step::WaitAll => {}
            }
        }
        used
    }

    fn is_blocked(&self) -> bool {
        let steps = &self.plan.steps;
        self.in_flight.iter().any(|&(step, ..)| {
            matches!(steps[step], Step::RecvReduce { .. })
                || [Some(&Step::WaitAll), Some(&Step::Wait(step as u32))]
                    .contains(&steps.get(self.next))
        }) || self.next == steps.len()
    }

    fn finish_send(&mut self, step: usize) -> Vec<u8> {
        let region = self.land(step);
        self.read(region)
    }

    fn finish_recv(&mut self, step: usize, data: &[u8], op: Operator) {
        let region = self.land(step);
        let result = match self.plan.steps[step] {
            Step::RecvReduce { incoming: Side::Left, with, .. } => {
                combine(data, &self.read(with), op)
            }
            Step::RecvReduce { with, .. } => combine(&self.read(with), data, op),
            _ => data.to_vec(),
        };
        self.write(region, &result);
    }

    fn land(&mut self, step: usize) -> Region {
        let index = self.in_flight.iter().position(|flight| flight.0 == step).unwrap();
        self.in_flight.swap_remove(index).1
    }

    fn copy(&mut self, from: Region, to: Region) {
        assert!(!overlap(from, to));
        let data = self.read(from);
        self.write(to, &data);
    }

    fn read(&mut self, region: Region) -> Vec<u8> {
        self.check(region, false);
        self.bytes(region).to_vec()
    }

    fn write(&mut self, region: Region, data: &[u8]) {
        assert!(!matches!(region.buf, Buf::Send(_)), "the send buffer is written");
        self.check(region, true);
        self.bytes(region).copy_from_slice(data);
    }

    fn check(&self, region: Region, writes: bool) {
        for &(step, busy, written) in &self.in_flight {
            assert!(!(overlap(region, busy) && (writes || written)), "step {step} is disturbed");
        }
    }

    fn bytes(&mut self, region: Region) -> &mut [u8] {
        let buffer = match region.buf {
            Buf::Send(block) => &mut self.send[block as usize],
            Buf::Recv(block) => &mut self.recv[block as usize],
            Buf::Scratch => &mut self.scratch,
        };
        &mut buffer[region.offset..][..region.len]
    }
}

fn overlap(a: Region, b: Region) -> bool {
    a.buf == b.buf && a.offset.max(b.offset) < (a.offset + a.len).min(b.offset + b.len)
}

/// `left op right`, on elements of 8 bytes.
pub fn combine(left: &[u8], right: &[u8], op: Operator) -> Vec<u8> {
    let ((left, []), (right, [])) = (left.as_chunks(), right.as_chunks()) else {
        panic!("an element is cut");
    };
    assert_eq!(left.len(), right.len());
    let each = |(a, b): (&[u8; 8], &[u8; 8])| op(u64::from_le_bytes(*a), u64::from_le_bytes(*b));
    left.iter().zip(right).flat_map(|pair| each(pair).to_le_bytes()).collect()
}
