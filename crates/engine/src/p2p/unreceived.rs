//! The warning about messages that the program never received.

use super::Message;
use crate::collective::Signature;
use crate::{COLLECTIVE_LANE, CONTEXT_LANES, Context, Engine};
use ferry_bootstrap::finding::Finding;

/// How many of them the warning describes.
const DESCRIBED: usize = 3;

impl Message {
    /// Its communicator's context, if it holds data of the program's.
    fn program_context(&self) -> Option<Context> {
        let lane = self.envelope.context % CONTEXT_LANES;
        (lane == 0 || (lane == COLLECTIVE_LANE && self.len > 0))
            .then(|| self.envelope.context - lane)
    }
}

impl Engine {
    /// The contexts of the program's unmatched messages. Asked before any rank can have left
    /// `MPI_Finalize`, it gives none of a session that starts afterwards.
    pub(crate) fn unreceived_contexts(&mut self) -> Vec<Context> {
        while self.progress() {}
        if self.comms.iter().any(|(_, comm)| comm.session.is_some()) {
            return Vec::new();
        }
        let mut contexts: Vec<_> =
            self.unmatched_messages().filter_map(Message::program_context).collect();
        contexts.sort_unstable();
        contexts.dedup();
        contexts
    }

    /// Warns of the messages on the communicators of `MPI_Init`, and on the freed ones among `seen`.
    pub(crate) fn warn_of_unreceived(&mut self, seen: &[Context]) {
        while self.progress() {}
        let label = |message: &Message| {
            let context = message.program_context()?;
            match self.comms.iter().find(|(_, comm)| comm.context == context) {
                Some((_, comm)) => comm.session.is_none().then(|| comm.label()),
                None => seen.binary_search(&context).ok().map(|_| "a freed communicator"),
            }
        };
        let mut left =
            self.unmatched_messages().filter_map(|message| Some((message, label(message)?)));
        let describe = |(Message { len, envelope, signature, .. }, label): (&Message, &str)| {
            let source = envelope.source;
            if envelope.context.is_multiple_of(CONTEXT_LANES) {
                return format!(
                    "{len} bytes from rank {source} with tag {} on {label}",
                    envelope.tag
                );
            }
            let call = Signature::from_bits(*signature);
            format!(
                "rank {source} called {call} on {label}, which no collective of this rank matched"
            )
        };
        let mut parts: Vec<_> = left.by_ref().take(DESCRIBED).map(describe).collect();
        parts
            .extend(Some(left.count()).filter(|&more| more > 0).map(|more| format!("{more} more")));
        if !parts.is_empty() {
            let title = "messages were never received before MPI_Finalize".into();
            self.job.report(Finding { title, detail: parts.join("; "), is_error: false });
        }
    }
}
