//! What a rank knows of its host and its limits, and what is wrong with those.

use std::collections::BTreeMap;

use ferry_hardware::{Topology, format_list};
use ferry_transport::fabrics::devices;
use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};

/// With less, large messages and windows are soon copied instead of registered.
const AMPLE_LOCKED_MEMORY: u64 = 1 << 30;
/// Beside one for each peer.
const SPARE_DESCRIPTORS: u64 = 64;

#[derive(Serialize, Deserialize)]
pub struct Rank {
    pub host: String,
    pub system: String,
    processors: Vec<usize>,
    has_adapter: bool,
    locked_memory: Option<u64>,
    descriptors: Option<u64>,
}

impl Rank {
    pub fn of_this_process() -> Self {
        let system = rustix::system::uname();
        let [name, release, machine] =
            [system.sysname(), system.release(), system.machine()].map(|it| it.to_string_lossy());
        Self {
            host: String::new(),
            system: format!("Ferry MPI {}, {name} {release} {machine}", crate::render::VERSION),
            processors: Topology::of_this_thread().processors().into(),
            has_adapter: !devices::survey().is_empty(),
            locked_memory: getrlimit(Resource::Memlock).current,
            descriptors: getrlimit(Resource::Nofile).maximum,
        }
    }

    pub fn limits(&self) -> String {
        let limit = |value: Option<u64>| value.map_or("unlimited".into(), |it| it.to_string());
        let locked = limit(self.locked_memory.map(|bytes| bytes >> 10));
        format!("ulimit -l {locked}, ulimit -Hn {}", limit(self.descriptors))
    }

    /// In a job of `size` ranks.
    pub fn problems(&self, size: usize) -> impl Iterator<Item = String> {
        let locked = self.locked_memory.filter(|&it| self.has_adapter && it < AMPLE_LOCKED_MEMORY);
        let locked = locked.map(|bytes| {
            format!(
                "`ulimit -l` allows only {} KiB of locked memory, and an adapter needs more; make it \
                 unlimited, for the scheduler's daemon or sshd too",
                bytes >> 10
            )
        });
        let descriptors = self.descriptors.filter(|&it| it < size as u64 + SPARE_DESCRIPTORS);
        let descriptors = descriptors.map(|limit| {
            format!(
                "`ulimit -Hn` allows only {limit} descriptors, too few for tcp between {size} ranks"
            )
        });
        locked.into_iter().chain(descriptors)
    }
}

/// The ranks that have each set of processors, on one host.
pub struct Bindings<'a>(BTreeMap<&'a [usize], Vec<usize>>);

impl<'a> Bindings<'a> {
    pub fn of(ranks: impl Iterator<Item = (usize, &'a Rank)>) -> Self {
        let mut sets = BTreeMap::<_, Vec<_>>::new();
        ranks.for_each(|(number, rank)| sets.entry(&*rank.processors).or_default().push(number));
        Self(sets)
    }

    /// Such as `0-3 | 4-7`, with a count before a set that several ranks have.
    pub fn describe(&self) -> String {
        let describe = |(set, ranks): (&&[usize], &Vec<usize>)| match ranks.len() {
            1 => format_list(set),
            count => format!("{count} ranks on {}", format_list(set)),
        };
        self.0.iter().map(describe).collect::<Vec<_>>().join(" | ")
    }

    /// Sets that confine more ranks than they have processors.
    pub fn overlaps(&self) -> impl Iterator<Item = String> {
        self.0.keys().filter_map(|set| {
            let within = self.0.iter().filter(|(other, _)| other.iter().all(|it| set.contains(it)));
            let count: usize = within.map(|(_, ranks)| ranks.len()).sum();
            (count > set.len()).then(|| {
                format!(
                    "bindings overlap: {count} ranks have only the processors {}",
                    format_list(set)
                )
            })
        })
    }
}

#[test]
fn ranks_overlap_only_if_they_outnumber_their_processors() {
    let overlaps = |sets: &[&[usize]]| {
        let rank = |set: &&[usize]| Rank { processors: set.to_vec(), ..Rank::of_this_process() };
        let ranks: Vec<_> = sets.iter().map(rank).collect();
        Bindings::of(ranks.iter().enumerate()).overlaps().collect::<Vec<_>>()
    };
    assert!(overlaps(&[&[0, 1], &[0, 1], &[2]]).is_empty());
    assert_eq!(
        overlaps(&[&[0, 1], &[0], &[1], &[2]]),
        ["bindings overlap: 3 ranks have only the processors 0-1"]
    );
}
