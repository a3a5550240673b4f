//! Where puts land, and enabling a portal again once it has run out of places.

use std::ptr::NonNull;

use hashbrown::HashMap;

use super::sys::*;
use super::{BULK, FRAMES, Interface, TAG_BITS, check};
use crate::mtl::operation::Label;
use crate::mtl::tagged::{Completion, Hear, Started, Ticket};

/// How many frames may land while this rank does not poll.
const ROOMS: usize = 128;
const MAX_RECEIVES: usize = 512;
/// When this many events are unread, the portals disable themselves.
const EVENTS: usize = 16 << 10;
/// How many events one poll takes.
const BATCH: usize = 16;
const TAG: u64 = (1 << TAG_BITS) - 1;

pub struct Landings {
    queue: Handle,
    user: u32,
    /// Each takes one frame, and is appended again when that has been heard.
    rooms: Vec<Box<[u8]>>,
    max_receives: usize,
    /// By the address of their ticket: the entry, and how much has landed in it.
    receives: HashMap<usize, (Handle, usize)>,
    /// Those that are full, until the library lets go of their entry.
    filled: Vec<(Handle, Completion)>,
    disabled: Vec<u32>,
    frames_heard: usize,
}

impl Landings {
    /// `entries` is the library's limit, and `room` the longest frame.
    pub fn open(interface: &Interface, entries: usize, room: usize) -> Result<Self, String> {
        let Interface { api, family, handle, .. } = *interface;
        if entries < 2 {
            return Err(format!("it allows {entries} list entries, and 2 are needed"));
        }
        let (queue, mut user) = (interface.new_queue(EVENTS)?, 0);
        // SAFETY: the interface is open.
        unsafe {
            (api.GetUid)(handle, &mut user);
            for portal in [FRAMES, BULK] {
                let status = (api.PTAlloc)(handle, family.flow_control, queue, portal, &mut 0);
                check(status, &format!("cannot have portal {portal}"))?;
            }
        }
        let rooms = (0..ROOMS.min(entries / 2)).map(|_| vec![0; room].into()).collect();
        let (max_receives, (receives, filled, disabled, frames_heard)) =
            (MAX_RECEIVES.min(entries / 2), Default::default());
        let mut landings =
            Self { queue, user, rooms, max_receives, receives, filled, disabled, frames_heard };
        (0..landings.rooms.len()).try_for_each(|room| landings.offer(interface, room))?;
        Ok(landings)
    }

    pub fn has_room(&self) -> bool {
        self.receives.len() + self.filled.len() < self.max_receives
    }

    /// # Safety
    /// As for [`crate::mtl::tagged::Tagged::receive`].
    pub unsafe fn expect(
        &mut self,
        interface: &Interface,
        ticket: NonNull<Ticket>,
    ) -> Result<Started, String> {
        // SAFETY: the caller's promise.
        let Ticket { tag, data: start, len, .. } = *unsafe { ticket.as_ref() };
        let (user, options, bits) =
            (self.user, interface.family.takes_puts, interface.job_bits | tag);
        let context = ticket.as_ptr().expose_provenance();
        let entry = Entry { start, len, user, options, bits, ignored: 0, context };
        // SAFETY: the caller's promise.
        self.receives.insert(context, (unsafe { append(interface, BULK, &entry) }?, 0));
        Ok(Started::Pending)
    }

    pub fn poll(
        &mut self,
        interface: &Interface,
        done: &mut Vec<Completion>,
        hear: &mut Hear,
    ) -> Result<(), String> {
        let Interface { api, family, handle, .. } = *interface;
        for _ in 0..BATCH {
            let Some(event) = interface.next_event(self.queue)? else {
                // Only now are all rooms free, and the queue has its space back.
                for portal in self.disabled.drain(..) {
                    // SAFETY: the portal is ours.
                    check(unsafe { (api.PTEnable)(handle, portal) }, "cannot enable a portal")?;
                }
                break;
            };
            match (event.kind, event.failure) {
                (PTL_EVENT_PT_DISABLED, _) => self.note_disabled(event.portal),
                (PTL_EVENT_PUT, PTL_NI_OK) if event.portal == BULK => self.on_piece(&event),
                (PTL_EVENT_PUT, PTL_NI_OK) => {
                    self.on_frame(&event, hear);
                    self.offer(interface, event.context)?;
                    self.frames_heard += 1;
                    // A portal that has run out of rooms has a frame in each, and all are heard afterwards.
                    if family.disables_silently
                        && self.frames_heard.is_multiple_of(self.rooms.len())
                    {
                        self.note_disabled(FRAMES);
                    }
                }
                (_, PTL_NI_OK) => {}
                (_, failure) => {
                    return Err(format!("a receive failed (failure {failure} of portals4.h)"));
                }
            }
        }
        // SAFETY: each entry is linked until this succeeds.
        let is_free =
            |(entry, _): &mut (Handle, _)| unsafe { (api.MEUnlink)(*entry) } != family.is_in_use;
        done.extend(self.filled.extract_if(.., is_free).map(|(_, completion)| completion));
        Ok(())
    }

    /// For an interface that stays open, and may still write to them.
    pub fn leak_rooms(&mut self) {
        std::mem::forget(std::mem::take(&mut self.rooms));
    }

    fn note_disabled(&mut self, portal: u32) {
        if !self.disabled.contains(&portal) {
            self.disabled.push(portal);
        }
    }

    /// A put's header has the length of its whole message, which for a frame leaves out the padding.
    fn on_frame(&self, event: &Event, hear: &mut Hear) {
        let (label, len) = (event.bits & TAG, event.len.min(event.header as usize));
        let message = &self.rooms[event.context][..len];
        let (payload, words) = message.split_at(len.saturating_sub(Label::of(label).words_len()));
        hear(label, words, payload);
    }

    fn on_piece(&mut self, event: &Event) {
        let Some((entry, landed)) = self.receives.get_mut(&event.context) else { return };
        *landed += event.len;
        let ticket = NonNull::new(std::ptr::with_exposed_provenance_mut(event.context));
        if let Some(ticket) = ticket.filter(|_| *landed >= event.header as usize) {
            let (tag, len) = (event.bits & TAG, *landed);
            self.filled.push((*entry, Completion { ticket, tag, len, failure: None }));
            self.receives.remove(&event.context);
        }
    }

    fn offer(&mut self, interface: &Interface, room: usize) -> Result<(), String> {
        let (memory, family) = (&mut self.rooms[room], interface.family);
        let entry = Entry {
            start: memory.as_mut_ptr(),
            len: memory.len(),
            user: self.user,
            options: family.takes_puts | family.use_once,
            bits: interface.job_bits,
            ignored: TAG,
            context: room,
        };
        // SAFETY: the rooms outlive the interface.
        unsafe { append(interface, FRAMES, &entry) }.map(drop)
    }
}

/// # Safety
/// The entry's memory is lent until it is unlinked.
unsafe fn append(interface: &Interface, portal: u32, entry: &Entry) -> Result<Handle, String> {
    let (Interface { api, family, handle, .. }, mut appended) = (interface, 0);
    // SAFETY: the caller's promise.
    let status = unsafe { (family.append)(api, *handle, portal, entry, &mut appended) };
    check(status, "cannot post a receive").map(|()| appended)
}
