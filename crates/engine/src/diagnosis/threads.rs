//! What the system says of this process's other threads, and of a debugger.

use ferry_process::ClosedStreams;
use std::fs;

/// The threads that only serve the program's, and so can never end a wait by calling MPI.
const OWN_THREADS: [&str; 4] =
    ["ferry-progress", "ferry-unmapping", "ferry-doorman", "ferry-abort"];

/// The threads that are not blocked in MPI.
pub(super) struct Others {
    /// Whether the program has more than one thread, blocked or not.
    pub exist: bool,
    /// Their processor time in clock ticks, or `None` if one is running or nothing is known.
    pub time: Option<u64>,
}

/// Looks at all threads but Ferry's own and those that `is_blocked`.
pub(super) fn others(is_blocked: impl Fn(i32) -> bool) -> Others {
    let _streams = ClosedStreams::reserve();
    let Ok(tasks) = fs::read_dir("/proc/self/task") else {
        return Others { exist: true, time: None };
    };
    let (mut count, mut time) = (0, Some(0));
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
            time = time.zip(idle_time(fields)).map(|(sum, own)| sum + own);
        }
    }
    Others { exist: count != 1, time }
}

/// The processor time of a sleeping thread, from the fields of `stat` that follow its name.
fn idle_time(fields: &str) -> Option<u64> {
    const USER_TIME: usize = 11;
    let times = fields.starts_with('S').then(|| fields.split(' ').skip(USER_TIME).take(2))?;
    times.map(|ticks| ticks.parse::<u64>().ok()).sum()
}

pub(super) fn is_debugged() -> bool {
    let _streams = ClosedStreams::reserve();
    let status = fs::read("/proc/thread-self/status").unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    status.lines().filter_map(|line| line.strip_prefix("TracerPid:")).any(|id| id.trim() != "0")
}
