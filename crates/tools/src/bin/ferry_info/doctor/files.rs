//! Whether the working folder has locks, and whether they reach from one host to the others.

use std::fs::File;

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::{Result, Team};

/// What one rank has found.
#[derive(Serialize, Deserialize)]
pub enum Locks {
    Work,
    /// There is nothing to lock, and why.
    Untried(String),
    Broken(String),
}

/// Rank 0 locks a new file, and the first rank of each other host tries to.
pub fn try_locks(team: &mut Team) -> Result<Vec<Option<Locks>>> {
    let name = format!(".ferry-doctor-{:x}", team.0.endpoint.job().id());
    let lock = |file: &File| fcntl_lock(file, FlockOperation::NonBlockingLockExclusive);
    let refused = |cause| {
        Locks::Broken(format!(
            "the working folder's file system has no locks ({cause}), which HDF5 and atomic MPI-IO \
             between jobs rely on; mount it with locks"
        ))
    };
    let made = (team.rank() == 0).then(|| File::create_new(&name));
    let first = made.as_ref().map(|made| match made {
        Ok(file) => lock(file).map_or_else(refused, |()| Locks::Work),
        Err(cause) => Locks::Untried(format!("no file can be made in the working folder: {cause}")),
    });
    let is_locked = matches!(team.gather(&first)?[0], Some(Locks::Work));
    let rival = || match File::options().write(true).open(&name).map(|file| lock(&file)) {
        Err(cause) => Locks::Untried(format!("the working folder is not that of rank 0: {cause}")),
        Ok(Err(Errno::AGAIN | Errno::ACCESS)) => Locks::Work,
        Ok(Err(cause)) => refused(cause),
        Ok(Ok(())) => Locks::Broken(
            "locks in the working folder hold only within a host; mount it without nolock, \
             local_lock or localflock"
                .into(),
        ),
    };
    let is_rival = is_locked && team.delegates().contains(&team.rank());
    let found = team.gather(&first.or_else(|| is_rival.then(rival)));
    if let Some(Ok(file)) = made {
        drop(file);
        std::fs::remove_file(name)?;
    }
    found
}
