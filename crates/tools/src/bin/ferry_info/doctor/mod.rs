//! `--doctor`: the ranks of a job try every route between their hosts, and rank 0 says what is wrong.
//!
//! They keep in step over `tcp`, and open each network that they try apart from that.

mod files;
mod host;
mod report;
mod routes;

use std::error::Error;

use ferry_engine::{CommId, Entered, Process, ThreadLevel};
use ferry_params::{Origin, Settings};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::host::Rank;
use self::report::Findings;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Returns the report, which is empty on all ranks but 0, and whether it names a problem.
pub fn examine(settings: &Settings) -> Result<(String, bool)> {
    let mut plain = settings.clone();
    for (name, value) in
        [("btl", "self,sm,tcp"), ("pml", ""), ("mtl", ""), ("mpi_explain", "false")]
    {
        plain.set(name, value, Origin::Program)?;
    }
    // Opening a library may change what is found here.
    let mut me = Rank::of_this_process();
    let mut team = Team(Process::start(ThreadLevel::Single, Some(plain))?.enter());
    let job = team.0.endpoint.job();
    me.host = job.host_name(job.host_of(job.rank())).into();
    let ranks = team.gather(&me)?;
    let routes = routes::try_all(&mut team, settings)?;
    let files = files::try_locks(&mut team)?;
    let is_first = team.rank() == 0;
    team.0.finalize();
    Ok(if is_first {
        Findings { settings, ranks, routes, files }.report()
    } else {
        Default::default()
    })
}

/// All ranks of the job.
struct Team(Entered<'static>);

impl Team {
    fn rank(&self) -> u32 {
        self.0.endpoint.me()
    }

    /// The first rank of each host.
    fn delegates(&self) -> Vec<u32> {
        let job = self.0.endpoint.job();
        let mut is_seen = vec![false; job.host_count() as usize];
        let is_first =
            |&rank: &u32| !std::mem::replace(&mut is_seen[job.host_of(rank) as usize], true);
        (0..job.size()).filter(is_first).collect()
    }

    /// Waits for all ranks, and gives each one's value.
    fn gather<T: Serialize + DeserializeOwned>(&mut self, own: &T) -> Result<Vec<T>> {
        let all = self.0.allgather_bytes(CommId::WORLD, &postcard::to_stdvec(own)?)?;
        all.iter().map(|bytes| Ok(postcard::from_bytes(bytes)?)).collect()
    }
}
