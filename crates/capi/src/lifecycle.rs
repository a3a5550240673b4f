//! The one engine of this process, and who is using it: `MPI_Init`, sessions, or nobody.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, AtomicPtr, Ordering};
use std::{env, ptr};

use ferry_engine::{Process, ThreadLevel, device};
use ferry_params::{Settings, launch};
use parking_lot::Mutex;

use crate::chapters::extensions::takes_cuda_memory;
use crate::chapters::tools::events::are_messages_heard;
use crate::objects::{errhandlers, files, infos};
use crate::prelude::*;
use crate::{rivals, watch};

/// The hint that names the kinds of memory that buffers may lie in.
pub(crate) const MEMORY_KINDS: &str = "mpi_memory_alloc_kinds";

/// Set for good by the first user.
static STARTED: OnceLock<Started> = OnceLock::new();
/// The process while it has users, and otherwise null.
static RUNNING: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());
/// The same, but null also while calls are checked, profiled or heard by a tool.
static UNWATCHED: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());
/// How many users there are. Held while the engine starts or stops.
static USERS: Mutex<usize> = Mutex::new(0);
static WORLD: Mutex<World> =
    Mutex::new(World { stage: Stage::NotInitialized, level: MPI_THREAD_SINGLE, main_thread: None });

/// The parameters, if a tool has looked at them before the engine started.
static EARLY_SETTINGS: Mutex<Option<Settings>> = Mutex::new(None);
/// The highest thread level that a tool was promised.
static TOOL_LEVEL: AtomicI32 = AtomicI32::new(MPI_THREAD_SINGLE);

struct Started {
    process: &'static Process,
    rank: u32,
    size: u32,
    is_watched: bool,
}

/// What `MPI_Init` set up.
#[derive(Clone, Copy)]
pub(crate) struct World {
    pub stage: Stage,
    pub level: i32,
    pub main_thread: Option<libc::pthread_t>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    NotInitialized,
    Initialized,
    Finalized,
}

#[inline(always)]
pub(crate) fn process() -> Result<&'static Process> {
    running().ok_or_else(not_running)
}

#[inline(always)]
pub(crate) fn running() -> Option<&'static Process> {
    // SAFETY: the pointer is null or leads to a process, which lives for ever.
    unsafe { RUNNING.load(Ordering::Acquire).as_ref() }
}

/// The running process, unless calls must go through [`watch`].
#[inline(always)]
pub(crate) fn unwatched() -> Option<&'static Process> {
    // SAFETY: as in `running`.
    unsafe { UNWATCHED.load(Ordering::Acquire).as_ref() }
}

fn set_running(started: Option<&Started>) {
    let address = |started: Option<&Started>| {
        started.map_or(ptr::null_mut(), |started| ptr::from_ref(started.process).cast_mut())
    };
    let unwatched = started.filter(|started| !started.is_watched && !are_messages_heard());
    UNWATCHED.store(address(unwatched), Ordering::Release);
    RUNNING.store(address(started), Ordering::Release);
}

/// Sends all further calls through [`watch`].
pub(crate) fn watch_all_calls() {
    let _not_starting = USERS.lock();
    UNWATCHED.store(ptr::null_mut(), Ordering::Release);
}

#[cold]
fn not_running() -> Error {
    let problem = match world().stage {
        Stage::Finalized => "MPI_Finalize has already been called",
        _ => "MPI_Init has not been called, and no session is open",
    };
    Error::new(ErrorClass::Other, problem)
}

pub(crate) fn world() -> World {
    *WORLD.lock()
}

/// Rust's own id would leave a block that Valgrind takes for a leak.
pub(crate) fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no conditions.
    unsafe { libc::pthread_self() }
}

/// This process's rank in the job, once it is known.
pub(crate) fn rank() -> Option<u32> {
    STARTED.get().map(|started| started.rank)
}

/// This process's rank and the job's size while the engine runs, read without entering it.
#[inline(always)]
pub(crate) fn place() -> Option<(u32, u32)> {
    running().and(STARTED.get()).map(|started| (started.rank, started.size))
}

/// Does the work of `MPI_Init`.
pub(crate) fn initialize(face: &Face, level: i32) -> Result<()> {
    match world().stage {
        Stage::NotInitialized => join(face, level)?,
        Stage::Initialized => return fail(ErrorClass::Other, "MPI_Init has already been called"),
        Stage::Finalized => return Err(not_running()),
    }
    *WORLD.lock() = World { stage: Stage::Initialized, level, main_thread: Some(this_thread()) };
    let initial_handler = process()?.enter().settings.get(&launch::INITIAL_ERRHANDLER);
    infos::with(infos::ENV, |info| {
        *info = environment_info();
        info.set("maxprocs", STARTED.get().map_or(1, |started| started.size).to_string());
        info.set("mpi_initial_errhandler", initial_handler);
        info.set("thread_level", family::THREAD_LEVEL.name(level).unwrap_or_default());
    })
}

/// Does the work of `MPI_Finalize`.
pub(crate) fn finalize(face: &'static Face) -> Result<()> {
    if world().stage != Stage::Initialized {
        return Err(not_running());
    }
    let is_last_user = *USERS.lock() == 1;
    let mut call = Call::enter(face)?;
    call.delete_attributes(CommId::SELF)?;
    call.delete_attributes(CommId::WORLD)?;
    let profile = watch::conclude(&mut call, is_last_user);
    call.call_name = &"MPI_Finalize";
    files::finish_transfers(&mut call);
    call.finalize();
    watch::deliver(&mut call, profile);
    // Programs built for another library may count on their own handler for a late call.
    if is_last_user && face.flavor == Flavor::Standard {
        errhandlers::set_initial(&call.settings, None);
    }
    drop(call);
    WORLD.lock().stage = Stage::Finalized;
    let mut users = USERS.lock();
    *users -= 1;
    match *users {
        0 => set_running(None),
        _ => process()?.enter().rejoin(),
    }
    Ok(())
}

/// Adds a user, starting the engine if need be.
pub(crate) fn join(face: &Face, level: i32) -> Result<()> {
    let level = match level.max(TOOL_LEVEL.load(Ordering::SeqCst)) {
        MPI_THREAD_SINGLE => ThreadLevel::Single,
        MPI_THREAD_FUNNELED => ThreadLevel::Funneled,
        MPI_THREAD_SERIALIZED => ThreadLevel::Serialized,
        _ => ThreadLevel::Multiple,
    };
    crate::failure::end_job_on_panic();
    let mut users = USERS.lock();
    if let Some(&Started { process, .. }) = STARTED.get() {
        // A level binds only its own session's threads, so two sessions may be in use at once.
        if level == ThreadLevel::Multiple || *users > 0 {
            process.allow_threads();
        }
        if *users == 0 {
            process.enter().rejoin();
        }
    } else {
        rivals::refuse_other_faces(face)?;
        let settings = EARLY_SETTINGS.lock().take();
        let process = Process::start(level, settings)?;
        let (settings, parent) = {
            let entered = process.enter();
            (entered.settings.clone(), entered.parent())
        };
        errhandlers::set_initial(&settings, parent);
        let is_watched = watch::start(&mut process.enter());
        let entered = process.enter();
        let job = entered.endpoint.job();
        STARTED.get_or_init(|| Started { process, rank: job.rank(), size: job.size(), is_watched });
    }
    *users += 1;
    set_running(STARTED.get());
    Ok(())
}

/// Removes a user that was a session. Unlike `MPI_Finalize`, this waits for no other rank.
pub(crate) fn leave() -> Result<()> {
    let mut users = USERS.lock();
    *users -= 1;
    if *users == 0 {
        let mut entered = process()?.enter();
        let profile = watch::conclude(&mut entered, true);
        files::finish_transfers(&mut entered);
        entered.leave();
        watch::deliver(&mut entered, profile);
        set_running(None);
    }
    Ok(())
}

/// The process if it has ever started, whether or not it has users now.
pub(crate) fn started() -> Option<&'static Process> {
    STARTED.get().map(|started| started.process)
}

/// Lends `action` the parameters, and tells it whether the engine has read them already.
pub(crate) fn with_settings<R>(action: impl FnOnce(&mut Settings, bool) -> R) -> R {
    let _not_starting = USERS.lock();
    match started() {
        Some(process) => action(&mut process.enter().settings, true),
        None => action(EARLY_SETTINGS.lock().get_or_insert_with(|| Settings::load().0), false),
    }
}

/// Returns the thread level that a tool gets, which also enters the engine when it reads a variable.
pub(crate) fn allow_for_tools(required: i32) -> i32 {
    let _not_starting = USERS.lock();
    TOOL_LEVEL.fetch_max(required, Ordering::SeqCst);
    if let (Some(process), MPI_THREAD_MULTIPLE) = (started(), required) {
        process.allow_threads();
    }
    required
}

pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The part of `MPI_INFO_ENV` that is the same before and after `MPI_Init`.
pub(crate) fn environment_info() -> Info {
    let mut arguments = env::args_os().map(|argument| argument.to_string_lossy().into_owned());
    let entries = [
        ("command", arguments.next()),
        ("argv", arguments.reduce(|line, argument| format!("{line} {argument}"))),
        ("host", Some(host_name())),
        ("arch", Some(env::consts::ARCH.into())),
        ("wdir", env::current_dir().ok().map(|folder| folder.to_string_lossy().into_owned())),
        (MEMORY_KINDS, Some(device::memory_kinds_if(takes_cuda_memory()).into())),
    ];
    entries.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}
