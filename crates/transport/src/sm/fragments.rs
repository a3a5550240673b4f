//! Writing the fragments of larger messages into the pool.

use super::copy::{Kind, copy_as};
use super::pace::{MIN_PACED, Sample};
use super::pool::{CHUNK_BYTES, Place};
use super::{MAX_WHOLE, SharedMemory};
use crate::{Fragment, Header, MIN_FRAGMENT, PeerId, Transport};

impl SharedMemory {
    /// Like `try_send`, with the stores that are fastest for this pair.
    ///
    /// # Safety
    /// The fragment's source, if any, is readable for its length.
    pub(super) unsafe fn try_send_fragment(
        &mut self,
        peer: PeerId,
        header: Header,
        fragment: Fragment,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        let Fragment { len, source, key, .. } = fragment;
        if len <= MIN_FRAGMENT || !self.link(peer).writer.has_room() {
            return self.try_send(peer, header, len, fill);
        }
        let written = self.last_shared.filter(|&(last, last_len, place)| {
            (Some(last), last_len) == (key, len) && self.pool.holds(place)
        });
        let (place, sample) = match written {
            Some((.., place)) => (place, 0),
            None => {
                let Some(place) = self.allocate(peer, len) else { return false };
                self.last_shared = key.map(|key| (key, len, place)).or(self.last_shared);
                // SAFETY: the caller's promise.
                (place, unsafe { self.write(peer, place, len, source, fill) })
            }
        };
        self.send_place(peer, header, len, place, sample);
        // While the reader copies a short fragment, the lines of the next can be on their way.
        if key.is_none()
            && len <= MAX_WHOLE
            && self.link(peer).pace.is_next_plain(len, source.is_none())
        {
            self.prepare_lines(len);
        }
        true
    }

    /// Returns zero unless the fragment was timed.
    unsafe fn write(
        &mut self,
        peer: PeerId,
        place: Place,
        len: usize,
        source: Option<*const u8>,
        fill: impl FnOnce(*mut u8),
    ) -> Sample {
        let to = self.pool_base.wrapping_add(place.offset);
        if len < MIN_PACED {
            fill(to);
            return 0;
        }
        let stores = self.link(peer).pace.next(len, source.is_none());
        let stage = &mut self.stage;
        // SAFETY: `len` bytes are readable at the source, and were allotted at `to`, on a line's start.
        let copy = || unsafe {
            match source {
                Some(from) => copy_as(stores.kind, from, to, len),
                None if stores.kind == Kind::Plain => fill(to),
                None => {
                    stage.resize(CHUNK_BYTES, 0);
                    fill(stage.as_mut_ptr());
                    copy_as(stores.kind, stage.as_ptr(), to, len);
                }
            }
        };
        if stores.is_timed {
            return stores.time(copy);
        }
        copy();
        0
    }
}
