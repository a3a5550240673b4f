//! Copying straight out of the GPU memory of another process of this host.

use crate::cuda::{Current, Handle};
use crate::moves::Direction;
use crate::options::options;
use crate::{Items, Result, workplace};
use std::collections::VecDeque;

/// A mapping keeps memory alive that its owner may have freed, so these are the most that are kept.
const MOST_MAPPINGS: usize = 64;
const MOST_MAPPED_BYTES: usize = 4 << 30;

/// What lets another process read some bytes. It is plain data, to be sent as it is.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Ticket {
    handle: Handle,
    allocation: Known,
    offset: usize,
}

/// An allocation, as its owner knows it.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
struct Known {
    id: u64,
    start: usize,
    size: usize,
}

/// The most recently used last.
#[derive(Default)]
pub(crate) struct Mappings(VecDeque<Mapping>);

struct Mapping {
    owner: u32,
    allocation: Known,
    /// `None` if the driver has refused, as it does between GPUs that cannot reach each other.
    address: Option<usize>,
}

impl Items<'_> {
    /// `None` unless the bytes are one run, in one allocation that can be shared.
    pub fn ticket(self) -> Option<Ticket> {
        let first = self.run().filter(|_| options().shares)?;
        let home = self.home().filter(|it| it.can_be_shared && first + self.len <= it.range.end)?;
        let handle = workplace::at(&home, |current, place| {
            // The reader's stream cannot follow this process's default one.
            if options().follows_default_stream {
                place.pool.catch_up(current, place.queue.stream)?;
            }
            current.share(home.range.start)
        });
        let allocation = Known { id: home.id, start: home.range.start, size: home.range.len() };
        Some(Ticket { handle: handle.ok()?, allocation, offset: first - allocation.start })
    }

    /// Unpacks here the bytes for which `owner` has made `ticket`. False if they cannot be reached.
    ///
    /// # Safety
    /// The items are lent for this call, and are no longer than the owner's.
    pub unsafe fn fetch(self, owner: u32, ticket: &Ticket) -> Result<bool> {
        let Some(home) = self.home() else { return Ok(false) };
        workplace::at(&home, |current, place| {
            let Some(start) = place.mappings.address(current, owner, ticket)? else {
                return Ok(false);
            };
            // SAFETY: the caller's promise, and the owner waits until it is told that this is done.
            unsafe { place.queue.add(current, self, start + ticket.offset, Direction::Unpack) }?;
            current.finish(place.queue.stream).map(|()| true)
        })
    }
}

impl Mappings {
    /// An address may have been freed and allocated again, but then the allocation has another id.
    fn address(&mut self, current: &Current, owner: u32, ticket: &Ticket) -> Result<Option<usize>> {
        let wanted = ticket.allocation;
        let known = self.0.iter().position(|it| it.owner == owner && it.allocation == wanted);
        let mapping = match known.and_then(|index| self.0.remove(index)) {
            Some(mapping) => mapping,
            None => {
                while let Some(old) =
                    self.in_the_way(owner, wanted).and_then(|it| self.0.remove(it))
                {
                    old.address.map_or(Ok(()), |address| current.unmap(address))?;
                }
                Mapping { owner, allocation: wanted, address: current.map(ticket.handle).ok() }
            }
        };
        Ok(self.0.push_back_mut(mapping).address)
    }

    /// One whose memory its owner has since freed, or else the oldest if there is no room.
    fn in_the_way(&self, owner: u32, new: Known) -> Option<usize> {
        let overlaps =
            |old: Known| old.start < new.start + new.size && new.start < old.start + old.size;
        let bytes = new.size + self.0.iter().map(|it| it.allocation.size).sum::<usize>();
        let is_full =
            self.0.len() >= MOST_MAPPINGS || (bytes > MOST_MAPPED_BYTES && self.0.len() > 1);
        let freed = self.0.iter().position(|it| it.owner == owner && overlaps(it.allocation));
        freed.or(is_full.then_some(0))
    }
}
