//! The timeline, in the JSON form of Chrome's trace events. `docs/profiling.md` promises its fields.

use std::io::{self, Write};

use ferry_bootstrap::profile::{Event, Trace};
use ferry_bootstrap::protocol::VERSION;
use serde_json::{Value, json};

use super::{Measured, units};

/// Writes one event to a line.
pub fn write(job: &Measured, out: &mut impl Write) -> io::Result<()> {
    let about = json!({ "generator": format!("Ferry MPI {VERSION}"), "command": job.command });
    write!(out, "{{\"displayTimeUnit\":\"ns\",\"otherData\":{about},\"traceEvents\":[")?;
    let origin = job.ranks.values().map(|rank| rank.began).min().unwrap_or(0);
    let mut separator = "\n";
    for (&rank, profile) in &job.ranks {
        // Viewers take process and thread 0 for the kernel's, and a thread's number for the whole machine's.
        let (process, trace) = (u64::from(rank) + 1, &profile.trace);
        let thread = |number: u32| process + u64::from(number) * u64::from(job.size());
        let at = |start: u64| microseconds(profile.began - origin + start);
        let label = |name, tid, args| json!({ "ph": "M", "name": name, "pid": process, "tid": tid, "args": args });
        let process_labels = [
            label(
                "process_name",
                process,
                json!({ "name": format!("rank {rank} on {}", profile.host) }),
            ),
            label("process_sort_index", process, json!({ "sort_index": rank })),
        ];
        let threads = 0..=trace.events.iter().map(|event| event.thread).max().unwrap_or(0);
        let thread_labels = threads.map(|number| {
            label("thread_name", thread(number), json!({ "name": format!("thread {number}") }))
        });
        let calls = trace.events.iter().map(|event| {
            json!({
                "ph": "X", "name": trace.texts[event.name as usize], "pid": process, "tid": thread(event.thread),
                "ts": at(event.start), "dur": microseconds(event.duration), "args": arguments(trace, event),
            })
        });
        let cut = trace.dropped.map(|(calls, start)| {
            json!({
                "ph": "i", "s": "p", "name": "mpi_trace_limit reached", "pid": process, "tid": process,
                "ts": at(start), "args": { "calls_left_out": calls },
            })
        });
        for event in process_labels.into_iter().chain(thread_labels).chain(calls).chain(cut) {
            write!(out, "{}{event}", std::mem::replace(&mut separator, ",\n"))?;
        }
    }
    writeln!(out, "\n]}}")
}

/// The warning that a trace is not complete.
pub fn shortfall(job: &Measured) -> Option<String> {
    let calls = job.sum(|rank| rank.trace.dropped.map_or(0, |(calls, _)| calls));
    (calls > 0).then(|| {
        format!(
            "the trace lacks the last {} calls; raise mpi_trace_limit to get them",
            units::count(calls)
        )
    })
}

fn arguments(trace: &Trace, event: &Event) -> Value {
    let text = |number: u32| trace.texts[number as usize].as_str();
    let numbers = event.arguments.iter().map(|&(name, value)| (text(name), value.into()));
    let others: [Option<(&str, Value)>; 3] = [
        event.comm.map(|name| ("comm", text(name).into())),
        (event.sent > 0).then(|| ("bytes_sent", event.sent.into())),
        (event.calls > 1).then(|| ("calls", event.calls.into())),
    ];
    numbers.chain(others.into_iter().flatten()).collect()
}

fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1000.0
}
