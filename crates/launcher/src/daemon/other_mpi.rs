//! Notices ranks that run on another MPI, as a statically linked program's do. Each of them takes
//! itself for a whole job, and nothing else would say so.
//!
//! One rank of each program is looked at until it joins the job: the file that was started, and
//! now and then the processes of its group, since that file may be a script.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ferry_bootstrap::protocol::CONTACT_VARIABLE;
use memchr::memmem;
use object::read::elf::ElfFile64;
use object::{NativeEndian, Object, ObjectSection, ObjectSymbol, ReadCache};
use rustix::process::Pid;

use super::Daemon;
use crate::system::process::members_of;
use crate::wire::{RankId, Report};

/// Between these, the pause from one look to the next is a quarter of the rank's age.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long a suspect rank has to join after all, since its `MPI_Init` may only pass the call on.
const PATIENCE: Duration = Duration::from_secs(2);
/// What MPICH's and Open MPI's families keep in their messages, even when stripped.
const SIGNATURES: [&str; 3] = ["MPII_Init_thread", "MPIR_Init_thread", "ompi_mpi_init"];

#[derive(Default)]
pub struct Strangers {
    unjoined: BTreeMap<RankId, Unjoined>,
    known: BTreeMap<PathBuf, Option<Mpi>>,
}

struct Unjoined {
    program: PathBuf,
    group: Pid,
    started: Instant,
    next_look: Instant,
    /// The file that holds the other MPI.
    evidence: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mpi {
    Ferry,
    Other,
}

impl Strangers {
    pub fn expect(&mut self, who: RankId, program: &Path, group: Pid) {
        let (program, started) = (program.into(), Instant::now());
        let next_look = started + SHORTEST_PAUSE;
        self.unjoined.insert(who, Unjoined { program, group, started, next_look, evidence: None });
    }

    pub fn forget(&mut self, who: RankId) {
        self.unjoined.remove(&who);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.unjoined.values().map(|rank| rank.next_look).min()
    }
}

impl Daemon {
    pub(super) fn look_for_other_mpi(&mut self) {
        let (now, Strangers { unjoined, known }) = (Instant::now(), &mut self.strangers);
        unjoined.retain(|_, rank| {
            if rank.next_look > now {
                return true;
            }
            if let Some(file) = &rank.evidence {
                self.reports.push(warning(file));
                return false;
            }
            rank.evidence = members_of(rank.group).find_map(|it| other_mpi_in(files_of(it), known));
            let pause = ((now - rank.started) / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            rank.next_look = now + if rank.evidence.is_some() { PATIENCE } else { pause };
            true
        });
    }

    /// Called when a rank ends, or is about to be killed.
    pub(super) fn warn_of_other_mpi(&mut self, who: RankId) {
        let Strangers { unjoined, known } = &mut self.strangers;
        let evidence = unjoined
            .remove(&who)
            .and_then(|rank| rank.evidence.or_else(|| other_mpi_in(vec![rank.program], known)));
        self.reports.extend(evidence.as_deref().map(warning));
    }
}

fn warning(file: &Path) -> Report {
    Report::Warning(format!(
        "the ranks use another MPI, which is in {}, so each is a separate job of one rank; \
         link the program with a shared MPI library, as Ferry's mpicc does, or use that MPI's own mpiexec",
        file.display()
    ))
}

/// A process's program, and those of its libraries whose names suggest MPI.
fn files_of(process: Pid) -> Vec<PathBuf> {
    let folder = PathBuf::from(format!("/proc/{}", process.as_raw_pid()));
    let maps = fs::read(folder.join("maps")).unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let mapped = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    let libraries =
        mapped.filter(|path| path.rsplit('/').next().is_some_and(|it| it.starts_with("libmpi")));
    fs::read_link(folder.join("exe")).into_iter().chain(libraries.map(PathBuf::from)).collect()
}

/// The one of a process's `files` that holds another MPI, unless Ferry is there too.
fn other_mpi_in(
    files: Vec<PathBuf>,
    known: &mut BTreeMap<PathBuf, Option<Mpi>>,
) -> Option<PathBuf> {
    let mut other = None;
    for file in files {
        match *known.entry(file.clone()).or_insert_with_key(|file| mpi_in(file)) {
            Some(Mpi::Ferry) => return None,
            Some(Mpi::Other) => other = other.or(Some(file)),
            None => {}
        }
    }
    other
}

fn mpi_in(path: &Path) -> Option<Mpi> {
    let file = ReadCache::new(File::open(path).ok()?);
    let elf = ElfFile64::<NativeEndian, _>::parse(&file).ok()?;
    let calls_mpi = |name: &[u8]| name.starts_with(b"MPI_") || name.starts_with(b"PMPI_");
    // Such a file is a program or a profiling tool, and its MPI is in another.
    if elf.dynamic_symbols().any(|it| it.is_undefined() && it.name_bytes().is_ok_and(calls_mpi)) {
        return None;
    }
    let section =
        |name| elf.section_by_name(name).and_then(|it| it.data().ok()).unwrap_or_default();
    let says = |text: &str| memmem::find(section(".rodata"), text.as_bytes()).is_some();
    if says(CONTACT_VARIABLE) {
        return Some(Mpi::Ferry);
    }
    let names_init = |table| memmem::find(section(table), b"MPI_Init\0").is_some();
    let defines_init = [".dynstr", ".strtab"].into_iter().any(names_init)
        && (elf.dynamic_symbols().chain(elf.symbols()))
            .any(|it| it.is_definition() && it.name() == Ok("MPI_Init"));
    (defines_init || SIGNATURES.into_iter().any(says)).then_some(Mpi::Other)
}
