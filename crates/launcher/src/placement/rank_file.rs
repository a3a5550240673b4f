//! Open MPI's rank files, whose lines are such as `rank 0=node1 slot=1:0-2`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::Path;

use ferry_hardware::{Resource, Topology, parse_ranges};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::hosts::{self, Entry};

/// Some cores of a host. They are counted from 0 among those that the job may use.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Cores {
    /// The numbers count within this socket.
    socket: Option<usize>,
    /// `None` is all.
    numbers: Option<Vec<RangeInclusive<usize>>>,
}

/// Each rank's host and cores. `+n0` is the first of the `offered` hosts.
pub fn read(path: &Path, offered: &[Entry]) -> Result<(Vec<Entry>, Vec<Vec<Cores>>)> {
    parse(&hosts::read_text(path)?, offered)
        .map_err(|problem| format!("rank file {}{problem}", path.display()))
}

fn parse(text: &str, offered: &[Entry]) -> Result<(Vec<Entry>, Vec<Vec<Cores>>)> {
    let mut seen = BTreeSet::new();
    let offered: Vec<_> =
        offered.iter().map(|entry| entry.name.as_str()).filter(|&name| seen.insert(name)).collect();
    let mut ranks = BTreeMap::new();
    for (number, line) in hosts::numbered_lines(text) {
        let at_line = |problem| format!(", line {number}: {problem}");
        let (rank, host, cores) = parse_line(line, &offered).map_err(at_line)?;
        if ranks.insert(rank, (host, cores)).is_some() {
            return Err(at_line(format!("rank {rank} is placed twice")));
        }
    }
    match (0..ranks.len().max(1)).find(|rank| !ranks.contains_key(rank)) {
        Some(rank) => Err(format!(" has no line for rank {rank}")),
        None => Ok(ranks.into_values().unzip()),
    }
}

fn parse_line(line: &str, offered: &[&str]) -> Result<(usize, Entry, Vec<Cores>)> {
    let misspelt = || "write a line as in `rank 0=node1 slot=0-3`".to_owned();
    let words: Vec<_> = line
        .split(|c: char| c == '=' || c.is_whitespace())
        .filter(|word| !word.is_empty())
        .collect();
    let [first, rank, host, second, slots] = words[..] else { return Err(misspelt()) };
    if !matches!(
        [first, second].map(str::to_ascii_lowercase).each_ref().map(String::as_str),
        ["rank", "slot" | "slots"]
    ) {
        return Err(misspelt());
    }
    let name = match host
        .to_ascii_lowercase()
        .strip_prefix("+n")
        .and_then(|index| index.parse::<usize>().ok())
    {
        Some(index) => *offered.get(index).ok_or_else(|| {
            format!("there is no {host}, as the last host is +n{}", offered.len().saturating_sub(1))
        })?,
        None if hosts::is_name(host) => host,
        None => return Err(misspelt()),
    };
    let cores = slots.split(';').map(parse_cores).collect::<Option<_>>().ok_or_else(misspelt)?;
    Ok((rank.parse().map_err(|_| misspelt())?, Entry::new(name, Some(1)), cores))
}

fn parse_cores(text: &str) -> Option<Cores> {
    let (socket, list) = match text.split_once(':') {
        Some((socket, list)) => (Some(socket.parse().ok()?), list),
        None => (None, text),
    };
    Some(Cores { socket, numbers: if list == "*" { None } else { Some(parse_ranges(list)?) } })
}

impl Cores {
    /// The processors of these, given all the host's `cores`.
    pub fn processors(&self, topology: &Topology, cores: &[Vec<usize>]) -> Result<Vec<usize>> {
        let mut cores: Vec<_> = cores.iter().collect();
        if let Some(number) = self.socket {
            let sockets = topology.groups(Resource::Package);
            let socket = sockets
                .get(number)
                .ok_or_else(|| format!("socket {number}, but the job has {}", sockets.len()))?;
            cores.retain(|core| socket.contains(&core[0]));
        }
        let mut processors = Vec::new();
        let all = || vec![0..=cores.len().saturating_sub(1)];
        for number in self.numbers.clone().unwrap_or_else(all).into_iter().flatten() {
            let missing = || format!("core {number}, but the job has {} there", cores.len());
            processors.extend(*cores.get(number).ok_or_else(missing)?);
        }
        Ok(processors)
    }
}
