//! Chooses the command that starts daemons on other hosts.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use ferry_params::{Settings, launch};

use crate::cli::DAEMON_OPTION;
use crate::wire::{Agent, HostId};
use crate::{OrSay, Result};

/// No X11 or terminal, and a host that is down is named soon. Options given earlier win.
const SSH_OPTIONS: [&str; 4] = ["-x", "-T", "-o", "ConnectTimeout=15"];
/// One task that sees all the job's processors on its node, with its streams passed on unchanged.
const SRUN_OPTIONS: [&str; 10] = [
    "--nodes=1",
    "--ntasks=1",
    "--ntasks-per-node=1",
    "--overlap",
    "--whole",
    "--cpu-bind=none",
    "--mpi=none",
    "--unbuffered",
    "--quiet",
    "--nodelist",
];

/// The agent that the settings ask for. `prefix` is where Ferry is on the other hosts.
pub fn choose(
    settings: &Settings,
    prefix: Option<&OsStr>,
    ports: &BTreeMap<HostId, u16>,
) -> Result<Agent> {
    let named = settings.get(&launch::AGENT);
    // Open MPI's parameter may list alternatives, as in `ssh : rsh`.
    let mut words: Vec<String> =
        named.split_whitespace().take_while(|&word| word != ":").map(String::from).collect();
    if words.is_empty() {
        words.push(if env::var_os("SLURM_JOB_ID").is_some() { "srun" } else { "ssh" }.into());
    }
    let (is_ssh, is_srun) =
        (Path::new(&words[0]).ends_with("ssh"), Path::new(&words[0]).ends_with("srun"));
    // Slurm puts this option of `srun` into every job's environment.
    let arguments = settings.get(&launch::AGENT_ARGUMENTS);
    let arguments =
        arguments.split_whitespace().filter(|&it| is_srun || it != "--external-launcher");
    words.extend(arguments.map(String::from));
    words.extend(
        SSH_OPTIONS
            .iter()
            .filter(|_| is_ssh)
            .chain(SRUN_OPTIONS.iter().filter(|_| is_srun))
            .map(|&word| word.into()),
    );

    let program = match prefix {
        Some(prefix) => Path::new(prefix).join("bin/mpiexec"),
        None => env::current_exe().or_say("cannot find mpiexec's own path")?,
    };
    let program = if is_srun { program.into() } else { quote(program.as_os_str()) };
    Ok(Agent {
        words,
        ports: if is_srun { BTreeMap::new() } else { ports.clone() },
        daemon: vec![program, DAEMON_OPTION.into()],
        interactive: !is_srun,
        fanout: settings.get(&launch::FANOUT),
        host_timeout: settings.get(&launch::HOST_TIMEOUT),
    })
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
