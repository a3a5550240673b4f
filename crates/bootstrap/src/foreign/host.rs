//! Under another launcher, the lowest rank of each host does the daemon's part: it builds the
//! layout and hands it, with the shared memory, to its neighbours.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::{AsFd, OwnedFd};
use std::thread;

use rustix::process::{PTracer, getppid, set_ptracer};
use rustix::thread::{CpuSet, sched_getaffinity};
use serde::{Deserialize, Serialize};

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

/// Finds this rank's place in the job. Collective.
pub(super) fn settle(store: &mut dyn Store) -> Result<Place> {
    let facts = store.facts()?;
    let Facts { rank, size, app_number, .. } = facts;
    if rank >= size {
        return Err(Error::Launcher(format!(
            "the launcher made this process rank {rank} of {size}"
        )));
    }
    let (host_of, leaders) = match store.nodes(size)? {
        Some(nodes) => number_hosts(nodes),
        None => number_hosts(names_of_all(store, &facts)?),
    };
    // Yama then lets the launcher's other children copy from this process. It fails without Yama.
    let _ = getppid().map(|parent| set_ptracer(PTracer::ProcessID(parent)));
    let leader = leaders[host_of[rank as usize] as usize];
    let (crowded, layout, memory) = if rank == leader {
        lead(store, &facts, host_of, &leaders)?
    } else {
        follow(store, leader)?
    };
    Ok(Place { rank, app_number, crowded, layout, memory: Some(memory) })
}

fn names_of_all(store: &mut dyn Store, facts: &Facts) -> Result<Vec<Vec<u8>>> {
    store.put(facts.rank, "node", this_host().as_bytes())?;
    store.fence()?;
    (0..facts.size).map(|rank| store.get(rank, "node")).collect()
}

/// Gives the host of each rank, numbered by first appearance, and each host's lowest rank.
fn number_hosts<T: Ord>(nodes: Vec<T>) -> (Vec<u32>, Vec<u32>) {
    let (mut numbers, mut leaders) = (BTreeMap::new(), Vec::new());
    let number = |(rank, node)| {
        *numbers.entry(node).or_insert_with(|| {
            leaders.push(rank);
            leaders.len() as u32 - 1
        })
    };
    ((0..).zip(nodes).map(number).collect(), leaders)
}

fn lead(
    store: &mut dyn Store,
    facts: &Facts,
    host_of: Vec<u32>,
    leaders: &[u32],
) -> Result<(bool, Layout, OwnedFd)> {
    let listener = Listener::new().to("listen for the ranks of this host")?;
    store.put(facts.rank, "socket", listener.name().as_bytes())?;
    store.put(facts.rank, "host", this_host().as_bytes())?;
    if facts.rank == 0 {
        store.put(0, "id", &random::<8>().to("draw the job's number")?)?;
        store.put(0, "secret", &random::<32>().to("draw the job's secret")?)?;
    }
    store.fence()?;
    let layout = Layout {
        id: u64::from_le_bytes(get_array(store, "id")?),
        secret: get_array(store, "secret")?,
        universe_size: facts.universe_size.max(facts.size),
        parent_port: None,
        host_names: leaders
            .iter()
            .map(|&leader| get_text(store, leader, "host"))
            .collect::<Result<_>>()?,
        host_of,
    };
    let ranks = layout.ranks_on(layout.host_of[facts.rank as usize]).len();
    let (mut neighbours, mut shares) = (Vec::new(), vec![own_share()?]);
    while shares.len() < ranks {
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

fn follow(store: &mut dyn Store, leader: u32) -> Result<(bool, Layout, OwnedFd)> {
    const ACTION: &str = "get shared memory from the lowest rank of this host";
    store.fence()?;
    let (channel, _) = Channel::connect(&get_text(store, leader, "socket")?).to(ACTION)?;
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
        assert_eq!(number_hosts(vec![7, 7, 2, 7, 9, 2]), (vec![0, 0, 1, 0, 2, 1], vec![0, 2, 4]));
    }

    #[test]
    fn bound_ranks_are_not_crowded() {
        let share = |processors: &[usize], quota| Share { processors: processors.into(), quota };
        assert!(!is_crowded(&[share(&[0], None), share(&[1], None)]));
        assert!(is_crowded(&[share(&[0], None), share(&[0], None)]));
        assert!(is_crowded(&[share(&[0, 1], Some(1)), share(&[0, 1], Some(1))]));
    }
}
