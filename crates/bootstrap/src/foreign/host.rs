//! Under another launcher, the lowest rank of each host does the daemon's part: it builds the
//! layout and hands it, with the shared memory, to its neighbours.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, OwnedFd};
use std::thread;

use rustix::process::{PTracer, getppid, set_ptracer};
use rustix::thread::{CpuSet, sched_getaffinity};
use serde::{Deserialize, Serialize};

use super::watcher::Meeting;
use super::{Facts, Store};
use crate::channel::{Channel, Listener};
use crate::error::{Context, Error, Result};
use crate::job::Place;
use crate::layout::{Layout, nameless_file, random, this_host};

/// What a rank tells the lowest rank of its host about the processors it may use.
#[derive(Serialize, Deserialize)]
struct Share {
    processors: Vec<usize>,
    /// Set if a cgroup allows less time than those processors have.
    quota: Option<usize>,
}

/// What the lowest rank of a host tells those of the others.
#[derive(Serialize, Deserialize)]
struct Host {
    name: String,
    ranks: Vec<u32>,
}

/// Finds this rank's place in the job. Collective.
pub(super) fn settle(store: &mut dyn Store) -> Result<(Place, Meeting)> {
    let facts = store.facts()?;
    let Facts { rank, size, app_number, .. } = facts;
    if rank >= size {
        return Err(Error::Launcher(format!(
            "the launcher made this process rank {rank} of {size}"
        )));
    }
    let mut neighbours = match store.neighbours(&facts) {
        Some(ranks) => ranks,
        None => neighbours_by_name(store, &facts)?,
    };
    neighbours.sort_unstable();
    if !neighbours.contains(&rank) {
        return Err(Error::Launcher(format!(
            "the launcher does not count rank {rank} among the ranks of its own host"
        )));
    }
    // Yama then lets the launcher's other children copy from this process. It fails without Yama.
    let _ = getppid().map(|parent| set_ptracer(PTracer::ProcessID(parent)));
    let leader = neighbours[0];
    let ((crowded, layout, memory), meeting) = if rank == leader {
        let listener = Listener::new().to("listen for the ranks of this host")?;
        (lead(store, &listener, &facts, &neighbours)?, Meeting::Own(listener))
    } else {
        store.fence()?;
        let name = get_text(store, leader, "socket")?;
        (follow(&name)?, Meeting::Named(name))
    };
    Ok((Place { rank, app_number, crowded, layout, memory: Some(memory) }, meeting))
}

fn neighbours_by_name(store: &mut dyn Store, facts: &Facts) -> Result<Vec<u32>> {
    let here = this_host().into_bytes();
    store.put(facts.rank, "node", &here)?;
    store.fence()?;
    let if_here = |rank| store.get(rank, "node").map(|name| (name == here).then_some(rank));
    (0..facts.size).map(if_here).filter_map(Result::transpose).collect()
}

/// Gives the host of each rank, numbered by first appearance, and each host's name. The lowest rank whose host
/// is not known yet is the lowest of its host, so `ask` is called once for each host.
fn number_hosts(
    size: u32,
    mut ask: impl FnMut(u32) -> Result<Host>,
) -> Result<(Vec<u32>, Vec<String>)> {
    let (mut host_of, mut names) = (vec![None; size as usize], Vec::new());
    for leader in 0..size {
        if host_of[leader as usize].is_none() {
            let Host { name, ranks } = ask(leader)?;
            for rank in ranks {
                let place = host_of.get_mut(rank as usize).filter(|host| host.is_none());
                *place.ok_or_else(|| {
                    Error::Launcher(format!("the launcher's hosts disagree on rank {rank}"))
                })? = Some(names.len() as u32);
            }
            names.push(name);
        }
    }
    Ok((host_of.into_iter().flatten().collect(), names))
}

fn lead(
    store: &mut dyn Store,
    listener: &Listener,
    facts: &Facts,
    ranks: &[u32],
) -> Result<(bool, Layout, OwnedFd)> {
    store.put(facts.rank, "socket", listener.name().as_bytes())?;
    let host = postcard::to_stdvec(&Host { name: this_host(), ranks: ranks.into() });
    store.put(facts.rank, "host", &host.expect("it is plain data"))?;
    if facts.rank == 0 {
        store.put(0, "id", &random::<8>().to("draw the job's number")?)?;
        store.put(0, "secret", &random::<32>().to("draw the job's secret")?)?;
    }
    store.fence()?;
    let (host_of, host_names) = number_hosts(facts.size, |leader| {
        postcard::from_bytes(&store.get(leader, "host")?).map_err(|_| {
            Error::Launcher(format!("the launcher's store damaged the host of rank {leader}"))
        })
    })?;
    let layout = Layout {
        survives_deaths: false,
        id: u64::from_le_bytes(get_array(store, "id")?),
        secret: get_array(store, "secret")?,
        universe_size: facts.universe_size.max(facts.size),
        parent_port: None,
        host_names,
        host_of,
    };
    let (mut neighbours, mut shares) = (Vec::new(), vec![own_share()?]);
    while shares.len() < ranks.len() {
        if let Some((channel, _)) = listener.accept().to("accept a rank of this host")? {
            shares.push(channel.receive().to("hear from a rank of this host")?.0);
            neighbours.push(channel);
        }
    }
    let crowded = is_crowded(&shares);
    let stored = layout.store().to("share the job's layout")?;
    let memory = nameless_file("ferry-shared").to("create shared memory")?;
    for neighbour in neighbours {
        neighbour
            .send(&crowded, &[stored.as_fd(), memory.as_fd()])
            .to("answer a rank of this host")?;
    }
    Ok((crowded, layout, memory))
}

fn follow(socket: &str) -> Result<(bool, Layout, OwnedFd)> {
    const ACTION: &str = "get shared memory from the lowest rank of this host";
    let (channel, _) = Channel::connect(socket).to(ACTION)?;
    channel.send(&own_share()?, &[]).to(ACTION)?;
    let (crowded, files) = channel.receive().to(ACTION)?;
    let [layout, memory] =
        <[OwnedFd; 2]>::try_from(files).map_err(|_| rustix::io::Errno::MFILE).to(ACTION)?;
    Ok((crowded, Layout::load(layout).to("read the job's layout")?, memory))
}

fn own_share() -> Result<Share> {
    let mask = sched_getaffinity(None).to("read the affinity mask")?;
    let processors: Vec<_> =
        (0..CpuSet::MAX_CPU).filter(|&processor| mask.is_set(processor)).collect();
    let quota = thread::available_parallelism()
        .ok()
        .map(usize::from)
        .filter(|&usable| usable < processors.len());
    Ok(Share { processors, quota })
}

/// The launcher may have bound each rank, so the job's processors are those of all ranks together.
fn is_crowded(shares: &[Share]) -> bool {
    let processors: BTreeSet<_> = shares.iter().flat_map(|share| &share.processors).collect();
    shares.len() > shares.iter().filter_map(|share| share.quota).fold(processors.len(), usize::min)
}

fn get_array<const N: usize>(store: &mut dyn Store, key: &str) -> Result<[u8; N]> {
    store
        .get(0, key)?
        .try_into()
        .map_err(|_| Error::Launcher(format!("the launcher's store damaged the job's {key}")))
}

fn get_text(store: &mut dyn Store, rank: u32, key: &str) -> Result<String> {
    Ok(String::from_utf8_lossy(&store.get(rank, key)?).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_are_numbered_by_first_appearance() {
        let number = |hosts: &[&[u32]]| {
            number_hosts(6, |leader| {
                let ranks = hosts.iter().find(|ranks| ranks[0] == leader).unwrap().to_vec();
                Ok(Host { name: leader.to_string(), ranks })
            })
        };
        let (host_of, names) = number(&[&[4], &[0, 1, 3], &[2, 5]]).unwrap();
        assert_eq!((host_of, names.concat()), (vec![0, 0, 1, 0, 2, 1], "024".into()));
        assert!(number(&[&[0, 1, 2], &[3, 2]]).is_err() && number(&[&[0, 6]]).is_err());
    }

    #[test]
    fn bound_ranks_are_not_crowded() {
        let share = |processors: &[usize], quota| Share { processors: processors.into(), quota };
        assert!(!is_crowded(&[share(&[0], None), share(&[1], None)]));
        assert!(is_crowded(&[share(&[0], None), share(&[0], None)]));
        assert!(is_crowded(&[share(&[0, 1], Some(1)), share(&[0, 1], Some(1))]));
    }
}
