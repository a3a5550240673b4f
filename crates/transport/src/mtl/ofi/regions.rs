//! Registered memory, for a provider that demands it.
//!
//! A frame's room is registered for good. The program's own buffer is for one transfer.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use hashbrown::HashMap;

use super::check;
use super::sys::*;
use crate::mtl::operation::MAX_FRAME;
use crate::mtl::tagged::{BULK, HEADROOM, Ticket};

pub struct Regions {
    api: Api,
    domain: *mut Domain,
    /// The one that each region must be bound to, if the provider wants that.
    endpoint: Option<*mut Fid>,
    /// By their tickets, with the address that each begins at.
    rooms: HashMap<NonNull<Ticket>, (*mut u8, Registered)>,
    lent: HashMap<NonNull<Ticket>, (*mut u8, Registered)>,
    last_key: u64,
}

struct Registered(*mut Region);

impl Regions {
    /// # Safety
    /// The domain outlives this, and the endpoint every registration.
    pub unsafe fn new(api: Api, domain: *mut Domain, endpoint: Option<*mut Fid>) -> Self {
        Self { api, domain, endpoint, rooms: HashMap::new(), lent: HashMap::new(), last_key: 0 }
    }

    /// What the provider is given beside a ticket's bytes, to send or to receive as `access` says.
    ///
    /// # Safety
    /// The ticket is valid. Its bytes are until [`Self::release`], or for good if they are a room.
    pub unsafe fn descriptor(
        &mut self,
        ticket: NonNull<Ticket>,
        access: u64,
    ) -> Result<*mut c_void, String> {
        // SAFETY: the caller's promise.
        let &Ticket { tag, data, len, .. } = unsafe { ticket.as_ref() };
        let (known, start, len, access) = match tag & BULK {
            0 => {
                let start = data.wrapping_sub(HEADROOM);
                (&mut self.rooms, start, HEADROOM + MAX_FRAME, FI_TRANSMIT | FI_RECV)
            }
            _ => (&mut self.lent, data, len, access),
        };
        // SAFETY: the caller's promise, and that made to `new`.
        unsafe {
            if let Some((_, region)) = known.get(&ticket).filter(|(known, _)| *known == start) {
                return Ok((*region.0).mem_desc);
            }
            let (mut raw, none) = (ptr::null_mut(), ptr::null_mut());
            let step = |status: i32| {
                check(&self.api, status as isize, "cannot register a buffer (see `ulimit -l`)")
            };
            self.last_key += 1;
            let (domain, register) = (self.domain.cast(), (*self.domain).mr.reg);
            step(register(domain, start, len, access, 0, self.last_key, 0, &mut raw, none))?;
            let region = Registered(raw);
            if let Some(endpoint) = self.endpoint {
                step(((*raw).fid.ops.bind)(raw.cast(), endpoint, 0))?;
                step(((*raw).fid.ops.control)(raw.cast(), FI_ENABLE, none))?;
            }
            known.insert(ticket, (start, region));
            Ok((*raw).mem_desc)
        }
    }

    /// The ticket's transfer is over.
    pub fn release(&mut self, ticket: NonNull<Ticket>) {
        self.lent.remove(&ticket);
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        // SAFETY: closed once, and before its domain.
        unsafe { ((*self.0).fid.ops.close)(self.0.cast()) };
    }
}
