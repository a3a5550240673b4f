//! Runs a command in folders of its own, under a time limit, and checks that it leaves nothing behind.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::Outcome;

/// Every process of a job inherits this variable, which is how strays are found.
const MARK: &str = "SYSTEM_TEST_JOB";
const USUAL_LIMIT: Duration = Duration::from_secs(60);
/// How long a job's processes may outlive its command on a loaded machine.
const GRACE: Duration = Duration::from_secs(10);

/// A command to run, with an empty working folder, `HOME` and `TMPDIR`, and no inherited MCA variable.
pub struct Job {
    command: Command,
    scratch: TempDir,
    limit: Duration,
}

impl Job {
    /// A job that runs any program.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let scratch = tempfile::Builder::new().prefix("ferry-test-").tempdir().unwrap();
        let [work, home, temporary] = ["work", "home", "tmp"].map(|name| {
            fs::create_dir(scratch.path().join(name)).unwrap();
            scratch.path().join(name)
        });
        let mut command = Command::new(program);
        command
            .current_dir(work)
            .env("HOME", home)
            .env("TMPDIR", temporary)
            .env(MARK, scratch.path());
        // Cargo points the library path at its own folders, which users do not have.
        command.env_remove("LD_LIBRARY_PATH").stdin(Stdio::null());
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.to_string_lossy().contains("_MCA_"))
        {
            command.env_remove(name);
        }
        Self { command, scratch, limit: USUAL_LIMIT }
    }

    /// Adds an argument.
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args<S: AsRef<OsStr>>(mut self, arguments: impl IntoIterator<Item = S>) -> Self {
        self.command.args(arguments);
        self
    }

    /// Adds `--mca NAME VALUE`.
    pub fn mca(self, name: &str, value: &str) -> Self {
        self.args(["--mca", name, value])
    }

    /// Sets a variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Writes a file, at a path from the working folder. The home folder is `../home`.
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.folder().join(name);
        fs::create_dir_all(path.with_file_name("")).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Gives the job this standard input.
    pub fn stdin(self, content: impl AsRef<[u8]>) -> Self {
        let mut job = self.file("../stdin", content);
        job.command.stdin(File::open(job.scratch.path().join("stdin")).unwrap());
        job
    }

    /// Changes the time limit from its usual minute.
    pub fn seconds(self, limit: u64) -> Self {
        Self { limit: Duration::from_secs(limit), ..self }
    }

    /// The working folder.
    pub fn folder(&self) -> PathBuf {
        self.scratch.path().join("work")
    }

    /// Runs the job to its end.
    pub fn run(self) -> Outcome {
        self.start().finish()
    }

    /// Starts the job, for a test that interferes with it.
    pub fn start(mut self) -> Running {
        let [stdout, stderr] =
            ["stdout", "stderr"].map(|name| File::create(self.scratch.path().join(name)).unwrap());
        let words = std::iter::once(self.command.get_program()).chain(self.command.get_args());
        let line = words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
        let child = self
            .command
            .stdout(stdout)
            .stderr(stderr)
            .spawn()
            .unwrap_or_else(|error| panic!("{line}: {error}"));
        let processes =
            Processes { child, mark: format!("{MARK}={}", self.scratch.path().display()) };
        Running { processes, line, scratch: self.scratch, deadline: Instant::now() + self.limit }
    }
}

/// A job that has started. Dropping it ends all its processes.
pub struct Running {
    processes: Processes,
    line: String,
    scratch: TempDir,
    deadline: Instant,
}

impl Running {
    /// The command's process id.
    pub fn pid(&self) -> u32 {
        self.processes.child.id()
    }

    /// Sends a signal to the command alone.
    pub fn signal(&self, signal: i32) {
        send(self.pid(), signal);
    }

    /// Waits until the standard output holds `text`, and returns all of it so far.
    pub fn wait_for(&self, text: &str) -> String {
        self.wait_for_in("stdout", text)
    }

    /// The same for standard error.
    pub fn wait_for_stderr(&self, text: &str) -> String {
        self.wait_for_in("stderr", text)
    }

    /// Makes an empty file in the job's working folder.
    pub fn touch(&self, name: &str) {
        File::create(self.scratch.path().join("work").join(name)).unwrap();
    }

    fn wait_for_in(&self, stream: &str, text: &str) -> String {
        let seen =
            poll(self.deadline, || Some(self.read(stream)).filter(|output| output.contains(text)));
        seen.unwrap_or_else(|| self.fail(&format!("never printed {text:?}")))
    }

    /// Waits for the end of the command itself, whatever it leaves running.
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        let status = poll(self.deadline, || self.processes.child.try_wait().unwrap());
        status.unwrap_or_else(|| self.fail("ran out of time"))
    }

    /// Waits for the end, and fails if that takes too long or a process or temporary file remains.
    pub fn finish(mut self) -> Outcome {
        let status = self.wait_for_exit();
        if poll(Instant::now() + GRACE, || self.processes.alive().is_empty().then_some(()))
            .is_none()
        {
            self.fail(&format!("left the processes {:?}", self.processes.alive()));
        }
        if let Some(file) = fs::read_dir(self.scratch.path().join("tmp")).unwrap().next() {
            self.fail(&format!("left the file {file:?}"));
        }
        Outcome {
            status,
            stdout: self.read("stdout"),
            stderr: self.read("stderr"),
            line: self.line,
            scratch: self.scratch,
        }
    }

    fn read(&self, stream: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.scratch.path().join(stream)).unwrap()).into_owned()
    }

    fn fail(&self, what: &str) -> ! {
        crate::outcome::fail(&self.line, what, &self.read("stdout"), &self.read("stderr"))
    }
}

/// A command and whatever it started.
struct Processes {
    child: Child,
    mark: String,
}

impl Processes {
    fn alive(&self) -> Vec<u32> {
        let pids = fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        pids.filter(|pid: &u32| {
            let variables =
                fs::read(Path::new("/proc").join(format!("{pid}/environ"))).unwrap_or_default();
            variables.split(|&byte| byte == 0).any(|variable| variable == self.mark.as_bytes())
        })
        .collect()
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        self.alive().into_iter().for_each(|pid| send(pid, libc::SIGKILL));
    }
}

fn send(pid: u32, signal: i32) {
    // SAFETY: kill touches no memory of ours.
    unsafe { libc::kill(pid.cast_signed(), signal) };
}

fn poll<T>(deadline: Instant, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    loop {
        match attempt() {
            None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(5)),
            result => return result,
        }
    }
}
