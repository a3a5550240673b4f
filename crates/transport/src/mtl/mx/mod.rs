//! The `mx` MTL, on Myrinet Express and on Open-MX.

mod sys;

use std::ffi::{c_char, c_int, c_void};
use std::ptr::{self, NonNull};

use hashbrown::HashMap;

use self::sys::*;
use super::Library;
use super::operation::MAX_FRAGMENT;
use super::tagged::{Advice, Completion, Hear, Link, Opened, Started, Tagged, Ticket};
use crate::fabrics::Member;
use crate::foreign::{self, suggest, text};

const SONAMES: [&str; 2] = ["libmyriexpress.so", "libopen-mx.so.0"];
const EAGER: usize = 16 << 10;
/// Only a peer that calls the library acknowledges anything, and one may compute for days. This is the
/// longest time that Open-MX can convert; the launcher sees to peers that die.
const PATIENCE_IN_MILLISECONDS: u32 = (1 << 31) - 1024;
/// Set in the context of a connection, beside its link. Tickets have even addresses.
const CONNECTING: usize = 1;

struct Mx {
    api: Api,
    endpoint: Object,
    /// Endpoints with another key cannot connect, which keeps other jobs out.
    key: u32,
    address: Vec<u8>,
    /// By link: nothing while the peer has not answered.
    peers: Vec<Option<Result<Address, String>>>,
    /// What is sent in place of read-only memory, by ticket.
    copies: HashMap<NonNull<Ticket>, Box<[u8]>>,
}

pub fn open(member: &Member) -> Result<Opened, String> {
    let device = Library::Mx.device().ok_or("this host has no device for it")?;
    // The cache hears of freed memory by taking over `malloc`, which a library that is loaded late cannot.
    suggest("MX_RCACHE", "0");
    let api = Api::load(foreign::find(&SONAMES)?, "mx_")?;
    let [a, b, c, d, ..] = blake3::derive_key("Ferry MPI MX key", &member.secret);
    let (key, mut endpoint) = (u32::from_le_bytes([a, b, c, d]), ptr::null_mut());
    // A full queue would stop all messages from their senders. Credits bound it instead.
    let unbounded = Parameter { key: MX_PARAM_UNEXP_QUEUE_MAX, val: u32::MAX.into() };
    let (mut own, mut adapter, mut number) = (Address::default(), 0, 0);
    // SAFETY: the calls that open an endpoint, in the manual's order.
    unsafe {
        // Open-MX forgets the handler as it starts, and then reads this.
        suggest("OMX_FATAL_ERRORS", "0");
        (api.set_error_handler)(return_error);
        match (api._init_api)(MX_API) {
            MX_ALREADY_INITIALIZED => {}
            status => check(&api, status, "cannot start")?,
        }
        (api.set_error_handler)(return_error);
        let mut open =
            |number| (api.open_endpoint)(MX_ANY_NIC, number, key, &unbounded, 1, &mut endpoint);
        // To find a free one, Open-MX sets up and takes down each that is in use.
        let status = match open(member.local.0 as u32) {
            MX_SUCCESS => MX_SUCCESS,
            _ => open(MX_ANY_ENDPOINT),
        };
        check(&api, status, "cannot open an endpoint, of which each rank needs one")?;
        (api.set_request_timeout)(endpoint, ptr::null_mut(), PATIENCE_IN_MILLISECONDS);
        (api.get_endpoint_addr)(endpoint, &mut own);
        (api.decompose_endpoint_addr)(own, &mut adapter, &mut number);
    }
    let address = postcard::to_stdvec(&(adapter, number)).expect("it is plain data");
    let name = if device.ends_with("open-mx") { "Open-MX" } else { "MX" };
    let mx = Mx { api, endpoint, key, address, peers: Vec::new(), copies: HashMap::new() };
    Ok(Opened {
        library: Box::new(mx),
        about: format!("{name}, adapter {adapter:012x}, endpoint {number}"),
        // The two can be built to talk to each other, and a first contact that fails gives way.
        dialect: String::new(),
        reaches_other_hosts: true,
        advice: Advice { eager: EAGER, fragment: EAGER, longest: EAGER, most: MAX_FRAGMENT },
    })
}

impl Mx {
    unsafe fn start(
        &mut self,
        link: Link,
        ticket: NonNull<Ticket>,
        data: *mut u8,
    ) -> Result<Started, String> {
        let Some(peer) = self.peers[link as usize].clone().transpose()? else {
            return Ok(Started::Refused);
        };
        let (mut request, mut status, mut is_over) = (ptr::null_mut(), Status::default(), 0);
        // SAFETY: the caller lends the ticket, and as many bytes of `data`.
        unsafe {
            let (Ticket { tag, len, .. }, context) = (ticket.as_ref(), ticket.as_ptr().cast());
            let segment = Segment { segment_ptr: data, segment_length: *len as u32 };
            let started =
                (self.api.isend)(self.endpoint, &segment, 1, peer, *tag, context, &mut request);
            check(&self.api, started, "cannot send")?;
            (self.api.test)(self.endpoint, &mut request, &mut status, &mut is_over);
        }
        match is_over {
            0 => Ok(Started::Pending),
            _ => self.outcome(&status).map(|()| Started::Done),
        }
    }

    fn outcome(&self, status: &Status) -> Result<(), String> {
        match status.code {
            MX_STATUS_SUCCESS => Ok(()),
            // SAFETY: gives a static string for any number.
            code => Err(unsafe { text((self.api.strstatus)(code)) }),
        }
    }
}

impl Tagged for Mx {
    fn address(&self) -> &[u8] {
        &self.address
    }

    /// Open-MX has few places for large sends, and without one it holds back all sends to all peers.
    fn takes_pushes(&self) -> bool {
        false
    }

    fn connect(&mut self, addresses: &[&[u8]]) -> Result<Vec<Link>, String> {
        let mut connect = |address| {
            let (adapter, number) =
                postcard::from_bytes(address).map_err(|_| "an address is malformed")?;
            let (link, mut request) = (self.peers.len(), ptr::null_mut());
            let context = (link << 1 | CONNECTING) as *mut c_void;
            // SAFETY: the context is only handed back.
            let status = unsafe {
                (self.api.iconnect)(
                    self.endpoint,
                    adapter,
                    number,
                    self.key,
                    0,
                    context,
                    &mut request,
                )
            };
            check(&self.api, status, "cannot connect")?;
            self.peers.push(None);
            Ok(link as Link)
        };
        addresses.iter().map(|address| connect(address)).collect()
    }

    unsafe fn send(&mut self, link: Link, ticket: NonNull<Ticket>) -> Result<Started, String> {
        // SAFETY: the caller's promise, and a copy is kept until the send is over.
        unsafe {
            let Ticket { data, len, .. } = *ticket.as_ptr();
            // Open-MX pins even a send's pages for writing, and ends the process if it cannot.
            if is_writable(data, len) {
                return self.start(link, ticket, data);
            }
            let mut copy: Box<[u8]> = std::slice::from_raw_parts(data, len).into();
            let started = self.start(link, ticket, copy.as_mut_ptr())?;
            self.copies.extend((started == Started::Pending).then_some((ticket, copy)));
            Ok(started)
        }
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
            self.start(link, ticket, ticket.as_ref().data)
        }
    }

    unsafe fn receive(&mut self, ticket: NonNull<Ticket>, ignore: u64) -> Result<Started, String> {
        // SAFETY: the caller's promise.
        let started = unsafe {
            let Ticket { tag, data, len, .. } = *ticket.as_ptr();
            let segment = Segment { segment_ptr: data, segment_length: len as u32 };
            let (context, mut request) = (ticket.as_ptr().cast(), ptr::null_mut());
            (self.api.irecv)(self.endpoint, &segment, 1, tag, !ignore, context, &mut request)
        };
        check(&self.api, started, "cannot post a receive").map(|()| Started::Pending)
    }

    fn poll(&mut self, done: &mut Vec<Completion>, _hear: &mut Hear) -> Result<(), String> {
        let (mut status, mut is_found) = (Status::default(), 0);
        // SAFETY: both are written only.
        let tested =
            unsafe { (self.api.test_any)(self.endpoint, 0, 0, &mut status, &mut is_found) };
        check(&self.api, tested, "cannot make progress")?;
        let Some(context) = NonNull::new(status.context).filter(|_| is_found != 0) else {
            return Ok(());
        };
        let outcome = self.outcome(&status);
        if context.addr().get() & CONNECTING != 0 {
            let peer = outcome.map(|()| status.source);
            self.peers[context.addr().get() >> 1] =
                Some(peer.map_err(|why| format!("cannot connect: {why}")));
            return Ok(());
        }
        let failure = outcome.err().map(|why| format!("a transfer failed: {why}").into());
        let (ticket, tag, len) = (context.cast(), status.match_info, status.xfer_length as usize);
        self.copies.remove(&ticket);
        done.push(Completion { ticket, tag, len, failure });
        Ok(())
    }
}

impl Drop for Mx {
    fn drop(&mut self) {
        // SAFETY: it is not used again.
        unsafe { (self.api.close_endpoint)(self.endpoint) };
    }
}

extern "C" fn return_error(_what: *const c_char, status: c_int) -> c_int {
    status
}

/// Has the kernel atomically add nothing to a word of each page, and wake nobody.
fn is_writable(start: *const u8, len: usize) -> bool {
    let (start, page, unused) = (start as usize, rustix::param::page_size(), 0_u32);
    let operation = libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG;
    let add_nothing = libc::FUTEX_OP(libc::FUTEX_OP_ADD, 0, libc::FUTEX_OP_CMP_EQ, -1);
    // SAFETY: the kernel checks the address, and leaves the word as it is.
    let takes_store = |word: usize| unsafe {
        libc::syscall(libc::SYS_futex, &unused, operation, 0, 0_usize, word, add_nothing) >= 0
    };
    len == 0 || (start - start % page..start + len).step_by(page).all(takes_store)
}

#[inline]
fn check(api: &Api, status: c_int, what: &str) -> Result<(), String> {
    match status {
        MX_SUCCESS => Ok(()),
        // SAFETY: gives a static string for any number.
        _ => Err(format!("{what}: {}", unsafe { text((api.strerror)(status)) })),
    }
}

#[test]
fn read_only_memory_is_told_from_writable() {
    static CONSTANT: [u8; 5] = *b"fixed";
    let mut variable = *b"loose";
    assert!(!is_writable(CONSTANT.as_ptr(), 5) && is_writable(variable[3..].as_mut_ptr(), 2));
    assert_eq!(variable, *b"loose");
}

#[test]
fn a_read_only_page_in_the_middle_is_found() {
    use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect};
    let page = rustix::param::page_size();
    // SAFETY: a new mapping at an address of the kernel's choice.
    unsafe {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        let start = mmap_anonymous(ptr::null_mut(), 3 * page, access, MapFlags::PRIVATE).unwrap();
        mprotect(start.add(page), page, MprotectFlags::READ).unwrap();
        assert!(is_writable(start.cast(), page) && !is_writable(start.cast(), 3 * page));
    }
}
