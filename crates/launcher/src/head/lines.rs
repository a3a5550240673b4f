//! Merges the ranks' output so that lines stay whole, and a prompt with no newline still appears.
//!
//! An unfinished line is held back for a moment. If it is then shown, its rank has the floor: the
//! others wait until it finishes the line, but not for long.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::console::Console;
use crate::system::poll::is_due;
use crate::wire::{RankId, Stream};

const PROMPT_DELAY: Duration = Duration::from_millis(50);
const FLOOR_TIME: Duration = Duration::from_secs(1);
/// Buffered output arrives in multiples of this. It stops in mid-line, but is no prompt.
const STDIO_BLOCK: usize = 4096;
/// Held bytes of one rank past which they are shown, whole line or not.
pub const MAX_HELD: usize = 4 << 20;

pub struct Lines {
    is_tagged: bool,
    streams: [Merger; 2],
}

#[derive(Default)]
struct Merger {
    held: BTreeMap<RankId, Held>,
    /// The rank whose line is shown in part, and until when others wait for it.
    floor: Option<(RankId, Instant)>,
}

#[derive(Default)]
struct Held {
    bytes: Vec<u8>,
    /// What goes before each line.
    tag: String,
    /// When to show the unfinished line at the end.
    due: Option<Instant>,
    closed: bool,
}

impl Lines {
    pub fn new(is_tagged: bool) -> Self {
        Self { is_tagged, streams: Default::default() }
    }

    pub fn add(
        &mut self,
        from: RankId,
        stream: Stream,
        tag: String,
        bytes: &[u8],
        console: &mut Console,
    ) {
        let held = self.streams[stream as usize].held.entry(from).or_default();
        held.bytes.extend_from_slice(bytes);
        held.tag = tag;
        if bytes.len().is_multiple_of(STDIO_BLOCK) {
            held.due = None;
        } else if held.due.is_none() || bytes.contains(&b'\n') {
            held.due = Some(Instant::now() + PROMPT_DELAY);
        }
        self.release(from, stream, console);
    }

    pub fn close(&mut self, from: RankId, stream: Stream, console: &mut Console) {
        self.streams[stream as usize].held.entry(from).or_default().closed = true;
        self.release(from, stream, console);
    }

    pub fn close_all(&mut self, console: &mut Console) {
        for stream in [Stream::Out, Stream::Error] {
            let merger = &self.streams[stream as usize];
            let ranks: Vec<_> = merger
                .floor
                .iter()
                .map(|(rank, _)| rank)
                .chain(merger.held.keys())
                .copied()
                .collect();
            ranks.into_iter().for_each(|rank| self.close(rank, stream, console));
        }
    }

    /// Shows a line of `mpiexec`'s own.
    pub fn interject(&mut self, line: &str, console: &mut Console) {
        let start =
            if self.streams[Stream::Error as usize].floor.take().is_some() { "\n" } else { "" };
        console.push(Stream::Error, format!("{start}{line}").into());
        self.release_all(Stream::Error, console);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.streams.iter().filter_map(Merger::deadline).min()
    }

    pub fn serve(&mut self, console: &mut Console) {
        for stream in [Stream::Out, Stream::Error] {
            if is_due(self.streams[stream as usize].deadline()) {
                self.release_all(stream, console);
            }
        }
    }

    fn release(&mut self, from: RankId, stream: Stream, console: &mut Console) {
        let merger = &mut self.streams[stream as usize];
        let had_floor = merger.floor.is_some();
        console.push(stream, merger.take(from, self.is_tagged));
        if had_floor && merger.floor.is_none() {
            self.release_all(stream, console);
        }
    }

    fn release_all(&mut self, stream: Stream, console: &mut Console) {
        let merger = &mut self.streams[stream as usize];
        for rank in merger.held.keys().copied().collect::<Vec<_>>() {
            console.push(stream, merger.take(rank, self.is_tagged));
        }
    }
}

impl Merger {
    fn deadline(&self) -> Option<Instant> {
        let ready_at = |held: &Held| {
            if held.closed || held.bytes.contains(&b'\n') { Some(Instant::now()) } else { held.due }
        };
        let earliest = self.held.values().filter_map(ready_at).min()?;
        Some(self.floor.map_or(earliest, |(_, until)| until.max(earliest)))
    }

    /// What may be shown now of the output of `from`.
    fn take(&mut self, from: RankId, is_tagged: bool) -> Vec<u8> {
        let Some(held) = self.held.get_mut(&from) else { return Vec::new() };
        let is_full = held.bytes.len() > MAX_HELD;
        let continues = self.floor.is_some_and(|(rank, _)| rank == from);
        let interrupts = self.floor.is_some() && !continues;
        if interrupts
            && !is_full
            && !held.bytes.is_empty()
            && !is_due(self.floor.map(|(_, until)| until))
        {
            return Vec::new();
        }
        let whole = held.bytes.iter().rposition(|&byte| byte == b'\n').map(|last| last + 1);
        let shows_all =
            held.closed || (whole.is_none() && (continues || is_full)) || is_due(held.due);
        let count = if shows_all { held.bytes.len() } else { whole.unwrap_or(0) };

        let mut shown = Vec::with_capacity(count);
        if interrupts && count > 0 && is_tagged {
            shown.push(b'\n');
        }
        for (index, line) in held.bytes[..count].split_inclusive(|&byte| byte == b'\n').enumerate()
        {
            if index > 0 || !continues {
                shown.extend_from_slice(held.tag.as_bytes());
            }
            shown.extend_from_slice(line);
        }
        held.bytes.drain(..count);

        let is_unfinished = shown.last().map_or(continues, |&last| last != b'\n');
        if is_unfinished && held.closed && is_tagged {
            shown.push(b'\n');
        }
        if is_unfinished && !held.closed {
            let since_start = self.floor.filter(|_| continues && whole.is_none());
            self.floor = since_start.or(Some((from, Instant::now() + FLOOR_TIME)));
        } else if continues || count > 0 {
            self.floor = None;
        }
        if held.bytes.is_empty() {
            self.held.remove(&from);
        }
        shown
    }
}
