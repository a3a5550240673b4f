//! The cards of all ranks, written once per host to a nameless file that each rank maps.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::ptr::{self, NonNull};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use crate::layout::nameless_file;

const OFFSET_BYTES: usize = size_of::<u64>();

/// Writes where each card starts, where the last one ends, and then the cards.
pub fn store(cards: &[Vec<u8>]) -> io::Result<OwnedFd> {
    let mut offset = (cards.len() + 1) * OFFSET_BYTES;
    let mut bytes = Vec::from((offset as u64).to_ne_bytes());
    for card in cards {
        offset += card.len();
        bytes.extend((offset as u64).to_ne_bytes());
    }
    bytes.extend(cards.iter().flatten());
    let mut file = File::from(nameless_file("ferry-cards")?);
    file.write_all(&bytes)?;
    Ok(file.into())
}

/// A rank's view of the table, mapped on first use.
pub(crate) struct Table {
    file: OwnedFd,
    mapping: Option<NonNull<[u8]>>,
}

// SAFETY: the mapping is read-only and owned by this value.
unsafe impl Send for Table {}

impl Table {
    pub fn new(file: OwnedFd) -> Self {
        Self { file, mapping: None }
    }

    pub fn card(&mut self, rank: u32) -> io::Result<&[u8]> {
        let bytes = self.bytes()?;
        let offset = |index: usize| {
            Some(u64::from_ne_bytes(*bytes.get(index * OFFSET_BYTES..)?.first_chunk()?) as usize)
        };
        let card = || bytes.get(offset(rank as usize)?..offset(rank as usize + 1)?);
        card().ok_or_else(|| io::ErrorKind::InvalidData.into())
    }

    fn bytes(&mut self) -> io::Result<&[u8]> {
        let mapping = match self.mapping {
            Some(mapping) => mapping,
            None => {
                let length = rustix::fs::fstat(&self.file)?.st_size as usize;
                // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
                let start = unsafe {
                    mmap(ptr::null_mut(), length, ProtFlags::READ, MapFlags::SHARED, &self.file, 0)?
                };
                let start = NonNull::new(start.cast()).ok_or(io::ErrorKind::OutOfMemory)?;
                *self.mapping.insert(NonNull::slice_from_raw_parts(start, length))
            }
        };
        // SAFETY: the file was complete before it was handed over, and stays mapped until drop.
        Ok(unsafe { mapping.as_ref() })
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        if let Some(mapping) = self.mapping {
            // SAFETY: this is the mapping made in `bytes`, and no borrow of it is left.
            let _ = unsafe { munmap(mapping.as_ptr().cast(), mapping.len()) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_card_comes_back() {
        let cards: Vec<Vec<u8>> = (0..300).map(|rank| vec![rank as u8; rank * 7 % 1001]).collect();
        let mut table = Table::new(store(&cards).unwrap());
        for (rank, card) in (0..).zip(&cards) {
            assert_eq!(table.card(rank).unwrap(), card);
        }
    }
}
