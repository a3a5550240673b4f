//! Looks after the ranks of one host: starts them, answers them, carries their output, and sees
//! how they end.

mod control;
mod environment;
mod fates;
mod gpus;
mod input;
mod launch;
mod missing;
mod other_mpi;
mod questions;
mod rank;
mod redirect;
mod streams;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Instant;

use ferry_bootstrap::channel::Listener;
use ferry_bootstrap::fates::Register;
use rustix::event::{Timespec, epoll};
use rustix::process::{Pid, Signal, kill_process};

use self::control::{Connection, LocalWorld};
use self::input::Input;
use self::other_mpi::Strangers;
use self::rank::Rank;
use self::streams::Pipe;
use crate::placement::Binding;
use crate::system::lifeline::Lifeline;
use crate::system::poll::{Poll, is_due};
use crate::system::signals::send_to_group;
use crate::wire::{Exit, HostId, RankId, Report};

pub struct Daemon {
    listener: Listener,
    worlds: BTreeMap<u32, LocalWorld>,
    ranks: BTreeMap<RankId, Rank>,
    children: BTreeMap<i32, RankId>,
    connections: Watched<Connection>,
    /// Watched apart from the connections, so that output can be made to wait on its own.
    pipes: Watched<Pipe>,
    input: Input,
    /// Ranks that hung up before `MPI_Finalize`, and how long to wait for their exit status.
    vanished: BTreeSet<(Instant, RankId)>,
    /// To the processes that ranks have left behind, which end if the job fails.
    orphans: Vec<Lifeline>,
    strangers: Strangers,
    fates: Option<Register>,
    pub reports: Vec<Report>,
}

impl Daemon {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            listener: Listener::new()?,
            worlds: BTreeMap::new(),
            ranks: BTreeMap::new(),
            children: BTreeMap::new(),
            connections: Watched::new()?,
            pipes: Watched::new()?,
            input: Input::default(),
            vanished: BTreeSet::new(),
            orphans: Vec::new(),
            strangers: Strangers::default(),
            fates: None,
            reports: Vec::new(),
        })
    }

    pub fn survey(&mut self, host: HostId, binding: &Binding) {
        self.reports.push(Report::Shape { host, shape: binding.topology().shape() });
    }

    pub fn signal(&mut self, signal: i32) {
        for rank in self.ranks.values().filter(|rank| !rank.has_ended) {
            send_to_group(rank.process, signal);
        }
    }

    /// gdb takes the signal for itself, whether it or the program gets it.
    pub fn break_debugged(&self) {
        for rank in self.ranks.values().filter(|rank| rank.is_debugged && !rank.has_ended) {
            let _ = kill_process(self.process_of(rank), Signal::INT);
        }
    }

    /// Lets what the ranks have left behind outlive this daemon.
    pub fn release_orphans(&mut self) {
        self.orphans.drain(..).for_each(Lifeline::release);
    }

    /// Kills every process that is left, and reports what they had written.
    pub fn finish(&mut self) {
        self.signal(libc::SIGKILL);
        for who in self.ranks.keys().copied().collect::<Vec<_>>() {
            self.drain_output(who);
            self.warn_of_other_mpi(who);
        }
        self.ranks.clear();
        self.orphans.clear();
        self.pipes.items.clear();
        self.connections.items.clear();
        self.vanished.clear();
        self.input = Input::default();
    }

    /// Passes on a piece of the head's input.
    pub fn feed(&mut self, bytes: Vec<u8>) {
        self.input.add(bytes);
        self.reports.extend(self.input.serve());
    }

    /// Kills a world's ranks without a report.
    pub fn cancel(&mut self, world: u32) {
        self.worlds.remove(&world);
        for (who, rank) in self.ranks.extract_if(.., |who, _| who.world == world) {
            self.strangers.forget(who);
            rank.pipes.iter().for_each(|key| _ = self.pipes.items.remove(key));
        }
    }

    pub fn is_idle(&self) -> bool {
        self.children.is_empty()
    }

    pub fn watch(&self, poll: &mut Poll, congested: bool) {
        poll.read(self.listener.as_fd());
        poll.read(self.connections.epoll.as_fd());
        if !congested {
            poll.read(self.pipes.epoll.as_fd());
        }
        self.input.watch(poll);
        poll.until(self.vanished.first().map(|&(deadline, _)| deadline));
        poll.until(self.strangers.deadline());
    }

    pub fn serve(&mut self, poll: &Poll) {
        if poll.is_ready(self.listener.as_fd()) {
            self.accept();
        }
        self.connections.ready(poll).into_iter().for_each(|key| self.serve_connection(key));
        self.pipes.ready(poll).into_iter().for_each(|key| _ = self.read_output(key));
        self.reports.extend(self.input.serve());
        self.look_for_other_mpi();
        while is_due(self.vanished.first().map(|&(deadline, _)| deadline)) {
            if let Some((_, who)) = self.vanished.pop_first() {
                self.give_up_on(who);
            }
        }
    }

    pub fn child_exited(&mut self, process: Pid, exit: Exit) {
        if let Some(who) = self.children.remove(&process.as_raw_pid()) {
            self.rank_exited(who, exit);
        }
    }

    fn host_failed(&mut self, message: String) {
        let message = ferry_bootstrap::Shortage::explain(message);
        let message = format!("on host {}: {message}", ferry_bootstrap::layout::this_host());
        self.reports.push(Report::HostFailed { status: 1, message });
    }
}

/// Items with a descriptor each, and the epoll set that says which can be read.
struct Watched<T> {
    epoll: OwnedFd,
    items: BTreeMap<u64, T>,
    next_key: u64,
}

impl<T: AsFd> Watched<T> {
    fn new() -> io::Result<Self> {
        Ok(Self {
            epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            items: BTreeMap::new(),
            next_key: 0,
        })
    }

    fn insert(&mut self, item: T) -> io::Result<u64> {
        self.next_key += 1;
        epoll::add(
            &self.epoll,
            &item,
            epoll::EventData::new_u64(self.next_key),
            epoll::EventFlags::IN,
        )?;
        self.items.insert(self.next_key, item);
        Ok(self.next_key)
    }

    fn ready(&self, poll: &Poll) -> Vec<u64> {
        if !poll.is_ready(self.epoll.as_fd()) {
            return Vec::new();
        }
        let mut events = [MaybeUninit::uninit(); 64];
        let events = epoll::wait(&self.epoll, &mut events, Some(&Timespec::default()));
        events
            .map_or(Vec::new(), |(events, _)| events.iter().map(|event| event.data.u64()).collect())
    }
}
