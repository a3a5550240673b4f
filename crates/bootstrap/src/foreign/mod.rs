//! Joining a job that another launcher started, through its key-value store.

mod host;
mod pmi;
mod pmix;
mod watcher;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, io, process};

use ferry_process::ClosedStreams;

use self::watcher::Meeting;
use crate::abort::{Aborter, Member};
use crate::daemon::Daemon;
use crate::error::{Error, Result};
use crate::job::Place;
use crate::protocol::Service;

/// Names the launch whose rank this process or an ancestor has taken.
const TAKEN_VARIABLE: &str = "FERRY_RANK_TAKEN";

/// Variables by which launchers tell a process how many were started.
const SIZE_VARIABLES: [&str; 6] = [
    "PMI_SIZE",
    "OMPI_COMM_WORLD_SIZE",
    "SLURM_STEP_NUM_TASKS",
    "MV2_COMM_WORLD_SIZE",
    "FLUX_JOB_SIZE",
    "PALS_LOCAL_SIZE",
];

/// What PMI and PMIx both offer.
trait Store: Send {
    fn facts(&mut self) -> Result<Facts>;
    /// The ranks on this host, if the launcher says.
    fn neighbours(&mut self, facts: &Facts) -> Option<Vec<u32>>;
    fn put(&mut self, rank: u32, key: &str, value: &[u8]) -> Result<()>;
    /// Waits for all ranks, after which their puts can be read.
    fn fence(&mut self) -> Result<()>;
    fn get(&mut self, rank: u32, key: &str) -> Result<Vec<u8>>;
    /// Prepares all that an abort will need. The connection must then stay open.
    fn aborter(&mut self) -> Result<Aborter>;
    fn finalize(&mut self);
    /// Publishes, unpublishes or looks up a name.
    fn serve(&mut self, _service: &Service) -> Result<String> {
        Err(Error::Launcher(
            "names cannot be published under this launcher; use Ferry's mpiexec".into(),
        ))
    }
}

struct Facts {
    rank: u32,
    size: u32,
    app_number: u32,
    universe_size: u32,
}

/// Neither protocol can start again once finalized, while MPI sessions can. So the launcher is
/// told only at exit, by a handler that finds the connection here.
static CONNECTION: Mutex<Option<Connection>> = Mutex::new(None);

struct Connection {
    store: Box<dyn Store>,
    process: u32,
    finalized: bool,
    /// "rank R on HOST", for a last word at exit.
    who: String,
}

/// The handle on this process's one connection to another launcher.
pub(crate) struct Foreign {
    /// Names held on this host, one for each warning that this rank printed.
    said: Vec<UnixDatagram>,
    /// Until the cards are exchanged, and only if a watcher is wanted.
    meeting: Option<Meeting>,
    pub watcher: Option<Daemon>,
}

impl Foreign {
    /// Gives `None` if no launcher offers a store, or the rank belongs to an ancestor.
    pub fn join() -> Result<Option<(Self, Place)>> {
        let taken = env::var(TAKEN_VARIABLE).ok();
        let is_free = |launch: &String| taken.as_ref() != Some(launch);
        let (launch, mut store): (_, Box<dyn Store>) =
            if let Some(launch) = pmi::offered().filter(is_free) {
                (launch, Box::new(pmi::Pmi::connect()?))
            } else if let Some(launch) = pmix::offered().filter(is_free) {
                (launch, Box::new(pmix::Pmix::connect()?))
            } else {
                return Ok(None);
            };
        // SAFETY: MPI_Init may change the environment, as it does in every MPI library.
        unsafe { env::set_var(TAKEN_VARIABLE, launch) };
        let (place, meeting) = host::settle(store.as_mut())?;
        let who = format!("rank {} on {}", place.rank, crate::layout::this_host());
        *connection() = Some(Connection { store, process: process::id(), finalized: false, who });
        Ok(Some((Self { said: Vec::new(), meeting: Some(meeting), watcher: None }, place)))
    }

    pub fn forgo_watcher(&mut self) {
        self.meeting = None;
    }

    pub fn exchange(&mut self, place: &Place, card: &[u8]) -> Result<()> {
        with_store(|store| {
            store.put(place.rank, "card", card)?;
            match self.meeting.take() {
                Some(meeting) => watcher::attend(meeting, place, store).map(|it| self.watcher = it),
                None => store.fence(),
            }
        })
    }

    pub fn card_of(&mut self, rank: u32) -> Result<Vec<u8>> {
        with_store(|store| store.get(rank, "card"))
    }

    pub fn ask(&mut self, service: &Service) -> Result<String> {
        with_store(|store| store.serve(service))
    }

    pub fn set_finalized(&mut self, finalized: bool) {
        if let Some(connection) = connection().as_mut() {
            connection.finalized = finalized;
        }
    }

    pub fn aborter(&self) -> Result<Aborter> {
        with_store(|store| store.aborter())
    }

    /// Only one process on a host can bind a name, which picks the one that prints `text`.
    pub fn is_first_to_say(&mut self, job: u64, text: &str) -> bool {
        let mut hasher = DefaultHasher::new();
        (job, text).hash(&mut hasher);
        let name = SocketAddr::from_abstract_name(format!("ferry-said-{:x}", hasher.finish()));
        let _streams = ClosedStreams::reserve();
        match name.and_then(|name| UnixDatagram::bind_addr(&name)) {
            Ok(socket) => self.said.push(socket),
            Err(error) => return error.kind() != io::ErrorKind::AddrInUse,
        }
        true
    }
}

/// Fails if this process is one of several that cannot find each other.
pub(crate) fn refuse_unknown_launcher() -> Result<()> {
    if env::var_os(TAKEN_VARIABLE).is_some() {
        return Ok(());
    }
    let several = SIZE_VARIABLES.iter().find_map(|name| {
        let size: u32 = env::var(name).ok()?.parse().ok()?;
        (size > 1).then(|| format!("{name}={size}"))
    });
    let evidence =
        several.or_else(|| env::var("PMI_PORT").ok().map(|port| format!("PMI_PORT={port}")));
    evidence.map_or(Ok(()), |evidence| Err(Error::UnknownLauncher { evidence }))
}

/// Unlike a handler from `atexit`, this runs after the program's own handlers and destructors, one
/// of which may be what calls `MPI_Finalize`.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = leave;

extern "C" fn leave() {
    let Ok(mut connection) = CONNECTION.try_lock() else { return };
    let Some(mut connection) = connection.take_if(|connection| connection.process == process::id())
    else {
        return;
    };
    if connection.finalized {
        connection.store.finalize();
    } else {
        let reason = "exited without calling MPI_Finalize";
        crate::job::print_line(&format!("Ferry MPI: {} {reason}", connection.who));
        crate::abort::flush_streams();
        if let Some(tell_launcher) = Member::of_this_process().and_then(|it| it.foreign.as_ref()) {
            tell_launcher(1);
        }
    }
}

fn with_store<T>(action: impl FnOnce(&mut dyn Store) -> Result<T>) -> Result<T> {
    match connection().as_mut().filter(|connection| connection.process == process::id()) {
        Some(connection) => action(connection.store.as_mut()),
        None => Err(Error::Launcher("this process is no longer connected to its launcher".into())),
    }
}

fn connection() -> MutexGuard<'static, Option<Connection>> {
    CONNECTION.lock().unwrap_or_else(PoisonError::into_inner)
}
