//! Writes the ranks' output to files on `mpiexec`'s host. Ranks may share a file, so lines are kept whole.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, OpenOptions};
use std::io::{self, Write};

use super::labels::Speaker;
use super::lines::MAX_HELD;
use crate::wire::{RankId, Stream};
use crate::{OrSay, Result};

/// A job may have more files than `mpiexec` has descriptors.
const MAX_OPEN: usize = 32;

/// How the files of a stream are named.
#[derive(Clone)]
pub enum Destination {
    /// For [`Speaker::expand`].
    Pattern(String),
    /// `FOLDER/1/rank.07/stdout`
    Folder(String),
    /// `STEM.1.07.out`
    Stem(String),
}

impl Destination {
    pub fn file_of(&self, speaker: &Speaker) -> String {
        let (world, is_out) = (speaker.who.world + 1, speaker.stream == Stream::Out);
        // Open MPI pads a rank to the width of the job's size.
        let rank = format!("{:01$}", speaker.who.rank, speaker.world_size.to_string().len());
        let stream = if is_out { "out" } else { "err" };
        match self {
            Self::Pattern(pattern) => speaker.expand(pattern),
            Self::Folder(folder) => format!("{folder}/{world}/rank.{rank}/std{stream}"),
            Self::Stem(stem) => format!("{stem}.{world}.{rank}.{stream}"),
        }
    }
}

#[derive(Default)]
pub struct Files {
    unfinished: BTreeMap<(RankId, Stream), Vec<u8>>,
    /// The files that this job has emptied.
    begun: BTreeSet<String>,
    open: BTreeMap<String, File>,
}

impl Files {
    /// Adds output to the file `name`. No bytes mean that the stream has closed.
    pub fn add(
        &mut self,
        from: (RankId, Stream),
        name: &str,
        tag: &str,
        bytes: &[u8],
    ) -> Result<()> {
        let held = self.unfinished.entry(from).or_default();
        let earlier = held.len();
        held.extend_from_slice(bytes);
        let count = match bytes.iter().rposition(|&byte| byte == b'\n') {
            Some(last) => earlier + last + 1,
            None if bytes.is_empty() || held.len() > MAX_HELD => held.len(),
            None => 0,
        };
        let mut text = Vec::with_capacity(count);
        for line in held[..count].split_inclusive(|&byte| byte == b'\n') {
            text.extend_from_slice(tag.as_bytes());
            text.extend_from_slice(line);
            // Or the next rank's tag would not start a line.
            text.extend((!tag.is_empty() && !line.ends_with(b"\n")).then_some(b'\n'));
        }
        held.drain(..count);
        self.write(name, &text).or_say(format_args!("cannot write the job's output to {name}"))
    }

    /// The streams whose last line has not been written.
    pub fn unfinished(&self) -> Vec<(RankId, Stream)> {
        self.unfinished.iter().filter(|(_, held)| !held.is_empty()).map(|(&from, _)| from).collect()
    }

    fn write(&mut self, name: &str, text: &[u8]) -> io::Result<()> {
        if !self.open.contains_key(name) {
            if self.open.len() == MAX_OPEN {
                self.open.pop_last();
            }
            let file = OpenOptions::new().create(true).append(true).open(name)?;
            if self.begun.insert(name.into()) && file.metadata()?.is_file() {
                file.set_len(0)?;
            }
            self.open.insert(name.into(), file);
        }
        (&self.open[name]).write_all(text)
    }
}
