//! What every rank is doing, as `ferry_top` shows it.

use crate::folding::{Namer, Style, bytes, fold, origins, seconds};
use crate::{Activity, Ranks, Snapshot};
use std::time::Duration;

const HEADINGS: [&str; 10] =
    ["RANK", "HOST", "STATE", "FOR", "RECVS", "UNMATCHED", "SENDS", "SENT", "PID", "CALL"];

/// One rank.
pub struct Row<'a> {
    pub host: &'a str,
    pub process: Option<u32>,
    /// The last that it said.
    pub snapshot: Option<&'a Snapshot>,
    /// Set if it did not answer this time.
    pub silence: Option<Silence>,
}

/// What the system says of a rank that does not answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Silence {
    Computing,
    /// In a system call of the program's, or in one for a file.
    Sleeping,
    Stopped,
    /// Before `MPI_Init` or after `MPI_Finalize`.
    Outside,
    Exited,
    /// Its host does not answer either.
    Unknown,
}

/// A table of `rows`, which are in the order of their ranks. Past `room` lines, ranks that do the
/// same share one, with their longest wait and the sums of their figures.
pub fn describe_ranks(rows: &[Row], room: usize, name: Namer) -> String {
    let ranks: Vec<u32> = (0..rows.len() as u32).collect();
    let words = |rank: u32, style| {
        let own = (rows.len() <= room).then_some(rank);
        (own, rows[rank as usize].state(), rows[rank as usize].call(style, name))
    };
    let groups = fold(&ranks, rows.len() as u32, room, words);
    let mut table = vec![HEADINGS.map(String::from)];
    table.extend(groups.iter().take(room).map(|(ranks, (_, state, call))| {
        cells(ranks, &ranks.iter().map(|it| &rows[it as usize]).collect::<Vec<_>>(), state, call)
    }));
    let width =
        |column: usize| table.iter().map(|it| it[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; HEADINGS.len()] = std::array::from_fn(width);
    let line = |cells: &[String; HEADINGS.len()]| {
        let padded = cells.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
            if (3..9).contains(&column) {
                format!("{cell:>width$}")
            } else {
                format!("{cell:width$}")
            }
        });
        padded.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    let mut text: String = table.iter().map(line).collect();
    if groups.len() > room {
        let rest: Ranks = groups[room..].iter().flat_map(|(ranks, _)| ranks.iter()).collect();
        text += &format!("not shown: {}\n", rest.named());
    }
    let origins = origins(rows.iter().filter_map(Row::answer), name);
    origins.iter().fold(text, |text, origin| text + origin + "\n")
}

fn cells(ranks: &Ranks, rows: &[&Row], state: &str, call: &str) -> [String; HEADINGS.len()] {
    let snapshots = || rows.iter().filter_map(|row| row.snapshot);
    let sum = |figure: fn(&Snapshot) -> u64, words: fn(u64) -> String| {
        snapshots().map(figure).reduce(u64::saturating_add).map_or("-".into(), words)
    };
    let count = |count: u64| count.to_string();
    let is_one_host = rows.iter().all(|row| row.host == rows[0].host);
    [
        ranks.to_string(),
        if is_one_host { rows[0].host } else { "several" }.into(),
        state.into(),
        rows.iter().filter_map(|row| row.waited()).max().map_or("-".into(), seconds),
        sum(|it| it.posted_receives, count),
        sum(|it| it.unmatched_messages, count),
        sum(|it| it.open_sends, count),
        sum(|it| it.bytes_sent, bytes),
        rows[0].process.filter(|_| rows.len() == 1).map_or("-".into(), |id| id.to_string()),
        call.into(),
    ]
}

impl Row<'_> {
    /// What it has said this time.
    pub fn answer(&self) -> Option<&Snapshot> {
        self.snapshot.filter(|_| self.silence.is_none())
    }

    /// Such as `waiting` or `computing`.
    pub fn state(&self) -> &'static str {
        match (self.answer().map(|answer| answer.activity), self.silence) {
            (Some(Activity::Waiting), _) => "waiting",
            (Some(Activity::Polling), _) => "polling",
            (Some(Activity::Working), _) => "working",
            (None, Some(Silence::Computing)) => "computing",
            (None, Some(Silence::Sleeping)) => "sleeping",
            (None, Some(Silence::Stopped)) => "stopped",
            (None, Some(Silence::Outside)) => "outside MPI",
            (None, Some(Silence::Exited)) => "exited",
            (None, _) => "no answer",
        }
    }

    fn call(&self, style: Style, name: Namer) -> String {
        self.answer().map_or(String::new(), |answer| answer.words(style, name))
    }

    fn waited(&self) -> Option<Duration> {
        let answer = self.answer().filter(|answer| answer.activity != Activity::Working)?;
        Some(answer.waits.first()?.lasted)
    }
}
