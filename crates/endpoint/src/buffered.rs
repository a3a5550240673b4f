//! Buffered sends.
//!
//! The attached buffer is an allowance: the copies themselves live on the heap, so it cannot
//! fragment, and a message that fits the standard's model always fits here.

use crate::{Buffer, CommId, Destination, Endpoint, Outcome, RequestId, Result, Work, error};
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

pub(crate) type Buffers = HashMap<BufferScope, Allowance>;

pub(crate) struct Allowance {
    attached: AttachedBuffer,
    used: usize,
    /// Requests that complete when `used` is zero.
    flushes: Vec<RequestId>,
}

impl Endpoint {
    pub fn attach_buffer(&mut self, scope: BufferScope, attached: AttachedBuffer) -> Result<()> {
        let allowance = Allowance { attached, used: 0, flushes: Vec::new() };
        let inserted = self.buffers.try_insert(scope, allowance);
        inserted.map(drop).map_err(|_| error!(Buffer, "a buffer is already attached"))
    }

    /// Takes the buffer back, if there is one, or gives the flush to wait for first.
    pub fn try_detach_buffer(
        &mut self,
        scope: BufferScope,
    ) -> Result<Option<AttachedBuffer>, RequestId> {
        match self.buffers.get(&scope) {
            Some(allowance) if allowance.used > 0 => Err(self.start_buffer_flush(scope)),
            _ => Ok(self.buffers.remove(&scope).map(|allowance| allowance.attached)),
        }
    }

    /// A request that completes once the buffer's messages have left.
    pub fn start_buffer_flush(&mut self, scope: BufferScope) -> RequestId {
        let comm = if let BufferScope::Comm(comm) = scope { comm } else { CommId::SELF };
        let id = self.new_request(comm, Work::Other(None));
        match self.buffers.get_mut(&scope) {
            Some(allowance) if allowance.used > 0 => allowance.flushes.push(id),
            _ => self.complete(id, Outcome::DONE),
        }
        id
    }

    /// A send that leaves at once needs no room, as on Open MPI. Progress may make room for one that fails.
    pub fn send_buffered(
        &mut self,
        comm: CommId,
        session: Option<u32>,
        to: Destination,
        buffer: &Buffer,
    ) -> Result<()> {
        if self.try_send(&to, buffer) {
            return Ok(());
        }
        self.bar_to_sending(&to).cloned().map_or(Ok(()), Err)?;
        let scopes = [
            Some(BufferScope::Comm(comm)),
            session.map(BufferScope::Session),
            Some(BufferScope::Process),
        ];
        let scope = scopes.into_iter().flatten().find(|scope| self.buffers.contains_key(scope));
        let (len, needed) = (buffer.len(), buffer.len() + BSEND_OVERHEAD);
        let Some((scope, allowance)) = scope.and_then(|it| Some((it, self.buffers.get_mut(&it)?)))
        else {
            return Err(error!(
                Buffer,
                "a buffered send of {len} bytes needs an attached buffer, and there is none"
            ));
        };
        if let (AttachedBuffer::Sized { size, .. }, used) = (allowance.attached, allowance.used)
            && used + needed > size
        {
            return Err(error!(
                Buffer,
                "a buffered send needs {needed} bytes, but the attached buffer has {size}, of which {used} are in use"
            ));
        }
        allowance.used += needed;
        let id = self.start_send_owned(comm, to, buffer.to_vec());
        self.then(id, move |endpoint, _| endpoint.give_back(scope, needed));
        Ok(())
    }

    fn give_back(&mut self, scope: BufferScope, bytes: usize) {
        let Some(allowance) = self.buffers.get_mut(&scope) else { return };
        allowance.used -= bytes;
        if allowance.used == 0 {
            for id in std::mem::take(&mut allowance.flushes) {
                self.complete(id, Outcome::DONE);
            }
        }
    }
}
