//! Starts processes as vfork does, without copying the launcher's memory, and collects their ends.

use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io, ptr};

use rustix::process::{self, Pid, Signal, WaitOptions};
use rustix::thread::{CpuSet, sched_setaffinity};

use super::signals::{RELAYED, set_of};
use crate::Result;
use crate::wire::Exit;

const STACK_BYTES: usize = 64 << 10;

/// A program that has been found, with its arguments.
pub struct Executable {
    path: CString,
    words: Vec<CString>,
}

/// Variables in the form that exec takes.
pub struct Environment(Vec<CString>);

/// The process group of a new process.
pub enum Group {
    Own,
    /// The launcher's, but ignoring the signals that a terminal sends to all of it.
    OursButDeaf,
}

/// A process to start. It dies with the launcher.
pub struct Spawn<'a> {
    pub executable: &'a Executable,
    pub environment: &'a [&'a Environment],
    pub folder: Option<&'a CStr>,
    /// Standard input, output and error; `None` keeps the launcher's.
    pub streams: [Option<BorrowedFd<'a>>; 3],
    pub group: Group,
    pub processors: Option<&'a CpuSet>,
}

/// What the child reads, and writes, in the memory it shares with the launcher until exec.
struct Shared<'a> {
    spawn: &'a Spawn<'a>,
    arguments: Vec<*const c_char>,
    variables: Vec<*const c_char>,
    parent: Pid,
    error: Option<io::Error>,
}

impl Executable {
    /// Looks for `words[0]` in the `search` path, unless it has a slash, and then in `folders`.
    pub fn find(words: &[OsString], search: Option<&OsStr>, folders: &[&Path]) -> Result<Self> {
        let name = Path::new(words.first().ok_or("no program was named")?);
        let has_slash = name.as_os_str().as_bytes().contains(&b'/');
        let base = folders.first().copied().unwrap_or(Path::new("."));
        let search =
            env::split_paths(search.unwrap_or("/usr/bin:/bin".as_ref())).filter(|_| !has_slash);
        let places =
            search.map(|folder| base.join(folder)).chain(folders.iter().map(PathBuf::from));
        let mut problem = "was not found";
        for path in places.chain(has_slash.then(|| base.into())).map(|place| place.join(name)) {
            match rustix::fs::stat(&path).map(|status| status.st_mode) {
                Ok(mode) if mode & libc::S_IFMT == libc::S_IFREG && mode & 0o111 != 0 => {
                    let path: PathBuf = path.components().collect();
                    return Ok(Self {
                        path: c_text(path),
                        words: words.iter().map(c_text).collect(),
                    });
                }
                Ok(_) => problem = "is not an executable file",
                Err(_) => {}
            }
        }
        Err(format!("the program {} {problem}", name.display()))
    }

    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.path.as_bytes()))
    }
}

impl Environment {
    pub fn new(
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Self {
        let entry = |name: &OsStr, value: &OsStr| {
            CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()).ok()
        };
        Self(
            variables
                .into_iter()
                .filter_map(|(name, value)| entry(name.as_ref(), value.as_ref()))
                .collect(),
        )
    }
}

impl Spawn<'_> {
    /// Returns once the program is running, or could not be run.
    pub fn start(&self) -> io::Result<Pid> {
        let mut shared = Shared {
            spawn: self,
            arguments: pointers(&self.executable.words),
            variables: pointers(self.environment.iter().flat_map(|part| &part.0)),
            parent: process::getpid(),
            error: None,
        };
        // For a script with no `#!` line, execvpe copies the arguments to the stack.
        let words = (STACK_BYTES + size_of_val(&shared.arguments[..])).div_ceil(size_of::<u128>());
        let mut stack: Box<[MaybeUninit<u128>]> = Box::new_uninit_slice(words);
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: this process has one thread and no signal handler, and sleeps until the child has
        // called exec or exited, so the child has `stack` and `shared` to itself.
        let child = unsafe {
            libc::clone(
                run_child,
                stack.as_mut_ptr_range().end.cast(),
                flags,
                (&raw mut shared).cast(),
            )
        };
        match (Pid::from_raw(child.max(0)), shared.error) {
            (Some(child), None) => Ok(child),
            (_, error) => Err(error.unwrap_or_else(io::Error::last_os_error)),
        }
    }
}

extern "C" fn run_child(shared: *mut c_void) -> c_int {
    // SAFETY: `start` passed its `Shared`, and does not touch it until this process is done with it.
    let shared = unsafe { &mut *shared.cast::<Shared>() };
    shared.error = become_program(shared).err();
    127
}

/// Runs in the child, and returns only on failure.
fn become_program(Shared { spawn, arguments, variables, parent, .. }: &Shared) -> io::Result<()> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    if process::getppid() != Some(*parent) {
        return Err(io::ErrorKind::BrokenPipe.into());
    }
    if let Some(processors) = spawn.processors {
        sched_setaffinity(None, processors)?;
    }
    if let Some(folder) = spawn.folder {
        process::chdir(folder)?;
    }
    // SAFETY: the descriptors are open, and the strings and null-terminated arrays outlive the calls.
    unsafe {
        match spawn.group {
            Group::Own => process::setpgid(None, None)?,
            Group::OursButDeaf => {
                RELAYED.into_iter().for_each(|signal| _ = libc::signal(signal, libc::SIG_IGN))
            }
        }
        for (number, stream) in (0..).zip(spawn.streams) {
            if stream.is_some_and(|stream| libc::dup2(stream.as_raw_fd(), number) < 0) {
                return Err(io::Error::last_os_error());
            }
        }
        libc::sigprocmask(libc::SIG_SETMASK, &set_of([]), ptr::null_mut());
        libc::execvpe(spawn.executable.path.as_ptr(), arguments.as_ptr(), variables.as_ptr());
    }
    Err(io::Error::last_os_error())
}

/// Goes on in a new process that is an orphan, and closes what this one inherited beyond the standard
/// streams. The caller has opened nothing yet.
pub fn detach() -> io::Result<()> {
    let names = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<c_int> = names.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
    // SAFETY: this process has one thread, and nothing in it owns those descriptors.
    unsafe {
        open.into_iter().filter(|&fd| fd > libc::STDERR_FILENO).for_each(|fd| _ = libc::close(fd));
        match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => Ok(()),
            _ => libc::_exit(0),
        }
    }
}

/// The processes of a group.
pub fn members_of(group: Pid) -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let all = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    // SAFETY: it takes no pointer. Unlike rustix's, it allows for the kernel's threads, whose group is 0.
    all.filter(move |process| unsafe { libc::getpgid(process.as_raw_pid()) } == group.as_raw_pid())
}

/// Collects one child that has ended, if there is one.
pub fn reap() -> Option<(Pid, Exit)> {
    let (child, status) = process::wait(WaitOptions::NOHANG).ok()??;
    let exit = status
        .terminating_signal()
        .map_or(Exit::Status(status.exit_status().unwrap_or(1) as u8), Exit::Signal);
    Some((child, exit))
}

/// Arguments and paths come from C strings, so they hold no zero.
pub fn c_text(text: impl AsRef<OsStr>) -> CString {
    CString::new(text.as_ref().as_bytes()).unwrap_or_default()
}

fn pointers<'a>(texts: impl IntoIterator<Item = &'a CString>) -> Vec<*const c_char> {
    texts.into_iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect()
}
