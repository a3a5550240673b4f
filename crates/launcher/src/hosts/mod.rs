//! Which hosts a job may use, and how many ranks each takes.

mod list;
mod scheduler;

use std::collections::BTreeMap;
use std::env;
use std::net::{IpAddr, UdpSocket};
use std::path::{Path, PathBuf};

use ferry_bootstrap::layout::this_host;

pub use self::list::{is_name, numbered_lines, parse_option, read_text};
use crate::Result;
use crate::wire::HostId;

/// The most hosts that a list may name.
const MAX_HOSTS: usize = 1 << 20;

/// A host as a user or a scheduler named it.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub name: String,
    pub slots: Option<u32>,
}

/// What the command line says about hosts.
#[derive(Default)]
pub struct Choice {
    pub listed: Vec<Entry>,
    pub file: Option<PathBuf>,
}

/// Gives each host a number; all names of this one get 0.
pub struct Hosts {
    names: Vec<String>,
    numbers: BTreeMap<String, HostId>,
}

/// The hosts of the whole job: those named, or else a scheduler's, or a default file's, or this one.
pub fn of_job(choice: &Choice, default_file: &str) -> Result<Vec<Entry>> {
    let offered = match scheduler::allocation(&|name| env::var(name).ok())? {
        Some(entries) => entries,
        None if !default_file.is_empty() && choice.file.is_none() => {
            list::read_file(Path::new(default_file))?
        }
        None if choice.listed.is_empty() => vec![Entry { name: "localhost".into(), slots: None }],
        None => Vec::new(),
    };
    narrow(choice, &offered)
}

/// The hosts of `choice`, or else all that are `offered`. A listed host with no count has the
/// slots that it is offered with, or else one.
pub fn narrow(choice: &Choice, offered: &[Entry]) -> Result<Vec<Entry>> {
    let from_file = choice.file.as_deref().map(list::read_file).transpose()?;
    let offered = from_file.as_deref().unwrap_or(offered);
    if choice.listed.is_empty() {
        return Ok(offered.to_vec());
    }
    let mut slots: BTreeMap<String, u32> = BTreeMap::new();
    for entry in offered {
        let sum = slots.entry(entry.name.to_ascii_lowercase()).or_default();
        *sum = sum.saturating_add(entry.slots.unwrap_or(1));
    }
    let mut slots_of = |entry: &Entry| {
        entry.slots.or_else(|| slots.remove(&entry.name.to_ascii_lowercase())).or(Some(1))
    };
    Ok(choice
        .listed
        .iter()
        .map(|entry| Entry { name: entry.name.clone(), slots: slots_of(entry) })
        .collect())
}

impl Default for Hosts {
    fn default() -> Self {
        Self { names: vec![this_host()], numbers: BTreeMap::new() }
    }
}

impl Hosts {
    /// The number and slots of each entry; with `not_here`, leaving out this host.
    pub fn number(
        &mut self,
        entries: &[Entry],
        not_here: bool,
    ) -> Result<Vec<(HostId, Option<u32>)>> {
        let numbered = entries.iter().map(|entry| (self.number_of(&entry.name), entry.slots));
        let usable: Vec<_> = numbered
            .filter(|&(host, slots)| slots != Some(0) && !(not_here && host == 0))
            .collect();
        if usable.is_empty() { Err("no host has a slot for this job".into()) } else { Ok(usable) }
    }

    pub fn count(&self) -> usize {
        self.names.len()
    }

    pub fn name(&self, host: HostId) -> &str {
        &self.names[host as usize]
    }

    fn number_of(&mut self, name: &str) -> HostId {
        *self.numbers.entry(name.to_ascii_lowercase()).or_insert_with(|| {
            if is_this_host(name, &self.names[0]) {
                return 0;
            }
            self.names.push(name.into());
            self.names.len() as HostId - 1
        })
    }
}

fn is_this_host(name: &str, own: &str) -> bool {
    if let Ok(address) = name.parse::<IpAddr>() {
        // Only an address of this host can be bound.
        return address.is_loopback() || UdpSocket::bind((address, 0)).is_ok();
    }
    let is_short_for = |short: &str, full: &str| {
        full.split('.').next().is_some_and(|first| first.eq_ignore_ascii_case(short))
    };
    [own, "localhost"].iter().any(|own| {
        own.eq_ignore_ascii_case(name) || is_short_for(name, own) || is_short_for(own, name)
    }) || env::var("SLURMD_NODENAME").is_ok_and(|node| node == name)
}
