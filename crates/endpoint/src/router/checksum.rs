//! `pml csum`: a check on every frame that relies on nothing the transport does.
//!
//! A frame is packed and summed in the sender's own memory, and copied to the receiver's own
//! memory before it is checked, so the transport's buffers are covered to the last. The sum includes
//! the header and a count of frames, which shows one that was lost, repeated or cut short.

use crate::PeerId;
use ferry_params::{Origin, Settings, sm};
use ferry_transport::crc::crc32c;
use ferry_transport::{Frame, Header, Limits, MIN_FRAGMENT};

const TRAILER: usize = size_of::<u32>();

pub(super) struct Checksums {
    /// For each rank of the job, the frames sent to it and received from it.
    counts: Vec<[u64; 2]>,
    outgoing: Vec<u8>,
    incoming: Vec<u8>,
}

impl Checksums {
    pub(super) fn new(ranks: u32) -> Box<Self> {
        let counts = vec![[0; 2]; ranks as usize];
        Box::new(Self { counts, outgoing: Vec::new(), incoming: Vec::new() })
    }

    /// The settings with fragments that leave room for a trailer.
    pub(super) fn with_room(settings: &Settings) -> Settings {
        let (mut settings, least) = (settings.clone(), 2 * MIN_FRAGMENT);
        if settings.get(&sm::FRAGMENT_SIZE) < least {
            let raised =
                settings.set(sm::FRAGMENT_SIZE.spec.name, &least.to_string(), Origin::Program);
            raised.expect("the size is in range");
        }
        settings
    }

    /// Other jobs have settings of their own, and `tcp` checks their frames.
    pub(super) fn covers(&self, peer: PeerId) -> bool {
        (peer as usize) < self.counts.len()
    }

    /// Bulk transfers would go round the check.
    pub(super) fn narrow(limits: Limits) -> Limits {
        Limits { fragment: limits.fragment - MIN_FRAGMENT, bulk: usize::MAX, ..limits }
    }

    pub(super) fn sealed_len(len: usize) -> usize {
        len + TRAILER
    }

    /// The payload that `fill` writes, with its trailer.
    pub(super) fn seal(
        &mut self,
        peer: PeerId,
        header: &Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> &[u8] {
        self.outgoing.resize(len, 0);
        fill(self.outgoing.as_mut_ptr());
        let sum = sum(header, &mut self.counts[peer as usize][0], &self.outgoing);
        self.outgoing.extend_from_slice(&sum);
        &self.outgoing
    }

    /// The frame as it was sent, valid until the next call, or `None` if it is not that.
    pub(super) fn open(&mut self, frame: Frame) -> Option<Frame> {
        let len = frame.len.checked_sub(TRAILER)?;
        self.incoming.clear();
        // SAFETY: the frame has not been released.
        self.incoming.extend_from_slice(unsafe { frame.bytes() });
        let (payload, trailer) = self.incoming.split_at(len);
        let sum = sum(&frame.header, &mut self.counts[frame.peer as usize][1], payload);
        (sum == trailer).then_some(Frame { payload: payload.as_ptr(), len, ..frame })
    }
}

fn sum(&[first, second, third]: &Header, count: &mut u64, payload: &[u8]) -> [u8; TRAILER] {
    *count += 1;
    let words = [first, second, third, *count, payload.len() as u64, crc32c(payload).into()];
    crc32c(words.map(u64::to_le_bytes).as_flattened()).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_next_frame_as_it_was_sent_passes() {
        let mut sender = Checksums::new(1);
        // SAFETY: there is room for the five bytes.
        let fill = |to: *mut u8| unsafe { to.write_bytes(7, 5) };
        let [first, second] = [(); 2].map(|()| sender.seal(0, &[1, 2, 3], 5, fill).to_vec());
        let passes = |header, bytes: &[u8]| {
            let frame = Frame { peer: 0, header, payload: bytes.as_ptr(), len: bytes.len() };
            Checksums::new(1).open(frame).is_some_and(|frame| frame.len == 5)
        };
        assert!(passes([1, 2, 3], &first));
        assert!(!passes([1, 2, 3], &second), "one was lost");
        assert!(!passes([1, 2, 4], &first), "the header changed");
        for at in 0..first.len() {
            let mut damaged = first.clone();
            damaged[at] ^= 1;
            assert!(!passes([1, 2, 3], &damaged) && !passes([1, 2, 3], &first[..at]));
        }
    }
}
