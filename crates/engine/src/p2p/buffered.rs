//! Buffered sends.
//!
//! The attached buffer is an allowance: the copies themselves live on the heap, so it cannot
//! fragment, and a message that fits the standard's model always fits here.

use super::Destination;
use crate::{Buffer, CommId, Engine, Entered, Outcome, RequestId, Result, error};
use hashbrown::HashMap;

/// What a message takes beyond its packed size: the least that any of the ABIs declares.
pub const BSEND_OVERHEAD: usize = 96;

/// Whose buffered sends a buffer serves. The narrowest one that has a buffer is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BufferScope {
    Comm(CommId),
    /// The session with this id.
    Session(u32),
    Process,
}

/// What the program attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttachedBuffer {
    Sized { address: usize, size: usize },
    Automatic,
}

#[derive(Default)]
pub(super) struct Buffers(HashMap<BufferScope, Allowance>);

struct Allowance {
    attached: AttachedBuffer,
    used: usize,
    /// Requests that complete when `used` is zero.
    flushes: Vec<RequestId>,
}

impl Engine {
    pub fn attach_buffer(&mut self, scope: BufferScope, attached: AttachedBuffer) -> Result<()> {
        let allowance = Allowance { attached, used: 0, flushes: Vec::new() };
        let inserted = self.messaging.buffers.0.try_insert(scope, allowance);
        inserted.map(drop).map_err(|_| error!(Buffer, "a buffer is already attached"))
    }

    /// A request that completes once the buffer's messages have left.
    pub fn start_buffer_flush(&mut self, scope: BufferScope) -> RequestId {
        let id = self.new_request(
            if let BufferScope::Comm(comm) = scope { comm } else { CommId::SELF },
            None,
        );
        match self.messaging.buffers.0.get_mut(&scope) {
            Some(allowance) if allowance.used > 0 => allowance.flushes.push(id),
            _ => self.complete(id, Outcome::DONE),
        }
        id
    }

    /// A send that leaves at once needs no room, as on Open MPI.
    pub(super) fn send_buffered(
        &mut self,
        comm: CommId,
        to: Destination,
        buffer: &Buffer,
    ) -> Result<()> {
        if self.try_send_now(&to, buffer) {
            return Ok(());
        }
        let needed = buffer.len() + BSEND_OVERHEAD;
        let session = self.comm(comm).ok().and_then(|comm| comm.session).map(BufferScope::Session);
        let mut scopes = [Some(BufferScope::Comm(comm)), session, Some(BufferScope::Process)]
            .into_iter()
            .flatten();
        let Some(scope) = scopes.find(|scope| self.messaging.buffers.0.contains_key(scope)) else {
            return Err(error!(
                Buffer,
                "a buffered send of {} bytes needs an attached buffer, and there is none",
                buffer.len()
            ));
        };
        while let Err(error) = self.reserve(scope, needed) {
            if !self.progress() {
                return Err(error);
            }
        }
        let id = self.start_send_owned(comm, to, buffer.to_vec());
        self.then(id, move |engine, _| engine.give_back(scope, needed));
        Ok(())
    }

    fn reserve(&mut self, scope: BufferScope, needed: usize) -> Result<()> {
        let Some(allowance) = self.messaging.buffers.0.get_mut(&scope) else { return Ok(()) };
        match allowance.attached {
            AttachedBuffer::Sized { size, .. } if allowance.used + needed > size => {
                let used = allowance.used;
                Err(error!(
                    Buffer,
                    "a buffered send needs {needed} bytes, but the attached buffer has {size}, of which {used} are in use"
                ))
            }
            _ => {
                allowance.used += needed;
                Ok(())
            }
        }
    }

    fn give_back(&mut self, scope: BufferScope, bytes: usize) {
        let Some(allowance) = self.messaging.buffers.0.get_mut(&scope) else { return };
        allowance.used -= bytes;
        if allowance.used == 0 {
            for id in std::mem::take(&mut allowance.flushes) {
                self.complete(id, Outcome::DONE);
            }
        }
    }
}

impl Entered<'_> {
    /// Waits for the buffer's messages to leave, and returns it if there was one.
    pub fn detach_buffer(&mut self, scope: BufferScope) -> Option<AttachedBuffer> {
        // Another thread may send between a flush and this thread's waking.
        while self.messaging.buffers.0.get(&scope)?.used > 0 {
            let flush = self.start_buffer_flush(scope);
            drop(self.wait(flush));
        }
        self.messaging.buffers.0.remove(&scope).map(|allowance| allowance.attached)
    }
}
