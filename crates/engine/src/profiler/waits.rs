//! Puts a wait down to the rank that ended it.

use super::Profiler;
use crate::awaited::Awaited;
use crate::engine::Engine;
use ferry_endpoint::{Mode, PeerId, Request, Send, Work};
use std::time::{Duration, Instant};

/// A send up to this size could be made eager at a tolerable cost in memory.
const MEDIUM: usize = 1 << 20;
/// Such a send that takes longer than this has waited for its receive, and not for the transfer.
const LATE: Duration = Duration::from_millis(1);

impl Profiler {
    /// Counts a wait that has just ended, before its request is collected.
    #[cold]
    #[inline(never)]
    pub(crate) fn count_wait(&mut self, engine: &Engine, awaited: Awaited<'_>, began: Instant) {
        let (waited, endpoint) = (began.elapsed(), &engine.endpoint);
        let (peer, send) = match awaited {
            Awaited::AnyOf(ids) => {
                let done = ids.iter().find(|&&id| endpoint.is_done(id));
                let Some(request) = done.and_then(|&id| endpoint.requests().get(id)) else {
                    return;
                };
                (partner(engine, request), standard_send_len(request))
            }
            Awaited::Message(_, source) => {
                let found = || {
                    endpoint.unmatched_messages().find(|it| source.pattern.accepts(&it.envelope))
                };
                (source.peer.or_else(|| Some(found()?.peer)), None)
            }
            _ => return,
        };
        let Some(peer) = peer.filter(|&peer| peer < endpoint.job().size()) else { return };
        let medium = send.filter(|&len| {
            waited > LATE && len <= MEDIUM && len > endpoint.router().limits(peer).eager
        });
        let transport = endpoint.router().transport_to(peer);
        self.waited[peer as usize] += waited.as_nanos() as u64;
        if let (Some(len), Some(transport)) = (medium, transport) {
            let route = self.routes.entry(transport).or_default();
            route.medium_waited += waited.as_nanos() as u64;
            route.medium_largest = route.medium_largest.max(len as u64);
        }
    }
}

fn partner(engine: &Engine, request: &Request) -> Option<PeerId> {
    match &request.work {
        Work::Send(send) => Some(send.to.peer),
        Work::Receive(receive) => receive
            .from
            .peer
            .or_else(|| engine.comms.get(request.comm)?.remote.peer(request.outcome.status.source)),
        Work::Other(_) => None,
    }
}

/// The size of a standard send of the program's own.
fn standard_send_len(request: &Request) -> Option<usize> {
    let Work::Send(Send { to, buffer, mode: Mode::Standard, .. }) = &request.work else {
        return None;
    };
    (to.envelope.lane() == 0).then(|| buffer.len())
}
