//! The `self` transport: a rank's frames to itself.

use crate::{BulkKey, Event, Frame, Header, Idle, Limits, PeerId, Token, Transport};
use std::collections::VecDeque;

const LIMITS: Limits = Limits { fragment: 32 << 10, eager: 128 << 10, bulk: 0 };
const MAX_FRAMES: usize = 16;

/// A short queue. Large contiguous messages bypass it with one copy.
#[derive(Default)]
pub struct Loopback {
    frames: VecDeque<(PeerId, Header, Vec<u8>)>,
    spare: Vec<Vec<u8>>,
    /// The sender's token, the receiver's and the length of each bulk copy not yet reported.
    copied: VecDeque<(Option<Token>, Token, usize)>,
}

impl Loopback {
    /// Whether `next_event` would return nothing.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.frames.is_empty() && self.copied.is_empty()
    }
}

impl Transport for Loopback {
    fn name(&self) -> &'static str {
        "self"
    }

    #[inline]
    fn limits(&self, _peer: PeerId) -> Limits {
        LIMITS
    }

    fn try_send(
        &mut self,
        peer: PeerId,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        if self.frames.len() == MAX_FRAMES {
            return false;
        }
        let mut payload = self.spare.pop().unwrap_or_default();
        payload.resize(len, 0);
        fill(payload.as_mut_ptr());
        self.frames.push_back((peer, header, payload));
        true
    }

    fn next_event(&mut self) -> Option<Event> {
        if let Some((sender, ..)) = self.copied.front_mut() {
            return match sender.take() {
                Some(token) => Some(Event::BulkSent(token)),
                None => {
                    self.copied.pop_front().map(|(_, token, len)| Event::BulkReceived(token, len))
                }
            };
        }
        let (peer, header, payload) = self.frames.front()?;
        Some(Event::Frame(Frame {
            peer: *peer,
            header: *header,
            payload: payload.as_ptr(),
            len: payload.len(),
        }))
    }

    fn release(&mut self) {
        self.spare.extend(self.frames.pop_front().map(|(.., payload)| payload));
    }

    unsafe fn expect_bulk(
        &mut self,
        _peer: PeerId,
        token: Token,
        buffer: *mut u8,
        _len: usize,
    ) -> Option<BulkKey> {
        Some([buffer as u64, token.into()])
    }

    unsafe fn send_bulk(
        &mut self,
        _peer: PeerId,
        token: Token,
        key: BulkKey,
        data: *const u8,
        len: usize,
    ) -> bool {
        // SAFETY: both buffers were vouched for, in this same process.
        unsafe { std::ptr::copy(data, key[0] as *mut u8, len) };
        self.copied.push_back((Some(token), key[1] as Token, len));
        true
    }

    fn idle(&mut self) -> Idle {
        if self.is_empty() { Idle::Until { fd: None, timeout: None } } else { Idle::Busy }
    }
}
