//! Writing the fragments of larger messages into the pool.

use super::pace::MIN_PACED;
use super::pool::{CHUNK_BYTES, Place};
use super::{SharedMemory, copy};
use crate::{Header, MIN_FRAGMENT, PeerId, Transport};

/// Fragments up to this size are paced apart from larger ones.
const SMALL_FRAGMENT: usize = 8 << 10;

/// Names one fragment of data that goes unchanged to several peers: (transfer, offset).
pub type ShareKey = (u64, usize);

/// What is known of a fragment beside how to fill it.
#[derive(Clone, Copy)]
pub struct Fragment {
    pub len: usize,
    /// Where its bytes lie, if they are one run.
    pub source: Option<*const u8>,
    /// If it was just sent to another peer under this key, it is not written again.
    pub key: Option<ShareKey>,
}

impl SharedMemory {
    /// Like `try_send`, with the stores that are fastest for this pair.
    ///
    /// # Safety
    /// The fragment's source, if any, is readable for its length.
    pub unsafe fn try_send_fragment(
        &mut self,
        peer: PeerId,
        header: Header,
        fragment: Fragment,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        let Fragment { len, source, key } = fragment;
        if len <= MIN_FRAGMENT || !self.link(peer).writer.has_room() {
            return self.try_send(peer, header, len, fill);
        }
        let written = self.last_shared.filter(|&(last, last_len, place)| {
            (Some(last), last_len) == (key, len) && self.pool.holds(place)
        });
        let place = match written {
            Some((.., place)) => place,
            None => {
                let Some(place) = self.allocate(peer, len) else { return false };
                // SAFETY: the caller's promise.
                unsafe { self.write(peer, place, len, source, fill) };
                self.last_shared = key.map(|key| (key, len, place)).or(self.last_shared);
                place
            }
        };
        self.send_place(peer, header, len, place);
        true
    }

    unsafe fn write(
        &mut self,
        peer: PeerId,
        place: Place,
        len: usize,
        source: Option<*const u8>,
        fill: impl FnOnce(*mut u8),
    ) {
        let (to, class) =
            (self.pool_base.wrapping_add(place.offset), usize::from(len > SMALL_FRAGMENT));
        let stores = (len >= MIN_PACED).then(|| self.link(peer).paces[class].next());
        let Some(stores) = stores.filter(|stores| stores.is_streaming || stores.is_timed) else {
            return fill(to);
        };
        let from = source.unwrap_or_else(|| {
            self.stage.resize(CHUNK_BYTES, 0);
            fill(self.stage.as_mut_ptr());
            self.stage.as_ptr()
        });
        // SAFETY: `len` bytes are readable at `from`, and were allotted at `to`, on a line's start.
        let copy = || unsafe {
            if stores.is_streaming {
                copy::stream(from, to, len)
            } else {
                to.copy_from_nonoverlapping(from, len)
            }
        };
        if stores.is_timed { self.link(peer).paces[class].time(stores, len, copy) } else { copy() }
    }
}
