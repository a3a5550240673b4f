//! Chooses the command that starts daemons on other hosts.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use ferry_params::{Settings, launch};

use crate::call::PBS_SECRET;
use crate::system::process::Executable;
use crate::wire::Agent;
use crate::{OrSay, Result};

/// No X11 or terminal, and a host that is down is named soon. Options given earlier win.
const SSH_OPTIONS: [&str; 4] = ["-x", "-T", "-o", "ConnectTimeout=15"];

/// A scheduler whose command gives a daemon no streams of its own, so that the daemon calls back.
#[derive(Clone, Copy, PartialEq)]
pub enum Scheduler {
    Slurm,
    Pbs,
    Lsf,
}

/// The agent that the settings ask for. `prefix` is where Ferry is on the other hosts.
pub fn choose(settings: &Settings, prefix: Option<&OsStr>) -> Result<(Agent, Option<Scheduler>)> {
    let named = settings.get(&launch::AGENT);
    // Open MPI's parameter may list alternatives, as in `ssh : rsh`.
    let mut words: Vec<String> =
        named.split_whitespace().take_while(|&word| word != ":").map(String::from).collect();
    if words.is_empty() {
        words.push(of_this_job().into());
    }
    let name = words[0].rsplit('/').next().unwrap_or_default().to_owned();
    let (scheduler, options): (_, &[&str]) = match name.as_str() {
        "srun" => (Some(Scheduler::Slurm), &[]),
        "pbs_tmrsh" => (Some(Scheduler::Pbs), &[]),
        "blaunch" => (Some(Scheduler::Lsf), &[]),
        "qrsh" => (None, &["-inherit"]),
        "ssh" => (None, &SSH_OPTIONS),
        _ => (None, &[]),
    };
    if let Some(path) = beside_scheduler(&words[0]) {
        words[0] = path.display().to_string();
    }
    // Slurm puts this option of `srun` into every job's environment, and the step has it in another form.
    let arguments = settings.get(&launch::AGENT_ARGUMENTS);
    let arguments = arguments.split_whitespace().filter(|&it| it != "--external-launcher");
    words.extend(arguments.chain(options.iter().copied()).map(String::from));

    let program = match prefix {
        Some(prefix) => Path::new(prefix).join("bin/mpiexec"),
        None => env::current_exe().or_say("cannot find mpiexec's own path")?,
    };
    let has_shell = !matches!(scheduler, Some(Scheduler::Slurm | Scheduler::Pbs));
    let agent = Agent {
        words,
        program: if has_shell { quote(program.as_os_str()) } else { program.into() },
        interactive: name != "qrsh",
        fanout: settings.get(&launch::FANOUT),
        outlives_hosts: false,
        host_timeout: settings.get(&launch::HOST_TIMEOUT),
    };
    Ok((agent, scheduler))
}

/// The command of the scheduler whose job this is. Torque has no `pbs_tmrsh`.
fn of_this_job() -> &'static str {
    let are_set = |names: &[&str]| names.iter().all(|name| env::var_os(name).is_some());
    let exists = |name: &str| {
        let search = env::var_os("PATH");
        beside_scheduler(name).is_some()
            || Executable::find(&[name.into()], search.as_deref(), &[]).is_ok()
    };
    match () {
        () if are_set(&["SLURM_JOB_ID"]) => "srun",
        () if are_set(&["PBS_NODEFILE", PBS_SECRET]) && exists("pbs_tmrsh") => "pbs_tmrsh",
        () if are_set(&["LSB_JOBID"]) && exists("blaunch") => "blaunch",
        () if are_set(&["PE_HOSTFILE", "JOB_ID"]) && exists("qrsh") => "qrsh",
        () => "ssh",
    }
}

/// A job's `PATH` need not hold its scheduler's commands.
fn beside_scheduler(name: &str) -> Option<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from);
    let folder = match name {
        "pbs_tmrsh" => variable("PBS_EXEC").unwrap_or("/opt/pbs".into()).join("bin"),
        "blaunch" => variable("LSF_BINDIR")?,
        "qrsh" => variable("SGE_ROOT")?.join("bin").join(variable("ARC")?),
        _ => return None,
    };
    Some(folder.join(name)).filter(|path| path.is_file())
}

/// The daemon's path is the one word that a remote shell parses.
fn quote(word: &OsStr) -> OsString {
    let bytes = word.as_bytes();
    if bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/._-+".contains(byte)) {
        return word.into();
    }
    let escaped = bytes.split(|&byte| byte == b'\'').collect::<Vec<_>>().join(&br"'\''"[..]);
    OsString::from_vec([b"'", &escaped[..], b"'"].concat())
}
