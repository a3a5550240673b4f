//! Finding this user's jobs on this host, and asking one for its table.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{fs, io};

use ferry_bootstrap::channel::Channel;
use ferry_bootstrap::protocol::{View, WATCH_OPTION, top_socket_stem};
use rustix::net::sockopt::{Timeout, set_socket_timeout};

use crate::Result;

/// How long `mpiexec` may take, reading symbols included.
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Job {
    channel: Channel,
    /// Its process id and command line.
    pub title: String,
}

/// Attaches to the job of this `mpiexec` or watcher, or else to the only one.
pub fn attach(process: Option<u32>) -> Result<Job> {
    let mut sockets = sockets().map_err(|cause| format!("cannot read /proc/net/unix: {cause}"))?;
    sockets.retain(|id, _| process.is_none_or(|wanted| wanted == *id));
    if sockets.len() > 1 {
        let jobs: String = sockets.keys().map(|&id| format!("\n  {}", title(id))).collect();
        return Err(format!("several jobs are running; name one by its process id:{jobs}").into());
    }
    let (id, name) = sockets.pop_first().ok_or_else(|| match process {
        Some(id) => format!("process {id} is no mpiexec of yours on this host"),
        None => {
            "you have no mpiexec running on this host, nor rank 0 of another launcher's job".into()
        }
    })?;
    let (channel, _) =
        Channel::connect(&name).map_err(|cause| format!("cannot reach mpiexec {id}: {cause}"))?;
    set_socket_timeout(&channel, Timeout::Recv, Some(PATIENCE))?;
    Ok(Job { channel, title: title(id) })
}

impl Job {
    /// `None` if the job has ended.
    pub fn show(&self, view: View) -> Result<Option<String>> {
        match self.channel.send(&view, &[]).and_then(|()| self.channel.receive()) {
            Ok((table, _)) => Ok(Some(table)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                Err("mpiexec does not answer; is it stopped?".into())
            }
            Err(_) => Ok(None),
        }
    }
}

/// The name of each job's socket, by the process id of its `mpiexec`.
fn sockets() -> io::Result<BTreeMap<u32, String>> {
    let (list, stem) = (fs::read("/proc/net/unix")?, top_socket_stem());
    let list = String::from_utf8_lossy(&list);
    let sockets = list.lines().filter_map(|line| {
        let (_, name) = line.split_once(" @")?;
        let (id, _) = name.strip_prefix(&stem)?.split_once('-')?;
        Some((id.parse().ok()?, name.to_owned()))
    });
    Ok(sockets.collect())
}

fn title(id: u32) -> String {
    let words = fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default();
    let words = String::from_utf8_lossy(&words).replace(char::is_control, " ");
    let program = words.split_once(WATCH_OPTION).map_or(&*words, |(_, program)| program);
    format!("{id}  {}", program.trim())
}
