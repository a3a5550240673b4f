//! A process's membership of its job.

use std::collections::BTreeSet;
use std::io::Write;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::{env, io, process, ptr};

use ferry_diagnosis::Snapshot;
use ferry_process::{ClosedStreams, keep_from_forked_children};

use crate::abort::Member;
use crate::daemon::Daemon;
use crate::error::{Context, Error, Result};
use crate::foreign::{self, Foreign};
use crate::layout::{Layout, nameless_file, this_host};
use crate::protocol::{CONTACT_VARIABLE, MAX_CARD, Observation, Request};
use crate::stack;

/// This process's place in its job, and its line to whatever started it.
///
/// Join once and keep the value until the process exits: while it lives, programs that this
/// process starts are not taken for the rank.
pub struct Job {
    pub(crate) place: Place,
    local_ranks: Vec<u32>,
    pub(crate) launcher: Launcher,
    /// An `mpiexec` that this process started in order to spawn.
    pub(crate) hired: Option<Daemon>,
    /// A forked child inherits this value but must not speak for the rank.
    process: u32,
    pub(crate) warned: BTreeSet<String>,
    /// Whether its watcher has something to finish before the launcher ends it.
    has_handed_in: bool,
}

/// What a launcher tells a rank.
pub(crate) struct Place {
    pub rank: u32,
    pub app_number: u32,
    pub crowded: bool,
    pub layout: Layout,
    pub memory: Option<OwnedFd>,
}

pub(crate) enum Launcher {
    Ferry(Daemon),
    Foreign(Foreign),
    None { card: Vec<u8> },
}

impl Job {
    /// Joins the job that this process was started in, or makes it a job of one rank.
    pub fn join() -> Result<Self> {
        let _streams = ClosedStreams::reserve();
        // Before Linux 3.17, the first hash table makes Rust open `/dev/urandom` for good.
        let _ = std::hash::RandomState::new();
        let job = Self::find()?;
        let daemon = job.daemon().map(Daemon::as_fd);
        daemon.into_iter().for_each(keep_from_forked_children);
        let foreign = match &job.launcher {
            Launcher::Foreign(foreign) => Some(foreign.aborter()?),
            _ => None,
        };
        let (rank, daemon) = (job.rank(), daemon.map(|socket| socket.as_raw_fd()));
        let host = job.host_name(job.host_of(rank)).into();
        let watcher = Default::default();
        Member { process: job.process, rank, host, daemon, foreign, watcher }.register();
        Ok(job)
    }

    fn find() -> Result<Self> {
        let contact = env::var(CONTACT_VARIABLE).ok();
        if let Some((daemon, place)) = contact.as_deref().map(Daemon::join).transpose()?.flatten() {
            return Ok(Self::launched(place, Launcher::Ferry(daemon)));
        }
        if let Some((foreign, place)) = Foreign::join()? {
            return Ok(Self::launched(place, Launcher::Foreign(foreign)));
        }
        if contact.is_none() {
            foreign::refuse_unknown_launcher()?;
        }
        Self::alone()
    }

    /// A job of one rank, whatever the environment says.
    pub fn alone() -> Result<Self> {
        let layout = Layout::new(vec![0], vec![this_host()], 1).to("draw the job's secret")?;
        let place = Place { rank: 0, app_number: 0, crowded: false, layout, memory: None };
        Ok(Self::new(place, Launcher::None { card: Vec::new() }))
    }

    /// One of many ranks that a simulation runs in this process. Those of a host share `memory`.
    pub fn simulated(rank: u32, layout: Layout, memory: OwnedFd) -> Self {
        let place = Place { rank, app_number: 0, crowded: false, layout, memory: Some(memory) };
        Self::new(place, Launcher::None { card: Vec::new() })
    }

    fn launched(place: Place, launcher: Launcher) -> Self {
        unsafe extern "C" {
            static stdout: *mut libc::FILE;
            fn __fbufsize(stream: *mut libc::FILE) -> usize;
        }
        const UNBUFFERED: usize = 1;
        // Output goes to a pipe, where C would hold it back, and lose it if the job is ended.
        // SAFETY: `stdout` is the C library's own stream, and it keeps its buffer.
        unsafe {
            if __fbufsize(stdout) != UNBUFFERED {
                libc::setvbuf(stdout, ptr::null_mut(), libc::_IOLBF, 0);
            }
        }
        Self::new(place, launcher)
    }

    fn new(place: Place, launcher: Launcher) -> Self {
        let local_ranks = place.layout.ranks_on(place.layout.host_of[place.rank as usize]);
        Self {
            place,
            local_ranks,
            launcher,
            hired: None,
            process: process::id(),
            warned: BTreeSet::new(),
            has_handed_in: false,
        }
    }

    /// This process's rank in `MPI_COMM_WORLD`.
    pub fn rank(&self) -> u32 {
        self.place.rank
    }

    /// The size of `MPI_COMM_WORLD`.
    pub fn size(&self) -> u32 {
        self.place.layout.host_of.len() as u32
    }

    /// Tells this job from others. Random, but not secret.
    pub fn id(&self) -> u64 {
        self.place.layout.id
    }

    /// Known to the ranks of this job only.
    pub fn secret(&self) -> &[u8; 32] {
        &self.place.layout.secret
    }

    /// Which of the command line's programs this rank runs (`MPI_APPNUM`).
    pub fn app_number(&self) -> u32 {
        self.place.app_number
    }

    /// `MPI_UNIVERSE_SIZE`.
    pub fn universe_size(&self) -> u32 {
        self.place.layout.universe_size
    }

    /// The host of `rank`, numbered from 0 with no gaps.
    pub fn host_of(&self, rank: u32) -> u32 {
        self.place.layout.host_of[rank as usize]
    }

    /// How many hosts have ranks of this job.
    pub fn host_count(&self) -> u32 {
        self.place.layout.host_names.len() as u32
    }

    /// The name of a host that [`Self::host_of`] gave.
    pub fn host_name(&self, host: u32) -> &str {
        &self.place.layout.host_names[host as usize]
    }

    /// Names a process for the user.
    pub fn describe(&self, rank: u32) -> String {
        match rank < self.size() {
            true => format!("rank {rank} on {}", self.host_name(self.host_of(rank))),
            false => "a process of another job".into(),
        }
    }

    /// The ranks on this host, ascending, this one included.
    pub fn local_ranks(&self) -> &[u32] {
        &self.local_ranks
    }

    /// Whether the ranks on this host outnumber the processors that the job may use there.
    pub fn is_crowded(&self) -> bool {
        self.place.crowded
    }

    /// The one nameless file that the job's ranks on this host share. It starts empty.
    pub fn shared_memory(&mut self) -> Result<OwnedFd> {
        let memory = match &self.place.memory {
            Some(memory) => memory,
            None => {
                self.place.memory.insert(nameless_file("ferry-shared").to("create shared memory")?)
            }
        };
        memory.try_clone().to("open shared memory")
    }

    /// Keeps [`Self::exchange`] from starting a watcher under another launcher.
    pub fn forgo_watcher(&mut self) {
        if let Launcher::Foreign(foreign) = &mut self.launcher {
            foreign.forgo_watcher();
        }
    }

    /// Publishes this rank's addresses, and waits until all ranks have.
    pub fn exchange(&mut self, card: &[u8]) -> Result<()> {
        if !(1..=MAX_CARD).contains(&card.len()) {
            return Err(Error::Launcher(format!(
                "addresses of {} bytes are not within 1 to {MAX_CARD}",
                card.len()
            )));
        }
        match &mut self.launcher {
            Launcher::Ferry(daemon) => daemon.fence(card),
            Launcher::Foreign(foreign) => foreign.exchange(&self.place, card),
            Launcher::None { card: own } => {
                *own = card.into();
                Ok(())
            }
        }
    }

    /// What `rank` passed to [`Self::exchange`].
    pub fn card_of(&mut self, rank: u32) -> Result<Vec<u8>> {
        match &mut self.launcher {
            Launcher::Ferry(daemon) => daemon.card_of(rank),
            Launcher::Foreign(foreign) => foreign.card_of(rank),
            Launcher::None { card } => Ok(card.clone()),
        }
    }

    /// From now on, this process may exit without ending the job.
    pub fn finalized(&mut self) {
        self.set_finalized(true);
    }

    /// Undoes [`Self::finalized`], for a session that starts after the last one ended.
    pub fn resumed(&mut self) {
        self.set_finalized(false);
    }

    fn set_finalized(&mut self, finalized: bool) {
        let request = if finalized { Request::Finalized } else { Request::Resumed };
        let all = [self.daemon(), self.watcher(), self.hired.as_ref()].into_iter().flatten();
        all.filter(|_| process::id() == self.process).for_each(|it| _ = it.tell(&request));
        if let Launcher::Foreign(foreign) = &mut self.launcher {
            foreign.set_finalized(finalized);
        }
    }

    /// Waits until a watcher has dealt with what this rank has handed in, since the launcher may end both next.
    pub fn await_watcher(&self) {
        if let Some(watcher) = self.watcher().filter(|_| self.has_handed_in) {
            watcher.confirm(true);
        }
    }

    /// Prints a warning once per job; under another launcher, once per host.
    pub fn warn_once(&mut self, text: &str) {
        if self.warned.insert(text.into())
            && !self.tell_user(Observation::Warning(text.into()), text)
        {
            let first = match &mut self.launcher {
                Launcher::Foreign(foreign) => foreign.is_first_to_say(self.place.layout.id, text),
                _ => true,
            };
            if first {
                print_line(&format!("Ferry MPI: warning: {text}"));
            }
        }
    }

    /// Whether an `mpiexec` watches over this job.
    pub fn is_watched(&self) -> bool {
        self.observer().is_some()
    }

    /// The number of the question, if that has asked what this rank is doing. Never waits.
    pub fn take_question(&self) -> Option<u64> {
        self.observer()?.take_question()
    }

    /// Tells it what this rank is doing.
    pub fn tell_status(&self, question: Option<u64>, snapshot: Snapshot) {
        self.tell(Observation::Status { question, snapshot: Box::new(snapshot) });
    }

    /// Has a watcher wait for this rank at the job's end, as it does for those that hand something in.
    pub fn expect_to_hand_in(&mut self) {
        self.has_handed_in = true;
    }

    /// Passes on something for a file. False if there is nobody to write it.
    pub(crate) fn hand_in(&mut self, observation: Observation) -> bool {
        self.has_handed_in = true;
        (self.daemon().is_some() || self.watcher().is_some()) && self.tell(observation)
    }

    /// Passes on something to be shown, unless this rank had better print it. A watcher is needed only
    /// for the symbols of `text`.
    pub(crate) fn tell_user(&mut self, observation: Observation, text: &str) -> bool {
        match self.watcher() {
            Some(watcher) => {
                stack::has_mark(text) && self.tell(observation) && watcher.confirm(false)
            }
            None => self.daemon().is_some() && self.tell(observation),
        }
    }

    fn tell(&self, observation: Observation) -> bool {
        self.observer().is_some_and(|it| it.tell(&Request::Observed(observation)).is_ok())
    }

    /// A process with no launcher is watched by the one that it has hired in order to spawn.
    fn observer(&self) -> Option<&Daemon> {
        let hired = self.hired.as_ref().filter(|_| matches!(self.launcher, Launcher::None { .. }));
        self.daemon().or(self.watcher()).or(hired).filter(|_| process::id() == self.process)
    }

    fn watcher(&self) -> Option<&Daemon> {
        match &self.launcher {
            Launcher::Foreign(foreign) if process::id() == self.process => foreign.watcher.as_ref(),
            _ => None,
        }
    }

    fn daemon(&self) -> Option<&Daemon> {
        match &self.launcher {
            Launcher::Ferry(daemon) => Some(daemon),
            _ => None,
        }
    }
}

/// Prints a warning that the caller gives only once. Only Ferry's launcher merges those of all ranks.
pub fn warn(text: &str) {
    let request = Request::Observed(Observation::Warning(text.into()));
    let member = Member::of_this_process().filter(|member| member.passes_on(text));
    if !member.is_some_and(|member| member.tell_user(&request, &mut vec![0; text.len() + 64])) {
        print_line(&format!("Ferry MPI: warning: {text}"));
    }
}

/// One write, so that the lines of several ranks do not mix.
pub(crate) fn print_line(line: &str) {
    let line = stack::expand(line, stack::plain_name) + "\n";
    let _ = io::stderr().write_all(line.as_bytes());
}
