//! What all ranks of a job know alike: its identity and where each rank runs.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

pub use ferry_process::random;
use rustix::fs::{MemfdFlags, Mode, OFlags, memfd_create, open, unlink};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

/// The identity of a job and the host of each rank.
#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    /// Random, but not secret.
    pub id: u64,
    /// Proves membership of the job.
    pub secret: [u8; 32],
    /// How many processes could usefully run, spawned ones included.
    pub universe_size: u32,
    /// For each rank, an index into `host_names`.
    pub host_of: Vec<u32>,
    /// The hosts that have at least one rank.
    pub host_names: Vec<String>,
    /// For a spawned job, where its parent waits for it.
    pub parent_port: Option<String>,
    /// Whether the other ranks go on when one dies.
    pub survives_deaths: bool,
}

impl Layout {
    /// A layout with a fresh identity.
    pub fn new(host_of: Vec<u32>, host_names: Vec<String>, universe_size: u32) -> io::Result<Self> {
        Ok(Self {
            id: u64::from_ne_bytes(random()?),
            secret: random()?,
            universe_size,
            host_of,
            host_names,
            parent_port: None,
            survives_deaths: false,
        })
    }

    /// The ranks on `host`, ascending.
    pub fn ranks_on(&self, host: u32) -> Vec<u32> {
        (0..).zip(&self.host_of).filter(|&(_, &on)| on == host).map(|(rank, _)| rank).collect()
    }

    /// Writes the layout once to a nameless file that all ranks of a host can read.
    pub fn store(&self) -> io::Result<OwnedFd> {
        let mut file = File::from(nameless_file("ferry-layout")?);
        file.write_all(&postcard::to_stdvec(self).map_err(io::Error::other)?)?;
        Ok(file.into())
    }

    /// Reads what [`Self::store`] wrote.
    pub fn load(file: OwnedFd) -> io::Result<Self> {
        let mut bytes = vec![0; rustix::fs::fstat(&file)?.st_size as usize];
        File::from(file).read_exact_at(&mut bytes, 0)?;
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }
}

/// An empty file that lives in memory for as long as a process holds it.
pub fn nameless_file(label: &str) -> io::Result<OwnedFd> {
    match memfd_create(label, MemfdFlags::CLOEXEC) {
        // Linux has the call from 3.17 on.
        Err(Errno::NOSYS) => {
            let path = format!("/dev/shm/{label}-{}", hex::encode(random::<12>()?));
            let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let file = open(&path, flags, Mode::RUSR | Mode::WUSR)?;
            unlink(&path)?;
            Ok(file)
        }
        file => Ok(file?),
    }
}

/// The name this host gives itself.
pub fn this_host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
