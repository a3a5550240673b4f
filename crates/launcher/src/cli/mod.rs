//! The command line, in Open MPI's and MPICH's spellings. Every option may have one dash or two.

mod idle;
mod option;

use std::collections::VecDeque;
use std::ffi::OsString;

use ferry_bootstrap::protocol::{SERVE_OPTION, VERSION};

use ferry_params::{Origin, Settings};

use crate::head::Tags;
use crate::placement::Wishes;
use crate::wire::Program;
use crate::{Result, hosts};

/// Makes the program a daemon that takes its orders from standard input.
pub const DAEMON_OPTION: &str = "--daemon";

const SUMMARY: &str = include_str!("summary.txt");
const HELP: &str = include_str!("help.txt");

pub enum Command {
    Print(String),
    Daemon,
    Run(Box<Options>),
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
    pub reader: Option<u32>,
    pub tags: Tags,
    pub output_stem: Option<OsString>,
    /// For each stream, the name of the file on this host that takes it.
    pub file_patterns: [Option<String>; 2],
    pub merge_streams: bool,
    pub warnings: Vec<String>,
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
}

pub fn parse(arguments: Vec<OsString>) -> Result<Command> {
    if arguments == [DAEMON_OPTION] {
        return Ok(Command::Daemon);
    }
    let options = Options { inherit: true, reader: Some(0), ..Options::default() };
    if arguments == [SERVE_OPTION] {
        return Ok(Command::Run(Box::new(options)));
    }
    let mut parser = Parser {
        words: arguments.into(),
        attached: None,
        options,
        section: Section::default(),
        has_read_file: false,
    };
    while let Some(word) = parser.words.pop_front() {
        match word.to_str() {
            Some("-h" | "-help" | "--help") => {
                // Open MPI takes a topic here. Whichever is named, all are shown.
                let text = if parser.words.is_empty() { SUMMARY } else { HELP };
                return Ok(Command::Print(text.into()));
            }
            Some("-V" | "-version" | "--version" | "-info" | "--info") => {
                return Ok(Command::Print(format!("mpiexec (Ferry MPI) {VERSION}\n")));
            }
            Some("--") => parser.read_program()?,
            _ if word.as_encoded_bytes().starts_with(b"-") => parser.read_option(&word)?,
            _ => {
                parser.words.push_front(word);
                parser.read_program()?;
            }
        }
    }
    parser.finish()
}

impl Parser {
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

    fn finish(mut self) -> Result<Command> {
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
        Ok(Command::Run(Box::new(self.options)))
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
