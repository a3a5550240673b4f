//! Files that a fabric's library makes for one process, and leaves behind if that process is killed.

use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};

use crate::job::Job;
use crate::protocol::Request;

const FOLDER: &str = "/dev/shm/";

#[derive(Debug, Serialize, Deserialize)]
pub struct Litter {
    name: String,
    inode: u64,
}

impl Litter {
    /// Removes the file, unless it is gone or its name has passed to another.
    pub fn remove(&self) {
        let path = format!("{FOLDER}{}", self.name);
        if std::fs::symlink_metadata(&path).is_ok_and(|file| file.ino() == self.inode) {
            _ = std::fs::remove_file(path);
        }
    }
}

impl Job {
    /// Has the daemon remove them when this rank ends. No peer's files may be mapped yet.
    pub fn name_library_files(&self) {
        // Those of libfabric's shm provider, and of PSM2.
        let openings = [format!("{}:", std::process::id()), "psm2_shm.".into()];
        let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
        for line in String::from_utf8_lossy(&maps).lines() {
            if let [.., inode, path] = Vec::from_iter(line.split_whitespace())[..]
                && let (Some(name), Ok(inode)) = (path.strip_prefix(FOLDER), inode.parse())
                && openings.iter().any(|opening| name.starts_with(opening))
            {
                self.tell_daemon(&Request::Litter(Litter { name: name.into(), inode }));
            }
        }
    }
}
