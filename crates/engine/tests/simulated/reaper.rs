//! Plays the launcher of a simulated job that outlives its ranks: kills some, and tells the rest late.

use ferry_bootstrap::fates::{End, Fate, Register};
use ferry_engine::Process;
use std::ops::Range;
use std::os::fd::AsFd;

#[derive(Default)]
pub struct Reaper {
    pub dead: Vec<usize>,
    /// Turns, and who dies at them.
    doomed: Vec<(u32, usize)>,
    turn: u32,
    job: u64,
    hearers: Vec<Hearer>,
    random: fastrand::Rng,
}

struct Hearer {
    register: Register,
    deaths_told: usize,
    /// The mean number of turns that news takes.
    delay: u32,
}

impl Reaper {
    pub fn new(
        ranks: &[Process],
        count: usize,
        turns: Range<u32>,
        mut random: fastrand::Rng,
    ) -> Self {
        let mut hearer = |rank: &Process| {
            let register = Register::create().unwrap();
            let view = Register::open(register.as_fd().try_clone_to_owned().unwrap(), None);
            rank.enter().endpoint.survive_deaths(view.unwrap());
            Hearer { register, deaths_told: 0, delay: 1 << random.u32(0..7) }
        };
        let hearers = ranks.iter().map(&mut hearer).collect();
        // Low ranks lead the protocols, and a death during the recovery from another is the hard case.
        let mut victims = Vec::from_iter(0..ranks.len());
        let candidates = random.usize(count..=ranks.len());
        random.shuffle(&mut victims[..candidates]);
        let (mut turn, mut doomed) = (random.u32(turns.clone()), Vec::new());
        for &victim in &victims[..count] {
            doomed.push((turn, victim));
            turn = if random.bool() { turn + random.u32(..100) } else { random.u32(turns.clone()) };
        }
        let job = ranks[0].enter().endpoint.job().id();
        Self { dead: Vec::new(), doomed, turn: 0, job, hearers, random }
    }

    pub fn take_turn(&mut self) {
        let due = self.doomed.iter().filter(|(turn, _)| *turn == self.turn);
        self.dead.extend(due.map(|&(_, rank)| rank));
        self.turn += 1;
        for hearer in &mut self.hearers {
            if let Some(&rank) = self.dead.get(hearer.deaths_told)
                && self.random.u32(..hearer.delay) == 0
            {
                let ranks = rank as u32..rank as u32 + 1;
                hearer.register.add(&Fate { job: self.job, ranks, end: End::Died }).unwrap();
                hearer.deaths_told += 1;
            }
        }
    }
}
