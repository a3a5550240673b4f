//! The `portals4` MTL.
//!
//! Everything is an acknowledged put. Frames land in [rooms](landings) on one portal, and bulk data in
//! the program's buffers on another. A portal that has no place for a put disables itself and refuses
//! all that follow, until its owner enables it again. Senders [repeat](puts) what was refused.

mod landings;
mod puts;
mod sys;

use std::ffi::c_int;
use std::ptr::{self, NonNull};

use self::landings::Landings;
use self::puts::Puts;
use self::sys::*;
use super::operation::WORD;
use super::tagged::{Advice, Completion, Hear, Link, Opened, Started, Tagged, Ticket};
use crate::fabrics::Member;
use crate::foreign::{self, suggest, undoing_side_effects};
use crate::{Header, MIN_FRAGMENT};

const SONAMES: [&str; 2] = ["libportals.so.4", "libportals.so"];
/// High numbers, since other libraries of the process take the first that are free.
const FRAMES: u32 = 46;
const BULK: u32 = 47;
const FRAGMENT: usize = 16 << 10;
/// The least that a sender may have under way to a portal, however many share it.
const LEAST_SHARE: usize = 4 << 10;
/// Match bits above a tag tell jobs apart.
const TAG_BITS: u32 = 48;

/// An open network interface.
struct Interface {
    api: Api,
    family: &'static Family,
    handle: Handle,
    job_bits: u64,
}

struct Portals {
    /// Declared, and so closed, before the memory that it writes to.
    interface: Interface,
    own: (u32, Process),
    address: Vec<u8>,
    map: Option<Vec<(u32, Process)>>,
    landings: Landings,
    puts: Puts,
}

pub fn open(member: &Member) -> Result<Opened, String> {
    // Sandia's cache of registrations is wrong without a kernel module that few hosts have.
    suggest("PTL_DISABLE_MEM_REG_CACHE", "1");
    let soname = foreign::find(&SONAMES)?;
    let api = Api::load(soname, "Ptl")?;
    // SAFETY: this extension of Bull's is looked for, and not called.
    let is_bulls = unsafe { foreign::load(soname)?.get::<*const ()>("PtlToStr") }.is_ok();
    let family = if is_bulls { &bull::FAMILY } else { &sandia::FAMILY };
    let Family { default_interface, interface_options: options, any_process, .. } = *family;
    let (mut limits, mut handle, mut process) = (Limits::default(), 0, 0);
    let [a, b, ..] = blake3::derive_key("Ferry MPI Portals job bits", &member.secret);
    // SAFETY: the calls that open an interface, in the specification's order.
    let interface = unsafe {
        check((api.Init)(), "cannot start")?;
        let status = (api.NIInit)(
            default_interface,
            options,
            any_process,
            ptr::null(),
            &mut limits,
            &mut handle,
        );
        check(status, "cannot open a network interface").inspect_err(|_| (api.Fini)())?;
        (api.GetPhysId)(handle, &mut process);
        Interface {
            api,
            family,
            handle,
            job_bits: u64::from(u16::from_le_bytes([a, b])) << TAG_BITS,
        }
    };
    let share = (family.room / (member.size as usize - 1).max(1)).max(LEAST_SHARE);
    let longest_put = share.min(limits.max_msg_size as usize);
    if longest_put < LEAST_SHARE {
        return Err(format!(
            "its messages have at most {longest_put} bytes, and {LEAST_SHARE} are needed"
        ));
    }
    let fragment = FRAGMENT.min(longest_put - size_of::<Header>());
    let fragment = fragment - fragment % MIN_FRAGMENT;
    let puts = Puts::open(&interface, share, longest_put)?;
    let entries = limits.max_entries.min(limits.max_list_size) as usize;
    let landings = Landings::open(&interface, entries, FRAGMENT + 3 * WORD)?;
    let own = (member.rank, process);
    let address = postcard::to_stdvec(&own).expect("it is plain data");
    Ok(Opened {
        about: format!("{}, node {}, process {}", family.name, process as u32, process >> 32),
        dialect: family.name.into(),
        library: Box::new(Portals { interface, own, address, map: None, landings, puts }),
        // Built with shared memory alone, Sandia's takes every host for node 0.
        reaches_other_hosts: !family.needs_map || process as u32 != 0,
        advice: Advice { eager: FRAGMENT, fragment, longest: fragment, most: fragment },
    })
}

impl Interface {
    fn new_queue(&self, events: usize) -> Result<Handle, String> {
        let mut queue = 0;
        // SAFETY: the interface is open.
        let status = unsafe { (self.api.EQAlloc)(self.handle, events as u64, &mut queue) };
        check(status, "cannot make an event queue").map(|()| queue)
    }

    fn next_event(&self, queue: Handle) -> Result<Option<Event>, String> {
        // SAFETY: queues last as long as their interface.
        match unsafe { (self.family.next_event)(&self.api, queue) } {
            (status, _) if status == self.family.queue_is_empty => Ok(None),
            (status, event) => check(status, "events were lost").map(|()| Some(event)),
        }
    }
}

impl Drop for Interface {
    fn drop(&mut self) {
        if !self.family.has_thread {
            return;
        }
        // SAFETY: this frees all that was made on the interface, and nothing uses it again.
        undoing_side_effects(|| unsafe {
            (self.api.NIFini)(self.handle);
            (self.api.Fini)();
        });
    }
}

impl Portals {
    /// Every rank gives the library the same list, of all ranks in their order.
    fn set_map(&mut self, peers: &[(u32, Process)]) -> Result<&[(u32, Process)], String> {
        let mut map = [peers, &[self.own]].concat();
        map.sort_unstable();
        if self.map.is_none() {
            let processes: Vec<_> = map.iter().map(|&(_, process)| process).collect();
            let Interface { api, handle, .. } = self.interface;
            // SAFETY: the library copies the list.
            let status = unsafe { (api.SetMap)(handle, map.len() as u64, processes.as_ptr()) };
            check(status, "cannot number the ranks")?;
        }
        match self.map.get_or_insert_with(|| map.clone()) {
            known if *known == map => Ok(known),
            _ => Err("this library cannot meet further ranks".into()),
        }
    }
}

impl Tagged for Portals {
    fn address(&self) -> &[u8] {
        &self.address
    }

    fn connects_in_step(&self) -> bool {
        self.interface.family.needs_map
    }

    fn needs_all_peers(&self) -> bool {
        self.interface.family.needs_map
    }

    /// It is cut into puts here.
    fn longest_message(&self) -> usize {
        usize::MAX
    }

    fn takes_pushes(&self) -> bool {
        false
    }

    /// Puts for a receive that is not posted would be refused, and hold up those behind them.
    fn has_room_for_bulk(&self) -> bool {
        self.landings.has_room()
    }

    fn has_handler(&self) -> bool {
        true
    }

    fn connect(&mut self, addresses: &[&[u8]]) -> Result<Vec<Link>, String> {
        let peers = addresses.iter().map(|address| postcard::from_bytes(address));
        let peers: Vec<(u32, Process)> =
            peers.collect::<Result<_, _>>().map_err(|_| "an address is malformed")?;
        if !self.interface.family.needs_map {
            return Ok(peers.into_iter().map(|(_, process)| process).collect());
        }
        let map = self.set_map(&peers)?;
        Ok(peers.iter().map(|peer| map.partition_point(|other| other < peer) as Link).collect())
    }

    unsafe fn send(&mut self, link: Link, ticket: NonNull<Ticket>) -> Result<Started, String> {
        // SAFETY: the caller's promise.
        unsafe { self.puts.start(&self.interface, (link, BULK), ticket) };
        Ok(Started::Pending)
    }

    unsafe fn send_frame(
        &mut self,
        link: Link,
        mut ticket: NonNull<Ticket>,
        payload: *const [u8],
    ) -> Result<Started, String> {
        // SAFETY: the caller's promise.
        unsafe {
            ticket.as_mut().flatten(payload);
            self.puts.start(&self.interface, (link, FRAMES), ticket);
        }
        Ok(Started::Pending)
    }

    unsafe fn receive(&mut self, ticket: NonNull<Ticket>, _ignore: u64) -> Result<Started, String> {
        // SAFETY: the caller's promise.
        unsafe { self.landings.expect(&self.interface, ticket) }
    }

    fn poll(&mut self, done: &mut Vec<Completion>, hear: &mut Hear) -> Result<(), String> {
        self.landings.poll(&self.interface, done, hear)?;
        self.puts.poll(&self.interface, done)
    }

    fn has_thread(&self) -> bool {
        self.interface.family.has_thread
    }

    fn stays_open(&self) -> bool {
        !self.interface.family.has_thread
    }

    fn has_flushed(&mut self) -> bool {
        self.puts.is_idle()
    }
}

impl Drop for Portals {
    fn drop(&mut self) {
        if self.stays_open() {
            self.landings.leak_rooms();
        }
    }
}

/// Libraries number their errors differently, and not all can name them.
fn check(status: c_int, what: &str) -> Result<(), String> {
    match status {
        PTL_OK => Ok(()),
        _ => Err(format!("{what} (error {status} of portals4.h)")),
    }
}
