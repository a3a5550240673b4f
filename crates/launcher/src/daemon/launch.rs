//! Starts this host's ranks of a world.

use std::ffi::{CString, OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::thread;

use ferry_hardware::format_list;
use rustix::thread::CpuSet;

use super::control::LocalWorld;
use super::gpus::{Grant, Offer};
use super::rank::Rank;
use super::{Daemon, environment, redirect};
use crate::system::allow_open_files;
use crate::system::lifeline::Lifeline;
use crate::system::process::{Environment, Executable, Group, Spawn, c_text};
use crate::wire::{HostId, Program, RankId, Redirect, Report, Stream, World};
use crate::{OrSay, Result};

/// Three pipes, a connection, two lifelines and a bell.
const FILES_PER_RANK: usize = 9;
const STATUS_NOT_FOUND: u8 = 127;
/// With its input a pipe, gdb cannot ask whether to keep a breakpoint in a library that is not loaded yet.
/// The program must not read what is meant for gdb.
const GDB: [&str; 8] = [
    "gdb",
    "-q",
    "-return-child-result",
    "-ex",
    "set breakpoint pending on",
    "-ex",
    "set exec-wrapper </dev/null env",
    "--args",
];

/// A program as found on this host.
struct Prepared {
    app_number: u32,
    name: String,
    executable: Executable,
    /// gdb with the program as its argument, if some ranks run under it.
    debugger: Option<Executable>,
    environment: Environment,
    folder: Option<CString>,
    gpus: Offer,
}

/// What differs between the ranks of a program.
struct Seat<'a> {
    who: RankId,
    variables: Environment,
    gpus: Environment,
    processors: Option<&'a Vec<usize>>,
}

impl Daemon {
    /// `is_remote` says that this is not the process which the user started.
    pub fn launch(&mut self, me: HostId, is_remote: bool, world: &World) {
        let Some(host) = world.hosts.iter().position(|&host| host == me) else { return };
        let name = &world.layout.host_names[host];
        let ranks = world.layout.ranks_on(host as u32);
        let started = match prepare_all(me, is_remote, world, &ranks) {
            Ok(programs) => self
                .start_all(is_remote, world, name, &ranks, &programs)
                .map_err(|cause| (1, cause)),
            Err(cause) => Err((STATUS_NOT_FOUND, cause)),
        };
        self.reports.extend(self.input.serve());
        let failure =
            started.err().map(|(status, cause)| (status, format!("on host {name}: {cause}")));
        self.reports.push(Report::Started { world: world.number, failure });
    }

    fn start_all(
        &mut self,
        is_remote: bool,
        world: &World,
        host: &str,
        ranks: &[u32],
        programs: &[(u32, Prepared)],
    ) -> Result<()> {
        let population = self.ranks.len() + ranks.len();
        allow_open_files(FILES_PER_RANK * population);
        let topology = world.binding.topology();
        let usable =
            thread::available_parallelism().map_or(1, usize::from).min(topology.processors().len());
        let crowded = population > usable;
        let bindings = world.binding.assign(&topology, ranks, crowded)?;
        let crowded = crowded || bindings.as_deref().is_some_and(crate::placement::overload);
        self.worlds
            .insert(world.number, LocalWorld::new(world.layout.clone(), ranks.len(), crowded));

        let program_of = |rank| &programs[programs.partition_point(|&(end, _)| end <= rank)];
        let wish = |(index, &rank): (usize, &u32)| {
            let processors = bindings.as_ref().map_or(topology.processors(), |all| &all[index]);
            (&program_of(rank).1.gpus, processors)
        };
        let grants = match world.gpus_per_rank {
            Some(each) => {
                let wishes: Vec<_> = ranks.iter().enumerate().map(wish).collect();
                self.grant_gpus(&wishes, each as usize)?
            }
            None => Vec::new(),
        };

        let nothing = File::open("/dev/null").or_say("cannot open /dev/null")?;
        for (index, &rank) in ranks.iter().enumerate() {
            let who = RankId { world: world.number, rank };
            let processors = bindings.as_ref().map(|bindings| &bindings[index]);
            if world.binding.report {
                let place = processors.map_or("is not bound".into(), |set| {
                    format!("is bound to processors {}", format_list(set))
                });
                let gpus = grants.get(index).map(|it| format!(", and has GPUs {}", it.list));
                let gpus = gpus.unwrap_or_default();
                self.reports.push(Report::Note(format!("rank {rank} on {host} {place}{gpus}")));
            }
            let variables =
                environment::of_rank(self.listener.name(), world, rank, index, ranks.len());
            let gpus = Environment::new(grants.get(index).into_iter().flat_map(Grant::variables));
            let (end, program) = program_of(rank);
            let seat = Seat { who, variables, gpus, processors };
            self.start(is_remote, world, program, &seat, &nothing)?;
            let is_last_of_program = ranks.get(index + 1).is_none_or(|next| next >= end);
            if is_last_of_program && world.layout.host_of.len() > 1 {
                self.strangers.expect(who, program.executable.path(), self.ranks[&who].process);
            }
        }
        Ok(())
    }

    fn start(
        &mut self,
        is_remote: bool,
        world: &World,
        program: &Prepared,
        seat: &Seat,
        nothing: &File,
    ) -> Result<()> {
        let who = seat.who;
        let reads = world.readers.binary_search(&who.rank).is_ok();
        // A terminal can be read only from the foreground process group, so the head reads it.
        let is_relayed =
            reads && (is_remote || world.readers.len() > 1 || io::stdin().is_terminal());
        let feed =
            is_relayed.then(|| self.input.open()).transpose().or_say("cannot open a pipe")?;
        let input = feed.as_ref().map(OwnedFd::as_fd).or((!reads).then(|| nothing.as_fd()));
        let (pipes, outputs) = self.open_outputs(world, who)?;
        let mask = seat.processors.map(|processors| {
            let mut mask = CpuSet::new();
            processors.iter().for_each(|&processor| mask.set(processor));
            mask
        });
        let debugger = program.debugger.as_ref().filter(|_| reads);
        let spawn = Spawn {
            executable: debugger.unwrap_or(&program.executable),
            environment: &[&program.environment, &seat.variables, &seat.gpus],
            folder: program.folder.as_deref(),
            streams: [
                input,
                outputs.first().map(OwnedFd::as_fd),
                outputs.last().map(OwnedFd::as_fd),
            ],
            group: Group::Own,
            processors: mask.as_ref(),
        };
        let process = spawn
            .start()
            .or_say(format_args!("cannot run {} as rank {}", program.name, who.rank))?;
        let lifeline =
            Lifeline::to_group(process).or_say(format_args!("cannot watch rank {}", who.rank))?;
        self.children.insert(process.as_raw_pid(), who);
        let redirected =
            (world.redirect != Redirect::None).then(|| program.executable.path().into());
        self.ranks.insert(
            who,
            Rank {
                redirected,
                is_debugged: debugger.is_some(),
                ..Rank::new(process, program.app_number, lifeline, pipes)
            },
        );
        Ok(())
    }

    /// Gives the keys of the new pipes, and what the rank writes to: one file for both streams, or two.
    fn open_outputs(&mut self, world: &World, who: RankId) -> Result<(Vec<u64>, Vec<OwnedFd>)> {
        if let Some(stem) = &world.output_stem {
            return Ok((Vec::new(), vec![create_output_file(&world.origin, stem, who)?]));
        }
        let streams = &[Stream::Out, Stream::Error][..world.pipes_per_rank()];
        streams
            .iter()
            .map(|&stream| self.open_pipe(who, stream))
            .collect::<io::Result<_>>()
            .or_say("cannot open a pipe")
    }
}

/// The programs that have ranks here, each with the rank after its last.
fn prepare_all(
    me: HostId,
    is_remote: bool,
    world: &World,
    ranks: &[u32],
) -> Result<Vec<(u32, Prepared)>> {
    let (mut prepared, mut end) = (Vec::new(), 0);
    for (app_number, program) in (0..).zip(&world.programs) {
        let range = end..end + program.ranks;
        end = range.end;
        if ranks.iter().any(|rank| range.contains(rank)) {
            let is_debugged = world.are_readers_debugged
                && ranks
                    .iter()
                    .any(|rank| range.contains(rank) && world.readers.binary_search(rank).is_ok());
            prepared.push((end, prepare(me, is_remote, world, app_number, program, is_debugged)?));
        }
    }
    Ok(prepared)
}

fn prepare(
    me: HostId,
    is_remote: bool,
    world: &World,
    app_number: u32,
    program: &Program,
    is_debugged: bool,
) -> Result<Prepared> {
    let origin = Path::new(&world.origin);
    let folder = program.folder.as_ref().map_or(origin.into(), |folder| origin.join(folder));
    let moves = is_remote || program.folder.is_some();
    if moves {
        fs::metadata(folder.join("."))
            .or_say(format_args!("cannot work in the folder {}", folder.display()))?;
    }
    let mut variables = environment::of_program(world, program, me, is_remote);
    let gpus = world.gpus_per_rank.map(|_| Offer::take(&mut variables)).unwrap_or_default();
    if moves {
        variables.insert("PWD".into(), folder.components().collect::<PathBuf>().into());
    }
    let search: Vec<_> = program
        .search
        .iter()
        .chain(variables.get(OsStr::new("PATH")))
        .map(|path| path.as_os_str())
        .collect();
    let search = (!search.is_empty()).then(|| search.join(OsStr::new(":")));
    let executable = Executable::find(&program.words, search.as_deref(), &[&folder, origin])?;
    redirect::apply(&mut variables, executable.path(), world.redirect);
    let debugger = is_debugged.then(|| {
        let words = GDB.map(OsString::from).into_iter().chain([executable.path().into()]);
        let words: Vec<_> = words.chain(program.words[1..].iter().cloned()).collect();
        Executable::find(&words, search.as_deref(), &[])
    });
    Ok(Prepared {
        debugger: debugger.transpose()?,
        app_number,
        executable,
        name: program.words[0].display().to_string(),
        environment: Environment::new(variables),
        folder: moves.then(|| c_text(&folder)),
        gpus,
    })
}

fn create_output_file(origin: &OsStr, stem: &OsStr, who: RankId) -> Result<OwnedFd> {
    let mut name = stem.to_owned();
    name.push(format!(".{}.{}", who.world + 1, who.rank));
    let path = PathBuf::from(origin).join(name);
    let file = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(&path));
    Ok(file.or_say(format_args!("cannot create {}", path.display()))?.into())
}
