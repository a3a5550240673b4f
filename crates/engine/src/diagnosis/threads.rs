//! What the system says of this process's other threads, and of a debugger.

use ferry_process::ClosedStreams;
use std::fs;

/// The threads that only serve the program's, and so can never end a wait by calling MPI.
const OWN_THREADS: [&str; 6] = [
    "ferry-pmix",
    "ferry-progress",
    "ferry-files",
    "ferry-unmapping",
    "ferry-doorman",
    "ferry-abort",
];

/// The threads that are not blocked in MPI.
pub(super) struct Others {
    /// Whether the program has more than one thread, blocked or not.
    pub exist: bool,
    /// Whether one of them may yet run with no help from another.
    pub may_wake: bool,
    /// Their processor time in clock ticks, or `None` if one is running or nothing is known.
    pub time: Option<u64>,
}

/// Looks at all threads but Ferry's own and those that `is_blocked`.
pub(super) fn others(is_blocked: impl Fn(i32) -> bool) -> Others {
    let _streams = ClosedStreams::reserve();
    let Ok(tasks) = fs::read_dir("/proc/self/task") else {
        return Others { exist: true, may_wake: true, time: None };
    };
    let (mut count, mut may_wake, mut time) = (0, false, Some(0));
    for task in tasks {
        let status = task.and_then(|task| fs::read(task.path().join("stat"))).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let (head, fields) = status.rsplit_once(") ").unwrap_or_default();
        let (id, name) = head.split_once(" (").unwrap_or_default();
        if OWN_THREADS.contains(&name) {
            continue;
        }
        count += 1;
        if !id.parse().is_ok_and(&is_blocked) {
            may_wake |= !is_parked(id);
            time = time.zip(idle_time(fields)).map(|(sum, own)| sum + own);
        }
    }
    Others { exist: count != 1, may_wake, time }
}

/// Whether a thread waits with no time limit for another of this process, as idle OpenMP threads do.
fn is_parked(thread: &str) -> bool {
    let call = fs::read_to_string(format!("/proc/self/task/{thread}/syscall")).unwrap_or_default();
    let [number, _, operation, _, timeout, ..] = call.split(' ').collect::<Vec<_>>()[..] else {
        return false;
    };
    let operation = i64::from_str_radix(operation.trim_start_matches("0x"), 16).unwrap_or(0);
    number.parse() == Ok(libc::SYS_futex)
        && operation & i64::from(libc::FUTEX_PRIVATE_FLAG) != 0
        && timeout == "0x0"
}

/// Whether the program can start a session, which any thread may at any thread level.
pub(super) fn knows_sessions() -> bool {
    const NAME: &[u8] = b"mpi_session_init";
    let imports = |file: &ferry_process::LoadedFile| {
        let is_name =
            |name: &[u8]| name.windows(NAME.len()).any(|it| it.eq_ignore_ascii_case(NAME));
        let is_ours =
            file.name.to_string_lossy().rsplit('/').take(1).any(|it| it.starts_with("libmpi"));
        (!is_ours && file.dynamic_names().any(is_name)).then_some(())
    };
    static KNOWS: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    *KNOWS.get_or_init(|| ferry_process::find_in_loaded_files(imports).is_some())
}

/// The processor time of a sleeping thread, from the fields of `stat` that follow its name.
fn idle_time(fields: &str) -> Option<u64> {
    const USER_TIME: usize = 11;
    let times = fields.starts_with('S').then(|| fields.split(' ').skip(USER_TIME).take(2))?;
    times.map(|ticks| ticks.parse::<u64>().ok()).sum()
}

pub(super) fn is_debugged() -> bool {
    let _streams = ClosedStreams::reserve();
    let thread = rustix::thread::gettid().as_raw_pid();
    let status = fs::read(format!("/proc/self/task/{thread}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    status.lines().filter_map(|line| line.strip_prefix("TracerPid:")).any(|id| id.trim() != "0")
}
