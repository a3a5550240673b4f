//! What a thread waits for.

use ferry_endpoint::{CommId, RequestId, Source};
use ferry_services::window::WindowWait;

/// It decides how the thread sleeps, and what a report of a hang says of it.
#[derive(Clone, Copy)]
pub enum Awaited<'a> {
    /// One of these requests.
    AnyOf(&'a [RequestId]),
    /// A message, in a probe.
    Message(CommId, &'a Source),
    /// The ranks of a window.
    Window(&'a WindowWait),
    /// The other ranks' calls of `MPI_Finalize`, which the launcher counts.
    Farewell,
    /// Something that follows from a frame or from a note of activity, in words.
    Event(&'a str),
    /// Something that changes unannounced, such as a word of shared memory, in words.
    Polled(&'a str),
}
