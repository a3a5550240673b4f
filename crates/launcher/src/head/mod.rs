//! The root of the tree: decides what runs where, joins the hosts' reports, and ends the job.

mod agent;
mod console;
mod deaths;
mod environment;
mod files;
mod input;
mod labels;
mod lines;
mod output;
mod roll_call;
mod services;
mod slurm;
mod start;
mod world;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use ferry_params::{Settings, diagnosis, launch};
use rustix::process::{Pid, Signal, getpid, kill_process};

use self::console::Console;
use self::deaths::Deaths;
pub use self::files::Destination;
use self::files::Files;
use self::input::Input;
pub use self::labels::Tags;
use self::lines::Lines;
use self::roll_call::RollCall;
use self::services::{Patron, Services};
pub use self::slurm::STEP_VARIABLES;
use self::start::Starter;
use self::world::RunningWorld;
use crate::Result;
use crate::cli::Options;
use crate::node::Superior;
use crate::observer::{Action, Ending, Observer};
use crate::system::poll::{Poll, is_due};
use crate::system::signals::describe;
use crate::wire::{Addressed, Exit, Order, Report};

/// After a failure, how long the other ranks have between SIGTERM and SIGKILL.
const FAILURE_GRACE: Duration = Duration::from_millis(300);
/// After the last rank of a job that failed, how long processes that it left behind may go on writing.
const OUTPUT_GRACE: Duration = Duration::from_secs(1);
/// After a failure, how long to wait for hosts to confirm that they are clean.
const LAST_WAIT: Duration = Duration::from_secs(3);
/// As Open MPI's: `ETIMEDOUT`.
const STATUS_TIMEOUT: u8 = 110;

pub struct Head {
    settings: Settings,
    starter: Starter,
    services: Services,
    worlds: BTreeMap<u32, RunningWorld>,
    deaths: Deaths,
    orders: Orders,
    /// While any is open, orders are held back.
    roll_calls: Vec<RollCall>,
    /// The process ids of a scheduler's commands, which end after their daemons.
    commands: BTreeSet<i32>,
    console: Console,
    lines: Lines,
    tags: Tags,
    files: Files,
    destinations: [Option<Destination>; 2],
    shows_filed_output: bool,
    started_at: Instant,
    input: Input,
    observer: Observer,
    /// Whether some ranks run under gdb, which then gets Ctrl-C.
    has_debugger: bool,
    phase: Phase,
    /// When the phase ends at the latest.
    deadline: Option<Instant>,
    /// When to say that only the ranks' children keep the job from ending.
    explain_wait_at: Option<Instant>,
    status: Option<u8>,
    /// Why the job was ended early.
    cause: Option<Cause>,
    /// The ranks have been told to stop, and `mpiexec` stops once that order is out.
    suspending: bool,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Phase {
    Running,
    /// The ranks have ended, or have been told to.
    Ending,
    /// The daemons have been told to exit.
    Finishing,
    /// They had their time.
    Overdue,
}

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Failure,
    /// The user wants an end, even if nobody reads the output.
    Interrupt,
}

#[derive(Default)]
struct Orders(VecDeque<Addressed>);

impl Orders {
    fn all(&mut self, order: Order) {
        self.0.push_back(Addressed { to: None, order });
    }
}

impl Head {
    pub fn new(options: Options, settings: Settings) -> Result<Self> {
        let warnings = options.warnings.clone();
        let timeout = Some(settings.get(&launch::TIMEOUT)).filter(|timeout| !timeout.is_zero());
        let has_programs = !options.sections.is_empty();
        let mut services = Services::default();
        services.patron = (!has_programs).then(Patron::of_this_process).transpose()?;
        let programs = options.sections.iter().map(|it| it.program.words.join(" ".as_ref()));
        let command = programs.collect::<Vec<_>>().join(" : ".as_ref()).to_string_lossy().into();
        let mut deaths = Deaths::default();
        deaths.are_survived = has_programs && settings.get(&diagnosis::FAULT_TOLERANCE);
        let mut head = Self {
            services,
            deaths,
            observer: Observer::new(&settings, has_programs.then_some(command), true)?,
            has_debugger: options.are_readers_debugged,
            lines: Lines::new(options.tags.any()),
            tags: options.tags.clone(),
            files: Files::default(),
            destinations: options.destinations.clone(),
            shows_filed_output: options.shows_filed_output,
            started_at: Instant::now(),
            starter: Starter::new(options, &settings)?,
            settings,
            worlds: BTreeMap::new(),
            orders: Orders::default(),
            roll_calls: Vec::new(),
            commands: BTreeSet::new(),
            console: Console::default(),
            input: Input::default(),

            phase: Phase::Running,
            deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            explain_wait_at: None,
            status: None,
            cause: None,
            suspending: false,
        };
        head.observer.has_unheard_patron = !has_programs;
        if has_programs {
            warnings.iter().for_each(|warning| head.say(&format!("warning: {warning}")));
            head.start_first_world()?;
        }
        Ok(head)
    }

    pub fn status(&self) -> u8 {
        self.status.unwrap_or(0)
    }

    /// Writes the files of a job that has ended, and gives the warnings about them.
    pub fn write_files(&mut self) -> Result<Vec<String>> {
        self.observer.write_files()
    }

    fn say(&mut self, message: &str) {
        let message = self.observer.expand(message);
        self.lines.interject(&format!("mpiexec: {}\n", message.trim_end()), &mut self.console);
    }

    fn carry_out_actions(&mut self) {
        while let Some(action) = self.observer.next_action() {
            match action {
                Action::Say(text) => self.say(&text),
                Action::Ask { number, survey } => {
                    self.orders.all(Order::Question { number, survey });
                    self.services.patron.iter_mut().for_each(|patron| patron.ask(number));
                }
                Action::Fail { status, message, .. } => self.fail(status, &message),
                Action::Interrupt(_) if self.cause.is_some() => {}
                Action::Interrupt(it) => self.interrupt(it.status, it.signal, &it.message),
            }
        }
    }

    /// Ends the job once the ranks have said what they are doing.
    fn end_with_table(&mut self, ending: Ending) {
        let status = ending.status;
        let at_once = match self.cause.is_some() || self.worlds.is_empty() {
            true => Some(ending),
            false => self.observer.end_with_table(ending),
        };
        match at_once {
            Some(Ending { status, signal, message }) => self.interrupt(status, signal, &message),
            None => self.status = Some(status),
        }
        self.carry_out_actions();
    }

    /// Ends the job. Only the first failure is told: the later ones follow from it.
    fn fail(&mut self, status: u8, message: &str) {
        if self.cause.is_none() {
            self.say(message);
            self.stop(Cause::Failure, status, libc::SIGTERM, FAILURE_GRACE);
        }
    }

    fn stop(&mut self, cause: Cause, status: u8, signal: i32, grace: Duration) {
        self.cause = Some(cause);
        self.observer.job_is_ending();
        self.roll_calls.clear();
        if let Some(patron) = self.services.patron.take().filter(|_| cause == Cause::Failure) {
            self.console.flush().ok();
            patron.end();
        }
        self.status = Some(status).filter(|&status| status != 0).or(self.status);
        if self.phase < Phase::Finishing {
            self.orders.all(Order::Signal(signal));
            self.enter(Phase::Ending, grace);
            self.check_for_end();
        }
    }

    fn interrupt(&mut self, status: u8, signal: i32, message: &str) {
        if self.cause.is_some() {
            self.cause = Some(Cause::Interrupt);
            return self.finish();
        }
        self.say(message);
        self.stop(Cause::Interrupt, status, signal, self.settings.get(&launch::GRACE));
    }

    fn finish(&mut self) {
        if self.phase < Phase::Finishing {
            if self.status.is_none() && self.cause.is_none() {
                self.orders.all(Order::Release);
            }
            if self.observer.conclude_findings() {
                self.status.get_or_insert(1);
            }
            self.orders.all(Order::Finish);
            self.enter(Phase::Finishing, LAST_WAIT);
        }
    }

    fn enter(&mut self, phase: Phase, longest: Duration) {
        self.phase = phase;
        self.observer.job_is_ending();
        self.deadline = Instant::now().checked_add(longest);
    }

    /// Moves on if no rank is left.
    fn check_for_end(&mut self) {
        let over = self.worlds.extract_if(.., |_, world| world.is_over());
        over.for_each(|(number, _)| self.observer.forget_world(number));
        if self.services.patron.is_some() {
            return;
        }
        if self.worlds.is_empty() {
            self.finish();
        } else if self.phase == Phase::Running
            && self.worlds.values().all(|world| world.running == 0)
        {
            // After a success, the children that hold a rank's output may take their time.
            match self.status {
                Some(_) => self.enter(Phase::Ending, OUTPUT_GRACE),
                None => {
                    let patience = self.settings.get(&diagnosis::PATIENCE);
                    self.explain_wait_at = Instant::now().checked_add(patience);
                }
            }
        }
    }

    fn deadline_passed(&mut self) {
        match self.phase {
            Phase::Running => {
                let limit = self.settings.get(&launch::TIMEOUT).as_secs_f64();
                self.deadline = None;
                self.end_with_table(Ending {
                    status: STATUS_TIMEOUT,
                    signal: libc::SIGTERM,
                    message: format!("the job reached its timeout of {limit} s"),
                });
            }
            Phase::Ending => self.finish(),
            Phase::Finishing | Phase::Overdue => {
                (self.phase, self.deadline) = (Phase::Overdue, None)
            }
        }
    }

    fn write_output(&mut self) {
        match self.console.flush() {
            Ok(()) => {}
            // As for any program in a pipeline, a reader that has had enough needs no comment.
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => {
                if self.cause.is_none() {
                    self.stop(
                        Cause::Failure,
                        Exit::Signal(libc::SIGPIPE).status(),
                        libc::SIGTERM,
                        FAILURE_GRACE,
                    );
                }
            }
            Err(error) => self.fail(1, &format!("cannot write the job's output: {error}")),
        }
    }
}

impl Superior for Head {
    fn next_order(&mut self) -> Option<Addressed> {
        self.carry_out_actions();
        self.write_output();
        self.orders.0.pop_front_if(|_| self.roll_calls.is_empty())
    }

    fn report(&mut self, report: Report) {
        match report {
            Report::Shape { host, shape } => self.surveyed(host, shape),
            Report::Started { world, failure } => self.started(world, failure),
            Report::Asked { who, service } => self.provide(Some(who), service),
            Report::Joined { world, round } => self.joined(world, round),
            Report::Members(members) => self.add_members(members),
            Report::Cards { world, cards } => self.reached_fence(world, cards),
            Report::Output { from, stream, bytes } => {
                self.pass_output(from, stream, &bytes);
                if bytes.is_empty() {
                    self.stream_closed(from);
                }
            }
            Report::InputTaken { pieces } => self.input.want_more_than(pieces),
            Report::Ended { who, exit, rounds } => self.ended(who, exit, rounds),
            Report::RankFailed { who, .. } if !self.worlds.contains_key(&who.world) => {}
            Report::RankFailed { who, status, what } => {
                self.fail(status, &format!("{}{what}", self.observer.name_of(who)))
            }
            Report::RankDied { who, status, what, is_insured } => {
                self.died(who, status, &what, is_insured)
            }
            Report::Parted(who) => self.parted(who),
            Report::Accused { by, name, why } => self.accused(by, name, &why),
            Report::HostsLost { hosts, status, message } => {
                self.hosts_lost(&hosts, status, &message)
            }
            Report::HostFailed { status, message } => self.fail(status, &message),
            Report::Observed { who, process, observation } => {
                self.observer.observe(who, process, observation)
            }
            Report::Sighted(sightings) => self.observer.sighted(sightings),
            Report::Warning(text) => self.observer.warn(&text),
            Report::Note(text) => self.say(&text),
        }
        self.carry_out_actions();
    }

    fn signal(&mut self, signal: i32) {
        match signal {
            libc::SIGUSR1 | libc::SIGUSR2 | libc::SIGALRM | libc::SIGCONT => {
                self.orders.all(Order::Signal(signal))
            }
            libc::SIGINT if self.has_debugger && self.cause.is_none() => {
                self.say("Ctrl-C goes to gdb; Ctrl-\\ ends the job");
                self.orders.all(Order::Break);
            }
            libc::SIGTSTP => {
                self.orders.all(Order::Signal(libc::SIGSTOP));
                self.suspending = true;
            }
            _ => {
                let status = Exit::Signal(signal).status();
                let message = format!("ending the job on {}", describe(signal));
                match signal {
                    libc::SIGQUIT => self.end_with_table(Ending { status, signal, message }),
                    _ => self.interrupt(status, signal, &message),
                }
            }
        }
    }

    fn child_exited(&mut self, process: Pid, exit: Exit) {
        self.command_exited(process, exit);
    }

    fn is_congested(&self) -> bool {
        self.console.is_congested()
    }

    fn watch(&mut self, poll: &mut Poll) {
        if std::mem::take(&mut self.suspending) {
            let _ = kill_process(getpid(), Signal::STOP);
        }
        self.input.watch(poll);
        self.roll_calls.iter().for_each(|call| call.watch(poll));
        if let Some(patron) = &self.services.patron {
            patron.watch(poll);
        }
        self.console.watch(poll);
        poll.until(self.lines.deadline());
        poll.until(self.deadline);
        poll.until(self.explain_wait_at);
        self.observer.watch(poll);
    }

    fn serve(&mut self, poll: &Poll) {
        if let Some(bytes) = self.input.serve(poll) {
            self.orders.0.push_back(Addressed { to: self.input.host, order: Order::Input(bytes) });
        }
        self.serve_roll_calls(poll);
        self.serve_patron();
        self.observer.serve(poll);
        self.lines.serve(&mut self.console);
        if self.explain_wait_at.take_if(|at| is_due(Some(*at))).is_some()
            && self.phase == Phase::Running
        {
            self.observer.warn(
                "all ranks have ended, but processes that they started still hold their output; \
                waiting for those",
            );
        }
        if is_due(self.deadline) {
            self.deadline_passed();
        }
        self.carry_out_actions();
    }

    fn may_exit(&mut self, idle: bool) -> bool {
        let gives_up = self.phase == Phase::Overdue && self.cause.is_some();
        if !(gives_up || (idle && self.commands.is_empty())) {
            return false;
        }
        self.close_output();
        self.write_output();
        self.console.is_empty() || (gives_up && self.cause == Some(Cause::Interrupt))
    }
}
