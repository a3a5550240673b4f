//! The file that `mpiexec --record` writes and `--replay` reads. `docs/repeating.md` gives its format.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::str::FromStr;

use crate::Job;
use crate::protocol::Observation;

/// The first word of a file. Its version follows.
pub const MAGIC: &str = "ferry-choices";
pub const VERSION: u32 = 1;
const MAX_LINE: usize = 64 << 10;
const INDICES_PER_LINE: usize = 1000;

/// How one call turned out, of the ways that the standard allows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Choice {
    /// A wildcard got a message of this rank.
    Source(i32),
    /// A wildcard was cancelled before it got one.
    Cancelled,
    /// The call found something: these of its requests, if it has several to choose from.
    Done(Vec<usize>),
}

/// What a file says of one rank.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// The size of the job.
    pub ranks: Option<u32>,
    pub seed: Option<u64>,
    /// By the number of the call, among those that have a choice.
    pub choices: BTreeMap<u64, Choice>,
}

impl Record {
    /// Checks a whole file, and keeps the choices of `rank`.
    pub fn load(path: &Path, rank: Option<u32>) -> Result<Self, String> {
        let file = File::open(path).map_err(|error| error.to_string());
        let record = file.and_then(|file| Self::read(BufReader::new(file), rank));
        record.map_err(|cause| format!("cannot replay {}: {cause}", path.display()))
    }

    fn read(mut file: impl BufRead, rank: Option<u32>) -> Result<Self, String> {
        let (mut record, mut has_begun, mut bytes) = (Self::default(), false, Vec::new());
        for number in 1u64.. {
            bytes.clear();
            let line = file.by_ref().take(MAX_LINE as u64 + 1).read_until(b'\n', &mut bytes);
            match line.map_err(|error| error.to_string())? {
                0 => break,
                1..=MAX_LINE => {}
                _ => return Err(format!("line {number} is longer than {MAX_LINE} bytes")),
            }
            let line = String::from_utf8_lossy(&bytes).to_ascii_lowercase();
            let line = line.trim_start_matches('\u{feff}').split('#').next().unwrap_or_default();
            let outcome = match line.split_whitespace().collect::<Vec<_>>()[..] {
                [] => continue,
                ref words if has_begun => record.add(words, rank),
                [MAGIC, version] if version.parse() == Ok(VERSION) => Ok(()),
                [MAGIC, version] => {
                    Err(format!("it has version {version:?}, and this Ferry MPI reads {VERSION}"))
                }
                _ => break,
            };
            outcome.map_err(|cause| format!("line {number}: {cause}"))?;
            has_begun = true;
        }
        has_begun.then_some(record).ok_or(format!("it does not begin with `{MAGIC} {VERSION}`"))
    }

    fn add(&mut self, words: &[&str], wanted: Option<u32>) -> Result<(), String> {
        let (rank, call, choice) = match *words {
            ["ranks", _] if self.ranks.is_some() => {
                return Err("a second program begins here, and only one can be replayed".into());
            }
            ["ranks", size] => return number(size).map(|size| self.ranks = Some(size)),
            ["seed", seed] => return number(seed).map(|seed| self.seed = Some(seed)),
            [rank, call, "source", source] => {
                (rank, call, Choice::Source(number::<u32>(source)? as i32))
            }
            [rank, call, "cancelled"] => (rank, call, Choice::Cancelled),
            [rank, call, "done", ref indices @ ..] => (
                rank,
                call,
                Choice::Done(indices.iter().map(|it| number(it)).collect::<Result<_, _>>()?),
            ),
            _ => {
                return Err("it is not `RANK CALL` and `source RANK`, `cancelled` or `done`".into());
            }
        };
        let (rank, call) = (number(rank)?, number(call)?);
        match (self.choices.get_mut(&call), choice) {
            _ if let Some(size) = self.ranks.filter(|&size| rank >= size) => {
                return Err(format!("there is no rank {rank} among {size}"));
            }
            _ if wanted != Some(rank) => {}
            (None, choice) => _ = self.choices.insert(call, choice),
            (Some(Choice::Done(earlier)), Choice::Done(more)) => earlier.extend(more),
            _ => return Err(format!("call {call} of rank {rank} has a choice already")),
        }
        Ok(())
    }
}

fn number<T: FromStr>(word: &str) -> Result<T, String> {
    word.parse()
        .map_err(|_| format!("{:?} is not a fitting number", &word[..word.floor_char_boundary(40)]))
}

impl Job {
    /// Begins the record with what holds for all ranks.
    pub fn begin_record(&mut self, seed: Option<u64>) {
        self.expect_to_hand_in();
        if self.rank() == 0 {
            let seed = seed.map(|seed| format!("seed {seed}\n")).unwrap_or_default();
            self.record_lines(format!("ranks {}\n{seed}", self.size()));
        }
    }

    /// Passes a choice on at once, since it may be the one that makes this process crash.
    pub fn record(&mut self, call: u64, choice: &Choice) {
        let start = format!("{} {call}", self.rank());
        match choice {
            Choice::Source(source) => self.record_lines(format!("{start} source {source}\n")),
            Choice::Cancelled => self.record_lines(format!("{start} cancelled\n")),
            Choice::Done(indices) if indices.is_empty() => {
                self.record_lines(format!("{start} done\n"))
            }
            Choice::Done(indices) => indices.chunks(INDICES_PER_LINE).for_each(|some| {
                let list: String = some.iter().map(|index| format!(" {index}")).collect();
                self.record_lines(format!("{start} done{list}\n"))
            }),
        }
    }

    fn record_lines(&mut self, lines: String) {
        if !self.hand_in(Observation::Choices(lines)) {
            self.warn_once("no choices are recorded, since nothing of Ferry's watches this job");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST_VERSION: &str = "ferry-choices 1\nranks 3\nseed 7\n1 0 source 2\n0 0 done\n1 4 done 0 3\n1 2 cancelled\n1 4 done 5\n";

    fn read(text: &str) -> Result<Record, String> {
        Record::read(text.as_bytes(), Some(1))
    }

    #[test]
    fn version_1_is_read_however_it_is_typed() {
        let choices =
            [(0, Choice::Source(2)), (2, Choice::Cancelled), (4, Choice::Done(vec![0, 3, 5]))];
        let expected = Ok(Record { ranks: Some(3), seed: Some(7), choices: choices.into() });
        let typed =
            FIRST_VERSION.replace('\n', " # why\r\n\r\n").replace(' ', "\t ").to_uppercase();
        for text in [FIRST_VERSION, FIRST_VERSION.trim_end(), &format!("\u{feff}\n{typed}")] {
            assert_eq!(read(text), expected);
        }
    }

    #[test]
    fn a_bad_file_is_refused_with_its_cause() {
        for (text, cause) in [
            (String::new(), "does not begin with"),
            ("\x7fELF\0\n".into(), "does not begin with"),
            ("ferry-choices 2\n".into(), "line 1: it has version \"2\""),
            (format!("{FIRST_VERSION}ranks 3\n"), "line 9: a second program"),
            (format!("{FIRST_VERSION}0 1 source -1\n"), "line 9: \"-1\" is not"),
            (format!("{FIRST_VERSION}1 0 source 1\n"), "has a choice already"),
            (format!("{FIRST_VERSION}0 1 sauce\n"), "line 9: it is not"),
            (format!("{FIRST_VERSION}3 1 done\n"), "line 9: there is no rank 3"),
            ("x".repeat(MAX_LINE + 1), "line 1 is longer"),
        ] {
            assert!(read(&text).unwrap_err().contains(cause), "{cause}");
        }
    }
}
