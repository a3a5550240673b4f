//! GPU memory for a reduction's own use.

use crate::{Items, workplace};

/// Allocating stops the whole GPU, so this much is kept for later reductions.
const KEPT_BYTES: usize = 256 << 20;

pub struct Scratch {
    address: usize,
    size: usize,
    workplace: u64,
}

impl Scratch {
    /// At least `len` bytes in the context of `beside`, unless the GPU is full.
    pub fn new(beside: Items, len: usize) -> Option<Self> {
        let take = |current: &crate::cuda::Current, place: &mut workplace::Workplace| {
            let (spare, len) = (&mut place.spare_scratch, len.max(1));
            let best =
                (0..spare.len()).filter(|&it| spare[it].1 >= len).min_by_key(|&it| spare[it].1);
            let (address, size) = match best {
                Some(index) => spare.remove(index),
                None => (current.allocate(len)?, len),
            };
            Ok(Self { address, size, workplace: place.id })
        };
        workplace::at(&beside.home()?, take).ok()
    }

    pub fn address(&self) -> usize {
        self.address
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Whatever keeps the driver from freeing it will stop the next copy, which can say so.
        _ = workplace::in_each(
            |place| place.id == self.workplace,
            |current, place| {
                let spare = &mut place.spare_scratch;
                spare.push((self.address, self.size));
                while spare.iter().map(|(_, size)| size).sum::<usize>() > KEPT_BYTES {
                    current.free(spare.remove(0).0)?;
                }
                Ok(())
            },
        );
    }
}
