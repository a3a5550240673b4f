//! `--profile` and `--trace`: gathers what the ranks measured, and writes the files once the job has ended.
//!
//! The measurements travel up the launcher's own tree, so the hosts need share no file system.

mod advice;
mod calls;
mod heat_map;
mod html;
mod page;
mod trace;
mod units;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use ferry_bootstrap::profile::Profile;
use ferry_diagnosis::Namer;
use ferry_params::{Param, Settings, observe};

use crate::wire::RankId;
use crate::{OrSay, Result};

#[derive(Default)]
pub struct Profiles {
    page: Option<PathBuf>,
    trace: Option<PathBuf>,
    /// What has come so far of each rank's profile.
    arriving: BTreeMap<u32, Vec<u8>>,
    job: Measured,
}

/// All that is known of the job.
#[derive(Default)]
struct Measured {
    command: String,
    ranks: BTreeMap<u32, Profile>,
}

impl Profiles {
    /// Fails now, rather than after the job, if a file cannot be written.
    pub fn new(command: String, settings: &Settings) -> Result<Self> {
        Ok(Self {
            page: destination(settings, &observe::PROFILE, "profile", "html")?,
            trace: destination(settings, &observe::TRACE, "trace", "json")?,
            arriving: BTreeMap::new(),
            job: Measured { command, ranks: BTreeMap::new() },
        })
    }

    /// An empty piece ends a profile.
    pub fn add(&mut self, who: RankId, piece: &[u8]) {
        if who.world != 0 {
            return;
        }
        if !piece.is_empty() {
            self.arriving.entry(who.rank).or_default().extend(piece);
        } else if let Some(bytes) = self.arriving.remove(&who.rank)
            && let Ok(profile) = postcard::from_bytes(&bytes)
        {
            self.job.ranks.insert(who.rank, profile);
        }
    }

    /// Writes the files, and gives the warnings for the user.
    pub fn write(&self, settings: &Settings, name: Namer) -> Result<Vec<String>> {
        let paths = self.page.iter().chain(&self.trace);
        if self.job.ranks.is_empty() {
            let why = "no rank reached MPI_Finalize through the C or Fortran interface";
            return Ok(paths
                .map(|path| format!("{} is not written: {why}", path.display()))
                .collect());
        }
        let page = self.page.as_ref().map_or(Ok(()), |path| {
            let written = fs::write(path, page::render(&self.job, settings, name));
            written.or_say(format_args!("cannot write {}", path.display()))
        });
        if let Some(path) = &self.trace {
            let write = || {
                let mut file = BufWriter::new(File::create(path)?);
                trace::write(&self.job, &mut file)?;
                file.flush()
            };
            write().or_say(format_args!("cannot write {}", path.display()))?;
        }
        page.map(|()| self.job.missing().into_iter().chain(trace::shortfall(&self.job)).collect())
    }
}

/// The ending is required so that a forgotten name cannot make the user's program the file.
fn destination(
    settings: &Settings,
    parameter: &Param<String>,
    what: &str,
    ending: &str,
) -> Result<Option<PathBuf>> {
    let path = PathBuf::from(settings.get(parameter));
    if path.as_os_str().is_empty() {
        return Ok(None);
    }
    if !path.extension().is_some_and(|its| its.eq_ignore_ascii_case(ending)) {
        return Err(format!("the name of the {what}, {}, must end in .{ending}", path.display()));
    }
    let tried = match File::create_new(&path) {
        Ok(_) => fs::remove_file(&path),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            File::options().append(true).open(&path).map(drop)
        }
        Err(error) => Err(error),
    };
    tried.or_say(format_args!("cannot write the {what} to {}", path.display()))?;
    Ok(Some(path))
}

impl Measured {
    /// The number of ranks, with those that gave no profile.
    fn size(&self) -> u32 {
        self.ranks.values().map(|rank| rank.job_size).max().unwrap_or(0)
    }

    fn sum(&self, of: impl Fn(&Profile) -> u64) -> u64 {
        self.ranks.values().map(of).sum()
    }

    /// The time of all ranks together.
    fn total_time(&self) -> u64 {
        self.sum(|rank| rank.elapsed)
    }

    fn missing(&self) -> Option<String> {
        let (missing, size) = (self.size() as usize - self.ranks.len(), self.size());
        (missing > 0).then(|| format!("{missing} of the {size} ranks gave no measurements"))
    }
}

/// Threads and sampling can make the calls add up to more than the rank's time.
fn time_in_mpi(rank: &Profile) -> u64 {
    rank.calls.iter().map(|call| call.time).sum::<u64>().min(rank.elapsed)
}
