//! Private clusters from `testing/testbeds/`: hosts with a real sshd each, or a real scheduler. All need root.

use std::ffi::OsStr;
use std::fs::File;
use std::path::PathBuf;
use std::process::{self, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use crate::{Job, build_folder, prefix, project_file};

/// Allows for installing the testbed's packages on first use.
const START_SECONDS: u64 = 300;

/// Hosts `h1` to `hN`, each with the networks `eth0` and `eth1`. Dropping it ends all that runs on them.
pub struct Cluster {
    name: String,
}

impl Cluster {
    /// Starts `hosts` hosts.
    pub fn up(hosts: usize) -> Self {
        static STARTED: AtomicU32 = AtomicU32::new(0);
        let cluster = Self {
            name: format!("t{}x{}", process::id(), STARTED.fetch_add(1, Ordering::Relaxed)),
        };
        // The first use unpacks sshd, which two must not do at once.
        let lock = File::create(build_folder().join("testbeds.lock")).unwrap();
        lock.lock().unwrap();
        assert!(
            cluster.control(&["up", &hosts.to_string()]),
            "testing/testbeds/hosts did not come up"
        );
        cluster
    }

    /// A job that runs `program` on `host`, such as `h2`.
    pub fn on(&self, host: &str, program: impl AsRef<OsStr>) -> Job {
        Job::new(project_file("testing/testbeds/hosts"))
            .env("HOSTS_NAME", &self.name)
            .args(["run", host])
            .arg(program)
    }

    /// A job that runs `mpiexec -H HOSTS` on `h1`.
    pub fn mpiexec(&self, hosts: &str) -> Job {
        self.on("h1", prefix().join("bin/mpiexec")).args(["-H", hosts])
    }

    fn control(&self, arguments: &[&str]) -> bool {
        let mut script = Command::new("timeout");
        script
            .arg(START_SECONDS.to_string())
            .arg(project_file("testing/testbeds/hosts"))
            .args(arguments);
        script
            .env("HOSTS_NAME", &self.name)
            .stdin(Stdio::null())
            .status()
            .is_ok_and(|status| status.success())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.control(&["down"]);
    }
}

/// A job that runs a shell script beside a Slurm cluster of `nodes` nodes, `n1` and so on. The
/// script stops at the first failure, finds Ferry's `mpiexec` in `$MPIEXEC`, and gets the job's
/// further arguments as `$1` and so on.
pub fn slurm(nodes: usize, script: &str) -> Job {
    Job::new(project_file("testing/testbeds/slurm"))
        .env("SLURM_TEST_NODES", nodes.to_string())
        .env("MPIEXEC", prefix().join("bin/mpiexec"))
        .args(["sh", "-ec", script, "script"])
        .seconds(START_SECONDS)
}

/// The same with Slurm 24.11 and PMIx 5, which bind tasks. A node has two processors, and few programs.
pub fn new_slurm(nodes: usize, script: &str) -> Job {
    slurm(nodes, script).env("SLURM_TEST_NEW", "1").env("FERRY_CACHE", cache())
}

/// The same beside Grid Engine, whose hosts `g1` and so on have four slots each, and no sshd.
pub fn grid_engine(hosts: usize, script: &str) -> Job {
    Job::new(project_file("testing/testbeds/gridengine"))
        .env("FERRY_CACHE", cache())
        .env("GRID_TEST_HOSTS", hosts.to_string())
        .env("MPIEXEC", prefix().join("bin/mpiexec"))
        .args(["sh", "-ec", script, "script"])
        .seconds(START_SECONDS)
}

/// Where the scripts keep their downloads. A job's own home is new each time.
fn cache() -> PathBuf {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let base = variable("XDG_CACHE_HOME").or(variable("HOME").map(|home| home.join(".cache")));
    variable("FERRY_CACHE").unwrap_or(base.unwrap_or_else(build_folder).join("ferry-mpi"))
}
