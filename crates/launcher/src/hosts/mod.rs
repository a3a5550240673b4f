//! Which hosts a job may use, and how many ranks each takes.

mod list;
mod scheduler;

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::net::{IpAddr, UdpSocket};
use std::path::{Path, PathBuf};

use ferry_bootstrap::layout::this_host;

pub use self::list::{is_name, numbered_lines, parse_option, read_text};
pub use self::scheduler::slurm_components;
use crate::Result;
use crate::wire::HostId;

/// The most hosts that a list may name.
const MAX_HOSTS: usize = 1 << 20;

/// A host as a user or a scheduler named it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    pub name: String,
    pub slots: Option<u32>,
    /// `NAME:*`: in a list, it has more slots than the one of a bare name.
    pub is_whole: bool,
    pub most_ranks: Option<u32>,
    /// Where ssh is to connect.
    pub port: Option<u16>,
}

impl Entry {
    pub fn new(name: &str, slots: Option<u32>) -> Self {
        Self { name: name.into(), slots, ..Self::default() }
    }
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
    pub most_ranks: BTreeMap<HostId, u32>,
    pub ports: BTreeMap<HostId, u16>,
}

/// The hosts of the whole job: those named, or else a scheduler's, or a default file's, or this one.
pub fn of_job(choice: &Choice, default_file: &str) -> Result<Vec<Entry>> {
    let offered = match scheduler::allocation(&|name| env::var(name).ok())? {
        Some(entries) => entries,
        None if !default_file.is_empty() && choice.file.is_none() => {
            list::read_file(Path::new(default_file))?
        }
        None if choice.listed.is_empty() => vec![Entry::new("localhost", None)],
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
    let mut offers: BTreeMap<String, Entry> = BTreeMap::new();
    for entry in offered {
        let add = |sum: &mut Entry| {
            sum.slots = Some(sum.slots.unwrap_or(1).saturating_add(entry.slots.unwrap_or(1)))
        };
        offers.entry(entry.name.to_ascii_lowercase()).and_modify(add).or_insert(entry.clone());
    }
    let with_offer = |entry: Entry| {
        let mut no_offer = Entry::default();
        let offer = offers.get_mut(&entry.name.to_ascii_lowercase()).unwrap_or(&mut no_offer);
        let slots = entry.slots.or_else(|| offer.slots.take()).or((!entry.is_whole).then_some(1));
        Entry { slots, most_ranks: offer.most_ranks, port: offer.port, ..entry }
    };
    Ok(with_full_names(&choice.listed, offered)?.into_iter().map(with_offer).collect())
}

/// In Open MPI, `+n2` is the third host on offer, and `+e:2` two that the list does not name otherwise.
fn with_full_names(listed: &[Entry], offered: &[Entry]) -> Result<Vec<Entry>> {
    let mut seen = BTreeSet::new();
    let hosts: Vec<_> = offered.iter().map(|it| &it.name).filter(|&it| seen.insert(it)).collect();
    let too_few = |entry: &Entry| {
        format!(
            "{} needs more than the {} hosts of the host file or allocation",
            entry.name,
            hosts.len()
        )
    };
    let numbered = listed.iter().map(|entry| match entry.name.strip_prefix("+n") {
        None => Ok(entry.clone()),
        Some(number) => match number.parse().ok().and_then(|number: usize| hosts.get(number)) {
            Some(&name) => Ok(Entry { name: name.clone(), ..entry.clone() }),
            None => Err(too_few(entry)),
        },
    });
    let numbered = numbered.collect::<Result<Vec<_>>>()?;
    let named: BTreeSet<_> = numbered.iter().map(|entry| &entry.name).collect();
    let mut unnamed = hosts.iter().filter(|name| !named.contains(*name));
    let mut entries = Vec::new();
    for entry in &numbered {
        if entry.name != "+e" {
            entries.push(entry.clone());
            continue;
        }
        let (count, before) = (entry.slots.map(|count| count as usize), entries.len());
        let taken = unnamed.by_ref().take(count.unwrap_or(usize::MAX));
        entries.extend(taken.map(|name| Entry::new(name, None)));
        if entries.len() - before < count.unwrap_or(1) {
            return Err(too_few(entry));
        }
    }
    Ok(entries)
}

impl Default for Hosts {
    fn default() -> Self {
        let (numbers, most_ranks, ports) = Default::default();
        Self { names: vec![this_host()], numbers, most_ranks, ports }
    }
}

impl Hosts {
    /// The number and slots of each entry; with `not_here`, leaving out this host.
    pub fn number(
        &mut self,
        entries: &[Entry],
        not_here: bool,
    ) -> Result<Vec<(HostId, Option<u32>)>> {
        let numbered = entries.iter().map(|entry| {
            let host = self.number_of(&entry.name);
            self.most_ranks.extend(entry.most_ranks.map(|most| (host, most)));
            self.ports.extend(entry.port.map(|port| (host, port)));
            (host, entry.slots)
        });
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

    /// The number of a host that has one, by any of its names.
    pub fn find(&self, name: &str) -> Option<HostId> {
        let known = self.numbers.get(&name.to_ascii_lowercase()).copied();
        known.or_else(|| is_this_host(name, &self.names[0]).then_some(0))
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

#[test]
fn a_list_may_name_hosts_by_their_place_in_the_offer() {
    let offered = parse_option("a:2,a:1,b:4,c,d:5").unwrap();
    let narrowed = |list| {
        let entries = narrow(&Choice { listed: parse_option(list)?, file: None }, &offered)?;
        let show =
            |it: &Entry| format!("{}{}", it.name, it.slots.map_or("*".into(), |n| n.to_string()));
        Ok::<_, String>(entries.iter().map(show).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(narrowed("+e:1,+n0,+n3:2,+e,x:*,y").unwrap(), "b4 a3 d2 c1 x* y1");
    assert!(narrowed("+n4").unwrap_err().contains("the 4 hosts"));
    assert!(narrowed("a,+e:4").is_err());
}
