//! Puts a wait down to the rank that ended it.

use crate::p2p::{Mode, Send};
use crate::{Awaited, CONTEXT_LANES, Engine, PeerId, Request, Work};
use std::time::{Duration, Instant};

/// A send up to this size could be made eager at a tolerable cost in memory.
const MEDIUM: usize = 1 << 20;
/// Such a send that takes longer than this has waited for its receive, and not for the transfer.
const LATE: Duration = Duration::from_millis(1);

impl Engine {
    /// Counts a wait that has just ended, before its request is collected.
    #[cold]
    #[inline(never)]
    pub(crate) fn count_wait(&mut self, awaited: Awaited<'_>, began: Instant) {
        let waited = began.elapsed();
        let (peer, send) = match awaited {
            Awaited::AnyOf(ids) => {
                let done = ids.iter().find(|&&id| self.is_done(id));
                let Some(request) = done.and_then(|&id| self.requests.get(id)) else { return };
                (self.partner(request), standard_send_len(request))
            }
            Awaited::Message(comm, source) => {
                let found = self.find_message(source).zip(self.comms.get(comm));
                let sender = found.and_then(|(status, comm)| comm.remote.peer(status.source));
                (source.peer.or(sender), None)
            }
            _ => return,
        };
        let Some(peer) = peer.filter(|&peer| peer < self.job.size()) else { return };
        let medium = send
            .filter(|&len| waited > LATE && len <= MEDIUM && len > self.router.limits(peer).eager);
        let transport = self.transport_to(peer);
        let Some(profiler) = &mut self.profiler else { return };
        profiler.peers[peer as usize].waited += waited.as_nanos() as u64;
        if let (Some(len), Some(transport)) = (medium, transport) {
            let route = profiler.routes.entry(transport).or_default();
            route.medium_waited += waited.as_nanos() as u64;
            route.medium_largest = route.medium_largest.max(len as u64);
        }
    }

    fn partner(&self, request: &Request) -> Option<PeerId> {
        match &request.work {
            Work::Send(send) => Some(send.to.peer),
            Work::Receive(receive) => receive.from.peer.or_else(|| {
                self.comms.get(request.comm)?.remote.peer(request.outcome.status.source)
            }),
            Work::Other(_) => None,
        }
    }
}

/// The size of a standard send of the program's own.
fn standard_send_len(request: &Request) -> Option<usize> {
    let Work::Send(Send { to, buffer, mode: Mode::Standard, .. }) = &request.work else {
        return None;
    };
    to.envelope.context.is_multiple_of(CONTEXT_LANES).then(|| buffer.len())
}
