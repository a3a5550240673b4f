//! Makes of what the ranks say of themselves the reports, tables and files that the user sees.
//!
//! It starts and ends no process. Its owner, the head or a watcher, carries out its [`Action`]s.

mod alliance;
mod findings;
mod names;
mod record;
mod search;
mod top;
mod verdicts;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use ferry_bootstrap::layout::{Layout, this_host};
use ferry_bootstrap::protocol::Observation;
use ferry_params::{Settings, diagnosis};

use self::alliance::Alliance;
use self::findings::Findings;
use self::names::Names;
use self::record::Record;
use self::search::Search;
pub use self::top::Ending;
use self::top::Top;
use crate::Result;
use crate::profile::Profiles;
use crate::system::poll::Poll;
use crate::system::signals::describe;
use crate::wire::{RankId, Survey};

pub struct Observer {
    settings: Settings,
    worlds: BTreeMap<u32, Rc<Roster>>,
    processes: BTreeMap<RankId, u32>,
    /// The host at which the user sits, if that is known.
    home: Option<String>,
    names: Names,
    search: Search,
    alliance: Alliance,
    top: Top,
    findings: Findings,
    profiles: Profiles,
    record: Option<Record>,
    warned: BTreeSet<String>,
    has_shown_crash: bool,
    /// The program that has hired this `mpiexec` runs, and is none of the worlds.
    pub has_unheard_patron: bool,
    /// The number of the last question, for the search or for a table.
    question: u64,
    /// The job is being ended, so what the ranks do now follows from that.
    is_ending: bool,
    actions: VecDeque<Action>,
}

pub enum Action {
    Say(String),
    /// Put a question to all ranks.
    Ask {
        number: u64,
        survey: Survey,
    },
    /// End the job. `witness` is a rank that is in MPI.
    Fail {
        status: u8,
        message: String,
        witness: RankId,
    },
    Interrupt(Ending),
}

/// The host of each rank of a world.
pub struct Roster {
    pub host_of: Vec<u32>,
    pub host_names: Vec<String>,
}

impl Roster {
    pub fn of(layout: &Layout) -> Rc<Self> {
        Rc::new(Self { host_of: layout.host_of.clone(), host_names: layout.host_names.clone() })
    }

    pub fn size(&self) -> u32 {
        self.host_of.len() as u32
    }

    pub fn host_name(&self, rank: u32) -> Option<&str> {
        Some(&self.host_names[*self.host_of.get(rank as usize)? as usize])
    }
}

impl Observer {
    /// Fails now, rather than after the job, if a file cannot be written. There are no files without the job's `command`.
    pub fn new(settings: &Settings, command: Option<String>, is_at_home: bool) -> Result<Self> {
        let record = command.as_ref().map(|_| Record::create(settings)).transpose()?.flatten();
        Ok(Self {
            settings: settings.clone(),
            worlds: BTreeMap::new(),
            processes: BTreeMap::new(),
            home: is_at_home.then(this_host),
            names: Names::default(),
            search: Search::default(),
            alliance: Alliance::default(),
            top: Top::new(),
            findings: Findings::default(),
            profiles: command
                .map(|it| Profiles::new(it, settings))
                .transpose()?
                .unwrap_or_default(),
            record,
            warned: BTreeSet::new(),
            has_shown_crash: false,
            has_unheard_patron: false,
            question: 0,
            is_ending: false,
            actions: VecDeque::new(),
        })
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub fn add_world(&mut self, number: u32, roster: Rc<Roster>) {
        self.worlds.insert(number, roster);
    }

    pub fn forget_world(&mut self, number: u32) {
        self.worlds.remove(&number);
        self.processes.retain(|who, _| who.world != number);
        self.search.forget_world(number);
    }

    /// `has_finalized` is false if it may have left the others waiting for something that it began.
    pub fn rank_ended(&mut self, who: RankId, has_finalized: bool) {
        self.search.rank_ended(who, has_finalized);
        self.top.rank_ended(who);
        self.end_survey_if_complete();
    }

    pub fn job_is_ending(&mut self) {
        self.is_ending = true;
    }

    pub fn observe(&mut self, who: RankId, process: u32, observation: Observation) {
        self.processes.insert(who, process);
        match observation {
            Observation::Warning(text) => self.warn(&text),
            Observation::Status { question, snapshot } => {
                let snapshot = Arc::from(snapshot);
                self.note_status(who, question, &snapshot);
                self.top.record(who, question, snapshot);
                self.end_survey_if_complete();
            }
            Observation::Crashed { signal, stack } => self.crashed(who, signal, &stack),
            Observation::Finding(finding) => self.found(who, finding),
            Observation::Profile(piece) => self.profiles.add(who, &piece),
            Observation::Choices(lines) => self.record.iter_mut().for_each(|it| it.add(&lines)),
        }
    }

    /// Says each warning once, however many ranks give it.
    pub fn warn(&mut self, text: &str) {
        let text = self.expand(text);
        if self.warned.insert(text.clone()) {
            self.say(&format!("warning: {text}"));
        }
    }

    /// `text` with a place in the program for each of its marks.
    pub fn expand(&mut self, text: &str) -> String {
        self.names.expand(text)
    }

    /// Such as "rank 3 on node7".
    pub fn name_of(&self, who: RankId) -> String {
        let RankId { world, rank } = who;
        let spawned = if world == 0 { String::new() } else { format!(" of spawned job {world}") };
        let host = self.host_of(who).map(|host| format!(" on {host}")).unwrap_or_default();
        format!("rank {rank}{spawned}{host}")
    }

    /// Writes out the choices that have been recorded so far.
    pub fn flush(&mut self) {
        self.record.iter_mut().for_each(Record::flush);
    }

    pub fn watch(&mut self, poll: &mut Poll) {
        self.flush();
        poll.until(self.search.deadline());
        self.alliance.watch(poll);
        self.top.watch(poll);
    }

    pub fn serve(&mut self, poll: &Poll) {
        self.serve_allies(poll);
        self.serve_search();
        self.serve_top(poll);
    }

    /// Writes the files of a job that has ended, and gives the warnings about them.
    pub fn write_files(&mut self) -> Result<Vec<String>> {
        let recorded = self.record.as_mut().map_or(Ok(()), Record::finish);
        let warnings = self.profiles.write(&self.settings, &mut |stack| self.names.caller(stack));
        recorded.and(warnings)
    }

    fn crashed(&mut self, who: RankId, signal: i32, stack: &str) {
        let is_first = !self.is_ending && !std::mem::replace(&mut self.has_shown_crash, true);
        if is_first {
            let (name, calls) = (self.name_of(who), self.names.backtrace(stack));
            let hold = if self.holds() { self.describe_hold(&[who]) } else { String::new() };
            self.say(&format!("{name} got {} in:{calls}{hold}", describe(signal)));
        }
    }

    fn holds(&self) -> bool {
        self.settings.get(&diagnosis::HOLD)
    }

    /// The lines that end a report when the job is held.
    fn describe_hold(&self, ranks: &[RankId]) -> String {
        let command = |&who: &RankId| {
            let (host, process) = (self.host_of(who)?, self.processes.get(&who)?);
            let login = match Some(host) == self.home.as_deref() {
                true => String::new(),
                false => format!("ssh -t {} ", shlex::try_quote(host).ok()?),
            };
            Some(format!("\n  to attach to {}: {login}gdb -p {process}", self.name_of(who)))
        };
        let commands: String = ranks.iter().filter_map(command).collect();
        format!("\n  The job is held until you end it.{commands}")
    }

    fn host_of(&self, who: RankId) -> Option<&str> {
        self.worlds.get(&who.world)?.host_name(who.rank)
    }

    fn ask_ranks(&mut self, survey: Survey) -> u64 {
        self.question += 1;
        self.actions.push_back(Action::Ask { number: self.question, survey });
        self.question
    }

    fn say(&mut self, message: &str) {
        self.actions.push_back(Action::Say(message.into()));
    }
}
