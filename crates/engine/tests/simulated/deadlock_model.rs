//! Random programs, and where MPI's rules say that each rank of one ends up. Nothing here knows of
//! the engine or of the detector.

use std::collections::{BTreeMap, BTreeSet};

/// The world, a copy of it, and the ranks of one's own parity.
pub const COMMS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Buffered,
    Synchronous,
    TooLargeToBuffer,
}

/// A request. Peers are ranks of the world, and `None` is a wildcard.
#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Send { comm: usize, to: usize, tag: i32, protocol: Protocol },
    Receive { comm: usize, from: Option<usize>, tag: Option<i32> },
    Collective { comm: usize },
}

/// Starts the operations, and waits for any one. The others are waited for at the program's end.
pub type Step = Vec<Operation>;

/// A request by its step and its place in that.
pub type Name = (usize, usize);

pub fn members(comm: usize, rank: usize, size: usize) -> Vec<usize> {
    (0..size).filter(|other| comm < 2 || other % 2 == rank % 2).collect()
}

/// Each rank's steps: a schedule that works, which is then often spoilt.
pub fn generate(random: &mut fastrand::Rng) -> Vec<Vec<Step>> {
    let size = random.usize(2..7);
    let mut program = vec![Vec::<Step>::new(); size];
    let [has_wildcards, has_wait_any, has_collectives] = [(); 3].map(|()| random.bool());
    for _ in 0..random.usize(1..14) {
        let (comm, from, tag) = (random.usize(..COMMS), random.usize(..size), random.i32(0..3));
        let members = members(comm, from, size);
        let to = members[random.usize(..members.len())];
        let protocols = [Protocol::Buffered, Protocol::Synchronous, Protocol::TooLargeToBuffer];
        let protocol = protocols[if to == from { 0 } else { random.usize(..3) }];
        let mut exact = || !has_wildcards || random.u8(..3) > 0;
        let receive =
            Operation::Receive { comm, from: exact().then_some(from), tag: exact().then_some(tag) };
        let operations = match has_collectives && random.u8(..3) == 0 {
            true => members.iter().map(|&rank| (rank, Operation::Collective { comm })).collect(),
            false => vec![(from, Operation::Send { comm, to, tag, protocol }), (to, receive)],
        };
        for (rank, operation) in operations {
            match program[rank].last_mut().filter(|_| has_wait_any && random.u8(..3) == 0) {
                Some(step) => step.push(operation),
                None => program[rank].push(vec![operation]),
            }
        }
    }
    for _ in 0..random.usize(..3) {
        let steps = &mut program[random.usize(..size)];
        let Some(at) = random.choice(0..steps.len()) else { continue };
        match (random.u8(..3), &mut steps[at][0]) {
            (0, Operation::Send { tag, .. }) => *tag += 1,
            (1, _) => drop(steps.remove(at)),
            _ => steps[at..].rotate_left(1),
        }
    }
    program
}

/// The requests of which a rank needs one in its wait number `at`. `None` past the last.
pub fn awaited(steps: &[Step], at: usize) -> Option<Vec<Name>> {
    let names = |step: usize| (0..steps[step].len()).map(move |place| (step, place));
    match at.checked_sub(steps.len()) {
        None => Some(names(at).collect()),
        Some(later) => (0..steps.len()).flat_map(names).nth(later).map(|name| vec![name]),
    }
}

pub struct Model<'a> {
    program: &'a [Vec<Step>],
    /// MPI leaves open whose message a wildcard takes, so the model is told.
    sources: &'a BTreeMap<(usize, Name), usize>,
    /// The wait that each rank is in.
    pub positions: Vec<usize>,
    matched: BTreeSet<(usize, Name)>,
}

impl<'a> Model<'a> {
    /// Runs the program as far as it can go.
    pub fn run(program: &'a [Vec<Step>], sources: &'a BTreeMap<(usize, Name), usize>) -> Self {
        let positions = vec![0; program.len()];
        let mut model = Self { program, sources, positions, matched: BTreeSet::new() };
        while (0..program.len()).any(|rank| model.match_one(rank) || model.pass_wait(rank)) {}
        model
    }

    /// The ranks that never finish.
    pub fn blocked(&self) -> BTreeSet<usize> {
        (0..self.program.len()).filter(|&rank| self.awaited(rank).is_some()).collect()
    }

    /// Those of them whom the others could not help even if they went on with other calls.
    pub fn beyond_help(&self) -> BTreeSet<usize> {
        let (mut ranks, size) = (self.blocked(), self.program.len());
        let partners = |rank: usize, (step, place): Name| match self.program[rank][step][place] {
            Operation::Send { to: peer, .. } | Operation::Receive { from: Some(peer), .. } => {
                vec![peer]
            }
            Operation::Receive { comm, .. } | Operation::Collective { comm } => {
                members(comm, rank, size)
            }
        };
        while let Some(&helped) = ranks.iter().find(|&&rank| {
            let names = self.awaited(rank).into_iter().flatten();
            names.flat_map(|name| partners(rank, name)).any(|peer| !ranks.contains(&peer))
        }) {
            ranks.remove(&helped);
        }
        ranks
    }

    fn awaited(&self, rank: usize) -> Option<Vec<Name>> {
        awaited(&self.program[rank], self.positions[rank])
    }

    fn started(&self, rank: usize) -> impl Iterator<Item = (Name, Operation)> {
        let steps = self.program[rank].iter().take(self.positions[rank] + 1).enumerate();
        steps.flat_map(|(at, step)| {
            step.iter().enumerate().map(move |(place, it)| ((at, place), *it))
        })
    }

    fn pass_wait(&mut self, rank: usize) -> bool {
        let passes = self.awaited(rank).into_iter().flatten().any(|name| self.is_done(rank, name));
        self.positions[rank] += usize::from(passes);
        passes
    }

    fn is_done(&self, rank: usize, name: Name) -> bool {
        match self.program[rank][name.0][name.1] {
            Operation::Send { protocol: Protocol::Buffered, .. } => true,
            Operation::Collective { comm } => {
                let calls = |rank| {
                    let on_comm = move |it: &_| matches!(it, Operation::Collective { comm: its } if *its == comm);
                    self.started(rank).filter(move |(_, it)| on_comm(it)).map(|(name, _)| name)
                };
                let number = calls(rank).take_while(|&earlier| earlier != name).count();
                members(comm, rank, self.program.len())
                    .into_iter()
                    .all(|it| calls(it).count() > number)
            }
            _ => self.matched.contains(&(rank, name)),
        }
    }

    /// Gives the earliest receive that has any the earliest message that it accepts.
    fn match_one(&mut self, rank: usize) -> bool {
        let matched = &self.matched;
        let open = |rank| self.started(rank).filter(move |it| !matched.contains(&(rank, it.0)));
        let pair = open(rank).find_map(|(name, operation)| {
            let Operation::Receive { comm, from, tag } = operation else { return None };
            let from = from.or(self.sources.get(&(rank, name)).copied());
            let mut senders =
                (0..self.program.len()).filter(|&it| from.is_none_or(|from| from == it));
            senders.find_map(|sender| {
                let (send, _) = open(sender).find(|(_, it)| {
                    matches!(*it, Operation::Send { comm: its, to, tag: sent, .. }
                        if its == comm && to == rank && tag.is_none_or(|tag| tag == sent))
                })?;
                Some([(rank, name), (sender, send)])
            })
        });
        self.matched.extend(pair.into_iter().flatten());
        pair.is_some()
    }
}
