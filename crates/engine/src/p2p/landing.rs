//! Storing data for posted receives while a network still has it in its own memory.
//!
//! For an MTL that is inside the library's handler, where nothing may be sent. A frame that needs more than a
//! copy is declined, and comes back as an [ordinary one](super::arrival).

use super::receive::payload;
use super::wire::{Control, Kind, Opening};
use super::{Assembling, Messaging};
use crate::request::{Listener, Owner};
use crate::{Request, RequestId, Table};
use ferry_transport::Frame;
use std::collections::VecDeque;

/// The parts of an engine that this needs.
pub(crate) struct Landing<'a> {
    pub(crate) messaging: &'a mut Messaging,
    pub(crate) requests: &'a mut Table<Request>,
    pub(crate) ready: &'a mut VecDeque<Listener>,
    pub(crate) activity: &'a mut u64,
}

/// The [`Landing`] of an engine, which leaves its router free.
macro_rules! landing {
    ($engine:ident) => {
        $crate::p2p::Landing {
            messaging: &mut $engine.messaging,
            requests: &mut $engine.requests,
            ready: &mut $engine.ready,
            activity: &mut $engine.activity,
        }
    };
}
pub(crate) use landing;

impl Landing<'_> {
    /// False, with nothing done, if the frame is declined.
    #[inline(always)]
    pub(crate) fn take(&mut self, frame: &Frame) -> bool {
        let taken = match Kind::of(&frame.header) {
            Some(Kind::Whole) => self.begin(frame, frame.len).map(drop),
            Some(kind) => self.take_part(kind, frame),
            None => None,
        };
        taken.is_some()
    }

    #[inline(always)]
    pub(crate) fn has_posted_receives(&self) -> bool {
        self.messaging.posted.len() > 0
    }

    #[inline(never)]
    fn take_part(&mut self, kind: Kind, frame: &Frame) -> Option<()> {
        let control = Control::decode(&frame.header);
        let id = match (kind, self.messaging.peer(frame.peer).assembling) {
            (Kind::Head, _) => {
                let id = self.begin(frame, Opening::decode(&frame.header).eager_len)?;
                self.messaging.peer(frame.peer).assembling = Some(Assembling::Receive(id));
                return Some(());
            }
            (Kind::More, Some(Assembling::Receive(id))) => id,
            (Kind::Data, _) => control.theirs,
            _ => return None,
        };
        let request = self.requests.get_mut(id).filter(|request| is_wanted(request))?;
        let receive = request.as_receive();
        receive.missing = receive.missing.checked_sub(frame.len)?;
        // SAFETY: the frame lasts for this call.
        receive.store(control.bytes, unsafe { payload(frame) });
        if let Some(trial) = receive.trial.take_if(|_| receive.missing == 0) {
            self.messaging.peer(trial.peer).timings.record(*trial, std::time::Instant::now());
        }
        count_step(request, self.ready, self.activity);
        Some(())
    }

    /// Matches a message of `len` bytes that starts with `frame`.
    #[inline(always)]
    fn begin(&mut self, frame: &Frame, len: usize) -> Option<RequestId> {
        let opening = Opening::decode(&frame.header);
        let id = self.messaging.posted.first_accepting(&opening.envelope)?;
        let request = Some(&mut self.requests[id]).filter(|request| is_wanted(request))?;
        let receive = request.as_receive();
        // SAFETY: the frame lasts for this call.
        receive.store(0, unsafe { payload(frame) });
        receive.missing = len - frame.len;
        request.outcome = receive.outcome(&opening, len);
        self.messaging.posted.remove(id);
        count_step(request, self.ready, self.activity);
        Some(id)
    }
}

/// The end of a request that was freed takes the whole engine.
#[inline(always)]
fn is_wanted(request: &Request) -> bool {
    !matches!(request.owner, Owner::Nobody)
}

/// Completes a receive that lacks nothing more.
#[inline(always)]
fn count_step(request: &mut Request, ready: &mut VecDeque<Listener>, activity: &mut u64) {
    *activity += 1;
    if request.as_receive().missing == 0
        && let Owner::Listener(listener) = request.end()
    {
        ready.push_back(listener);
    }
}
