//! The command line, in Open MPI's and MPICH's spellings. Every option may have one dash or two.

mod foreign;
mod mpirun_rsh;
mod option;
mod programs_file;
mod reference;
mod table;

use std::collections::VecDeque;
use std::ffi::OsString;
use std::ops::RangeInclusive;

use ferry_bootstrap::protocol::{SERVE_OPTION, VERSION, WATCH_OPTION};

use ferry_params::{Origin, Settings};

pub use self::reference::reference;
use crate::call::CALL_OPTION;
use crate::head::{Destination, Tags};
use crate::placement::Wishes;
use crate::wire::Program;
use crate::{Result, hosts};

/// Makes the program a daemon that takes its orders from standard input.
pub const DAEMON_OPTION: &str = "--daemon";

const SUMMARY: &str = include_str!("summary.txt");
const HELP: &str = include_str!("help.txt");
/// Front ends such as Horovod look for these names, to learn how to spell their options.
const FAMILIES: &str =
    "It takes the options of Open MPI's mpirun, and of HYDRA in MPICH and Intel MPI.";

pub enum Command {
    Print(String),
    Daemon,
    CallingDaemon(Vec<OsString>),
    /// With the words of the program that it watches.
    Watcher(Vec<OsString>),
    Run(Box<Options>, Settings),
}

#[derive(Default)]
pub struct Options {
    /// Empty if `mpiexec` only serves a program that spawns.
    pub sections: Vec<Section>,
    pub parameters: Vec<(String, String)>,
    /// For all programs.
    pub variables: Vec<(OsString, OsString)>,
    pub folder: Option<OsString>,
    pub hosts: hosts::Choice,
    /// Whether other hosts get this environment.
    pub inherit: bool,
    pub prefix: Option<OsString>,
    pub placement: Wishes,
    pub gpus_per_rank: Option<u32>,
    pub readers: Readers,
    /// Whether those run under gdb, which takes its commands from there.
    pub are_readers_debugged: bool,
    pub tags: Tags,
    pub output_stem: Option<OsString>,
    /// For each stream, the files on this host that take it.
    pub destinations: [Option<Destination>; 2],
    /// Whether what goes to those files is shown as well.
    pub shows_filed_output: bool,
    pub merge_streams: bool,
    pub warnings: Vec<String>,
}

impl Options {
    /// The variables that the command line gives to every rank.
    fn common_variables(&self) -> impl Iterator<Item = &(OsString, OsString)> {
        let only = self.sections.first().filter(|_| self.sections.len() == 1);
        self.variables.iter().chain(only.into_iter().flat_map(|it| &it.program.variables))
    }
}

/// The parameter of the launcher's own that a variable for the ranks stands for, as in `-genv I_MPI_JOB_TIMEOUT 60`.
fn launch_parameter((name, value): &(OsString, OsString)) -> Option<(String, String)> {
    let spec = ferry_params::all().find(|spec| spec.variables.iter().any(|it| name == it))?;
    spec.name.starts_with("launch_").then(|| (spec.name.into(), value.display().to_string()))
}

/// The ranks that read standard input.
pub enum Readers {
    All,
    Listed(Vec<RangeInclusive<u32>>),
}

impl Default for Readers {
    fn default() -> Self {
        Self::Listed(vec![0..=0])
    }
}

impl Readers {
    /// Their numbers, ascending.
    pub fn among(&self, ranks: u32) -> Result<Vec<u32>> {
        let Self::Listed(ranges) = self else { return Ok((0..ranks).collect()) };
        let Some(last) = ranges.iter().map(|range| *range.end()).max() else {
            return Ok(Vec::new());
        };
        if last >= ranks {
            return Err(format!("--stdin or --gdb {last}: the job has {ranks} ranks"));
        }
        Ok((0..=last).filter(|rank| ranges.iter().any(|range| range.contains(rank))).collect())
    }
}

/// What stands between two colons.
#[derive(Default)]
pub struct Section {
    pub ranks: Option<u32>,
    pub program: Program,
    pub hosts: hosts::Choice,
    /// The `--mca` options written here. They are in [`Options::parameters`] too.
    parameters: Vec<(String, String)>,
}

struct Parser {
    words: VecDeque<OsString>,
    /// The value of an option written as `--name=value`.
    attached: Option<OsString>,
    options: Options,
    section: Section,
    has_read_file: bool,
    /// What the file of programs holds.
    file_words: Option<Vec<OsString>>,
}

/// Reads the arguments of the program called `name`, and the settings.
pub fn parse(name: &str, mut arguments: Vec<OsString>) -> Result<Command> {
    if arguments == [DAEMON_OPTION] {
        return Ok(Command::Daemon);
    }
    if arguments.first().is_some_and(|first| first == CALL_OPTION) {
        return Ok(Command::CallingDaemon(arguments.split_off(1)));
    }
    if arguments.first().is_some_and(|first| first == WATCH_OPTION) {
        return Ok(Command::Watcher(arguments.split_off(1)));
    }
    let load = |options: &Options| {
        Settings::load_with(&options.parameters).map_err(|problem| problem.to_string())
    };
    let mut first = Parser::new(None);
    if arguments == [SERVE_OPTION] {
        let (settings, _) = load(&first.options)?;
        return Ok(Command::Run(Box::new(first.options), settings));
    }
    if name.starts_with("mpirun_rsh") {
        arguments = mpirun_rsh::translate(arguments)?;
    }
    if let Some(text) = first.read(arguments.iter().cloned())? {
        return Ok(Command::Print(text));
    }
    let file_words = first.file_words.take();
    let mut options = first.finish()?;
    let (mut settings, mut problems) = load(&options)?;
    let (mut implied, mut warnings) =
        foreign::Given::gather(&options, &settings).translate(&options);
    implied.retain(|implied| !implied.is_overruled(&options, &settings));

    // The command line may name the settings that imply options, and yet must override those.
    if implied.iter().any(|implied| !implied.words.is_empty()) {
        let mut second = Parser::new(file_words);
        for foreign::Implied { source, words } in implied {
            if let Err(problem) = second.read(words.into_iter().map(Into::into)) {
                warnings.push(format!("{source}: {problem} (ignored)"));
            }
        }
        second.read(arguments)?;
        options = second.finish()?;
        (settings, problems) = load(&options)?;
    }
    options.warnings.splice(..0, problems.iter().map(ToString::to_string).chain(warnings));
    Ok(Command::Run(Box::new(options), settings))
}

impl Parser {
    fn new(file_words: Option<Vec<OsString>>) -> Self {
        Self {
            words: VecDeque::new(),
            attached: None,
            options: Options { inherit: true, ..Options::default() },
            section: Section::default(),
            has_read_file: false,
            file_words,
        }
    }

    /// Gives the text to print, if the words ask for that.
    fn read(&mut self, words: impl IntoIterator<Item = OsString>) -> Result<Option<String>> {
        self.words = words.into_iter().collect();
        while let Some(word) = self.words.pop_front() {
            match word.to_str() {
                // Open MPI takes a topic here. Whichever is named, all are shown.
                Some("-h" | "-help" | "--help") => {
                    return Ok(Some(if self.words.is_empty() { SUMMARY } else { HELP }.into()));
                }
                Some("-V" | "-version" | "--version" | "-info" | "--info") => {
                    return Ok(Some(format!("mpiexec (Ferry MPI) {VERSION}\n{FAMILIES}\n")));
                }
                Some("--") => self.read_program()?,
                // In Intel MPI's files a line may hold only options, and in MVAPICH's a colon follows them.
                Some(":") if self.has_read_file => {}
                _ if word.as_encoded_bytes().starts_with(b"-") => self.read_option(&word)?,
                _ => {
                    self.words.push_front(word);
                    self.read_program()?;
                }
            }
        }
        Ok(None)
    }

    /// Options end at the program's name: up to the next colon, all is the program's.
    fn read_program(&mut self) -> Result<()> {
        let mut section = std::mem::take(&mut self.section);
        section
            .program
            .words
            .extend(std::iter::from_fn(|| self.words.pop_front()).take_while(|word| word != ":"));
        if section.program.words.is_empty() {
            return Err("a program must come before each `:`".into());
        }
        self.options.sections.push(section);
        Ok(())
    }

    fn finish(mut self) -> Result<Options> {
        if self.options.sections.is_empty() || self.section.ranks.is_some() {
            return Err("no program was named; the usage is `mpiexec -n RANKS PROGRAM`, and --help lists the options".into());
        }
        // The first host file serves all programs that have none of their own.
        self.options.hosts.file =
            self.options.sections.iter_mut().find_map(|section| section.hosts.file.take());
        if let [only] = &mut self.options.sections[..] {
            self.options.hosts.listed.append(&mut only.hosts.listed);
        } else if self.options.hosts.file.is_none()
            && self.options.sections[1..].iter().all(|section| section.hosts.listed.is_empty())
        {
            self.options.hosts.listed.append(&mut self.options.sections[0].hosts.listed);
        }
        self.separate_parameters();
        let for_launch: Vec<_> =
            self.options.common_variables().filter_map(launch_parameter).collect();
        self.options.parameters.splice(..0, for_launch);
        Ok(self.options)
    }

    /// A parameter is the whole job's, unless several programs set it: then each keeps its own value.
    fn separate_parameters(&mut self) {
        let sections = &mut self.options.sections;
        let all: Vec<_> = sections.iter().map(|section| section.parameters.clone()).collect();
        let sets = |own: &[(String, String)], name: &str| own.iter().any(|(own, _)| own == name);
        for (section, own) in sections.iter_mut().zip(&all) {
            let shared = own
                .iter()
                .filter(|(name, _)| all.iter().filter(|other| sets(other, name)).count() > 1);
            section.program.variables.extend(
                shared.map(|(name, value)| (format!("FERRY_MCA_{name}").into(), value.into())),
            );
        }
    }
}

/// The variable that gives one program, and not the whole job, its first error handler.
pub fn initial_errhandler(name: &str) -> Result<(OsString, OsString)> {
    let checked = Settings::defaults().set("mpi_initial_errhandler", name, Origin::Program);
    checked.map_err(|problem| problem.message)?;
    Ok(("FERRY_MCA_mpi_initial_errhandler".into(), name.into()))
}
