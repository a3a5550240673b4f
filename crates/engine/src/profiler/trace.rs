//! Records each call for the timeline.

use ferry_bootstrap::profile::{Event, Trace};
use ferry_endpoint::{CommId, Table};
use ferry_objects::Communicator;
use hashbrown::HashMap;
use std::ops::Range;
use std::thread::{self, ThreadId};

/// Polls that follow each other within this many nanoseconds are one event.
const POLL_GAP: u64 = 10_000;

/// What a trace shows of a call's arguments.
#[derive(Default)]
pub struct Subject {
    pub comm: Option<CommId>,
    /// The names and values of ranks and tags.
    pub numbers: Vec<(&'static str, i32)>,
}

pub(super) struct Tracer {
    pub trace: Trace,
    limit: usize,
    texts: HashMap<String, u32>,
    /// Each thread's number, and the place of its latest event.
    threads: HashMap<ThreadId, (u32, usize)>,
}

impl Tracer {
    pub(super) fn new(limit: usize) -> Self {
        Self { trace: Trace::default(), limit, texts: HashMap::new(), threads: HashMap::new() }
    }

    pub(super) fn record(
        &mut self,
        name: &str,
        is_poll: bool,
        span: Range<u64>,
        sent: u64,
        comms: &Table<CommId, Communicator>,
        subject: impl FnOnce() -> Subject,
    ) {
        if let Some((calls, _)) = &mut self.trace.dropped {
            *calls += 1;
            return;
        }
        let (name, newcomer) = (self.number(name), (self.threads.len() as u32, usize::MAX));
        let (thread, latest) = self.threads.entry(thread::current().id()).or_insert(newcomer);
        let events = &mut self.trace.events;
        if let Some(last) = events.get_mut(*latest).filter(|last| is_poll && last.name == name)
            && span.start <= last.start + last.duration + POLL_GAP
            && span.start >= last.start
        {
            last.duration = span.end - last.start;
            last.calls += 1;
            last.sent += sent;
            return;
        }
        if events.len() >= self.limit {
            self.trace.dropped = Some((1, span.start));
            return;
        }
        *latest = events.len();
        let (thread, Subject { comm, numbers }) = (*thread, subject());
        let event = Event {
            name,
            thread,
            start: span.start,
            duration: span.end - span.start,
            calls: 1,
            sent,
            comm: comm.and_then(|id| comms.get(id)).map(|comm| self.number(&comm.title())),
            arguments: numbers
                .into_iter()
                .map(|(name, value)| (self.number(name), value))
                .collect(),
        };
        self.trace.events.push(event);
    }

    fn number(&mut self, text: &str) -> u32 {
        *self.texts.entry_ref(text).or_insert_with(|| {
            self.trace.texts.push(text.into());
            self.trace.texts.len() as u32 - 1
        })
    }
}
