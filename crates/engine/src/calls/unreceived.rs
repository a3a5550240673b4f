//! The warning about messages that the program never received.

use crate::engine::Engine;
use ferry_bootstrap::finding::Finding;
use ferry_endpoint::{Context, Message};
use ferry_objects::COLLECTIVE_LANE;
use ferry_services::collective::Signature;

/// How many of them the warning describes.
const DESCRIBED: usize = 3;

/// Its communicator's context, if it holds data of the program's.
fn program_context(message: &Message) -> Option<Context> {
    let lane = message.envelope.lane();
    (lane == 0 || (lane == COLLECTIVE_LANE && message.len > 0))
        .then(|| message.envelope.context - lane)
}

/// The contexts of the program's unmatched messages. Asked before any rank can have left
/// `MPI_Finalize`, it gives none of a session that starts afterwards.
pub(super) fn contexts(engine: &mut Engine) -> Vec<Context> {
    while engine.progress() {}
    if engine.comms.iter().any(|(_, comm)| comm.session.is_some()) {
        return Vec::new();
    }
    let mut contexts: Vec<_> =
        engine.endpoint.unmatched_messages().filter_map(program_context).collect();
    contexts.sort_unstable();
    contexts.dedup();
    contexts
}

/// Warns of the messages on the communicators of `MPI_Init`, and on the freed ones among `seen`.
pub(super) fn warn(engine: &mut Engine, seen: &[Context]) {
    while engine.progress() {}
    let label = |message: &Message| {
        let context = program_context(message)?;
        match engine.comms.iter().find(|(_, comm)| comm.context == context) {
            Some((_, comm)) => comm.session.is_none().then(|| comm.label()),
            None => seen.binary_search(&context).ok().map(|_| "a freed communicator".into()),
        }
    };
    let mut left =
        engine.endpoint.unmatched_messages().filter_map(|message| Some((message, label(message)?)));
    let describe = |(Message { len, envelope, signature, .. }, label): (&Message, String)| {
        let source = envelope.source;
        if envelope.lane() == 0 {
            return format!("{len} bytes from rank {source} with tag {} on {label}", envelope.tag);
        }
        let call = Signature::from_bits(*signature);
        format!("rank {source} called {call} on {label}, which no collective of this rank matched")
    };
    let mut parts: Vec<_> = left.by_ref().take(DESCRIBED).map(describe).collect();
    parts.extend(Some(left.count()).filter(|&more| more > 0).map(|more| format!("{more} more")));
    if !parts.is_empty() {
        let title = "messages were never received before MPI_Finalize".into();
        engine.endpoint.job_mut().report(Finding {
            title,
            detail: parts.join("; "),
            is_error: false,
        });
    }
}
