//! The `ofi` MTL, on a reliable tagged endpoint of libfabric, which reads its own `FI_*` variables.
//!
//! Libfabric 1.17's `shm` leaves some early messages unmatched by a mask. There only bulk transfers
//! are matched by their tag, and all else goes under the tag 0 with its own in front of its data.

mod sys;

use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use ferry_params::{Settings, fabric};

use self::sys::*;
use super::operation::{MAX_FRAGMENT, WORD};
use super::tagged::{
    Advice, BULK, Completion, Hear, Link, MAX_MESSAGE, Opened, Started, Tagged, Ticket,
};
use crate::fabrics::{Member, forks};
use crate::foreign::text;

/// Providers that need no fabric. Ferry's own transports do their work unless `ofi` is asked for.
const SOFTWARE: [&str; 6] = ["shm", "sm2", "tcp", "net", "sockets", "udp"];
const ANY_SENDER: u64 = u64::MAX;
const BATCH: usize = 16;

struct Ofi {
    api: Api,
    /// In the order of their opening.
    objects: Vec<*mut Fid>,
    peers: *mut Av,
    queue: *mut Cq,
    endpoint: *mut Endpoint,
    inject_size: usize,
    can_mask: bool,
    address: Vec<u8>,
}

/// Opens the first provider that is permitted and works, in libfabric's order of preference.
pub fn open(settings: &Settings, member: &Member, asked: bool) -> Result<Opened, String> {
    forks::guard_providers();
    let api = Api::load("libfabric.so.1", "fi_")?;
    let (include, exclude) =
        (settings.get(&fabric::OFI_INCLUDE), settings.get(&fabric::OFI_EXCLUDE));
    let is_permitted = |provider: &str| {
        let core = provider.split(';').next().unwrap_or(provider);
        let is_it =
            |name: &String| [provider, core].iter().any(|own| own.eq_ignore_ascii_case(name));
        if include.is_empty() {
            !exclude.iter().any(is_it) && (asked || !SOFTWARE.contains(&core))
        } else {
            include.iter().any(is_it)
        }
    };
    let (mut outcome, mut others) = (Err(String::new()), Vec::new());
    // SAFETY: the list is libfabric's, and is walked before it is freed.
    unsafe {
        let offers = offers(&api, member.spans_hosts)?;
        let all =
            std::iter::successors(NonNull::new(offers), |info| NonNull::new(info.as_ref().next));
        for info in all {
            let provider = text((*info.as_ref().fabric_attr).prov_name);
            let attributes = &*info.as_ref().ep_attr;
            let has_tag_bits =
                attributes.mem_tag_format == 0 || attributes.mem_tag_format >> 47 != 0;
            if attributes.max_msg_size < MAX_MESSAGE || !has_tag_bits {
                continue;
            }
            if is_permitted(&provider) {
                outcome = open_endpoint(api, info.as_ptr(), member, &provider)
                    .map_err(|why| format!("provider {provider} {why}"));
            } else if !others.contains(&provider) {
                others.push(provider);
            }
            if outcome.is_ok() {
                break;
            }
        }
        (api.freeinfo)(offers);
    }
    outcome.map_err(|why| match &*why {
        "" => {
            format!("no permitted provider is usable here; libfabric offers: {}", others.join(", "))
        }
        _ => why,
    })
}

/// The providers and devices that can do what the adapter needs.
fn offers(api: &Api, spans_hosts: bool) -> Result<*mut Info, String> {
    let mut offers = ptr::null_mut();
    // SAFETY: a copy of nothing is a zeroed structure with all its parts.
    let status = unsafe {
        let hints = (api.dupinfo)(ptr::null()).as_mut().ok_or("out of memory")?;
        hints.caps = FI_TAGGED | if spans_hosts { FI_REMOTE_COMM } else { 0 };
        hints.mode = FI_CONTEXT | FI_CONTEXT2;
        (*hints.tx_attr).msg_order = FI_ORDER_SAS;
        (*hints.rx_attr).msg_order = FI_ORDER_SAS;
        (*hints.ep_attr).r#type = FI_EP_RDM;
        let domain = &mut *hints.domain_attr;
        (domain.threading, domain.resource_mgmt) = (FI_THREAD_DOMAIN, FI_RM_ENABLED);
        domain.data_progress = FI_PROGRESS_MANUAL;
        // Without FI_MR_LOCAL, registering buffers is left to the provider. The other modes bind
        // only those who register, and Slingshot insists on the last.
        domain.mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
        let status = (api.getinfo)(API_VERSION, ptr::null(), ptr::null(), 0, hints, &mut offers);
        (api.freeinfo)(hints);
        status
    };
    check(api, status as isize, "no provider has reliable tagged messages (see FI_PROVIDER)")
        .map(|()| offers)
}

/// # Safety
/// `info` came from [`offers`].
unsafe fn open_endpoint(
    api: Api,
    info: *mut Info,
    member: &Member,
    provider: &str,
) -> Result<Opened, String> {
    let (mut fabric, mut domain, none) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
    let mut ofi = Ofi {
        api,
        objects: Vec::new(),
        peers: ptr::null_mut(),
        queue: ptr::null_mut(),
        endpoint: ptr::null_mut(),
        inject_size: 0,
        can_mask: provider != "shm",
        address: vec![0; 256],
    };
    let step = |status: i32, what| check(&api, status as isize, what);
    // SAFETY: the calls that open an endpoint, each on objects that earlier ones made.
    unsafe {
        step((api.fabric)((*info).fabric_attr, &mut fabric, none), "cannot open its fabric")?;
        ofi.objects.push(fabric.cast());
        step(((*fabric).ops.domain)(fabric, info, &mut domain, none), "cannot open its domain")?;
        ofi.objects.push(domain.cast());
        let r#type = (*(*info).domain_attr).av_type;
        let mut attributes = AvAttr { r#type, count: member.size as usize, ..AvAttr::default() };
        step(
            ((*domain).ops.av_open)(domain, &mut attributes, &mut ofi.peers, none),
            "cannot open an address vector",
        )?;
        ofi.objects.push(ofi.peers.cast());
        let mut attributes = CqAttr { format: FI_CQ_FORMAT_TAGGED, ..CqAttr::default() };
        step(
            ((*domain).ops.cq_open)(domain, &mut attributes, &mut ofi.queue, none),
            "cannot open a completion queue",
        )?;
        ofi.objects.push(ofi.queue.cast());
        step(
            ((*domain).ops.endpoint)(domain, info, &mut ofi.endpoint, none),
            "cannot open an endpoint",
        )?;
        let endpoint = *ofi.objects.push_mut(ofi.endpoint.cast());
        let FidOps { bind, control, .. } = *(*endpoint).ops;
        step(bind(endpoint, ofi.queue.cast(), FI_TRANSMIT | FI_RECV), "cannot bind its queue")?;
        step(bind(endpoint, ofi.peers.cast(), 0), "cannot bind its address vector")?;
        step(control(endpoint, FI_ENABLE, none), "cannot enable its endpoint")?;
        let mut len = ofi.address.len();
        step(
            ((*ofi.endpoint).cm.getname)(endpoint, ofi.address.as_mut_ptr(), &mut len),
            "has no address",
        )?;
        ofi.address.truncate(len);
        ofi.inject_size = (*(*info).tx_attr).inject_size;

        let (version, device) = ((api.version)(), text((*(*info).domain_attr).name));
        let EndpointAttr { protocol, protocol_version, .. } = *(*info).ep_attr;
        Ok(Opened {
            library: Box::new(ofi),
            about: format!(
                "libfabric {}.{}, provider {provider} on {device}",
                version >> 16,
                version & 0xffff
            ),
            dialect: format!("{provider} {protocol}.{protocol_version} {}", (*info).addr_format),
            reaches_other_hosts: member.spans_hosts,
            advice: Advice {
                eager: 64 << 10,
                fragment: 16320,
                longest: 16 << 10,
                most: MAX_FRAGMENT,
            },
        })
    }
}

impl Ofi {
    /// The tag and bytes that the library is given for a ticket.
    #[inline]
    fn on_the_wire(&self, &Ticket { tag, data, len, .. }: &Ticket) -> (u64, *mut u8, usize) {
        if self.can_mask || tag & BULK != 0 {
            (tag, data, len)
        } else {
            (0, data.wrapping_sub(WORD), len + WORD)
        }
    }

    #[inline]
    fn started(&self, status: isize, success: Started, what: &str) -> Result<Started, String> {
        if status == -FI_EAGAIN {
            Ok(Started::Refused)
        } else {
            check(&self.api, status, what).map(|()| success)
        }
    }

    #[cold]
    fn read_failure(&mut self) -> Result<Completion, String> {
        // Later versions have added a field.
        let mut entries = [ErrorEntry::default(); 2];
        // SAFETY: room for an entry.
        let status = unsafe { ((*self.queue).ops.readerr)(self.queue, entries.as_mut_ptr(), 0) };
        check(&self.api, status, "cannot read an error")?;
        let ErrorEntry { op_context, err, .. } = entries[0];
        let why = describe(&self.api, err, "a transfer failed");
        match NonNull::new(op_context.cast()) {
            Some(ticket) => {
                Ok(Completion { ticket, tag: u64::MAX, len: 0, failure: Some(why.into()) })
            }
            None => Err(why),
        }
    }
}

impl Tagged for Ofi {
    fn address(&self) -> &[u8] {
        &self.address
    }

    fn connect(&mut self, addresses: &[&[u8]]) -> Result<Vec<Link>, String> {
        let insert = |address: &&[u8]| {
            let mut link = 0;
            // SAFETY: the address is in this provider's format, since the dialects agree.
            match unsafe {
                ((*self.peers).ops.insert)(
                    self.peers,
                    address.as_ptr(),
                    1,
                    &mut link,
                    0,
                    ptr::null_mut(),
                )
            } {
                1 => Ok(link),
                _ => Err("the provider refuses its address".into()),
            }
        };
        addresses.iter().map(insert).collect()
    }

    unsafe fn send(&mut self, link: Link, ticket: NonNull<Ticket>) -> Result<Started, String> {
        // SAFETY: the caller's promise. The ticket begins with room for an `fi_context2`.
        let (status, success) = unsafe {
            let ((tag, data, len), ops) =
                (self.on_the_wire(ticket.as_ref()), (*self.endpoint).tagged);
            if tag == 0 && !self.can_mask {
                data.cast::<u64>().write_unaligned(ticket.as_ref().tag);
            }
            if len <= self.inject_size {
                ((ops.inject)(self.endpoint, data, len, link, tag), Started::Done)
            } else {
                (
                    (ops.send)(
                        self.endpoint,
                        data,
                        len,
                        ptr::null_mut(),
                        link,
                        tag,
                        ticket.as_ptr().cast(),
                    ),
                    Started::Pending,
                )
            }
        };
        self.started(status, success, "cannot send")
    }

    unsafe fn send_frame(
        &mut self,
        link: Link,
        mut ticket: NonNull<Ticket>,
        payload: *const [u8],
    ) -> Result<Started, String> {
        // SAFETY: the caller's promise. The library is done with injected data on return.
        unsafe {
            let (prefix, inject) = (&ticket.as_ref().prefix, (*self.endpoint).tagged.inject);
            let is_bare = self.can_mask && prefix.count == 1 && payload.len() <= self.inject_size;
            if is_bare
                && inject(self.endpoint, payload.cast(), payload.len(), link, prefix.words[0]) == 0
            {
                return Ok(Started::Done);
            }
            ticket.as_mut().flatten(payload);
            self.send(link, ticket)
        }
    }

    unsafe fn receive(&mut self, ticket: NonNull<Ticket>, ignore: u64) -> Result<Started, String> {
        // SAFETY: as for a send.
        let status = unsafe {
            let ((tag, data, len), ops) =
                (self.on_the_wire(ticket.as_ref()), (*self.endpoint).tagged);
            (ops.recv)(
                self.endpoint,
                data,
                len,
                ptr::null_mut(),
                ANY_SENDER,
                tag,
                if self.can_mask { ignore } else { 0 },
                ticket.as_ptr().cast(),
            )
        };
        self.started(status, Started::Pending, "cannot post a receive")
    }

    fn poll(&mut self, done: &mut Vec<Completion>, _hear: &mut Hear) -> Result<(), String> {
        let mut entries = [MaybeUninit::<Entry>::uninit(); BATCH];
        // SAFETY: room for that many entries.
        let count =
            unsafe { ((*self.queue).ops.read)(self.queue, entries.as_mut_ptr().cast(), BATCH) };
        match -count {
            FI_EAGAIN => return Ok(()),
            FI_EAVAIL => return self.read_failure().map(|failure| done.push(failure)),
            _ => check(&self.api, count, "cannot make progress")?,
        }
        for entry in &entries[..count as usize] {
            // SAFETY: the library has written it.
            let Entry { op_context, flags, mut tag, mut len, .. } = unsafe { entry.assume_init() };
            let Some(ticket) = NonNull::new(op_context.cast::<Ticket>()) else { continue };
            if !self.can_mask && flags & FI_RECV != 0 && tag == 0 {
                // SAFETY: the ticket is ours again, and has that room.
                tag = unsafe { ticket.as_ref().data.sub(WORD).cast::<u64>().read_unaligned() };
                len = len.saturating_sub(WORD);
            }
            done.push(Completion { ticket, tag, len, failure: None });
        }
        Ok(())
    }
}

impl Drop for Ofi {
    fn drop(&mut self) {
        // SAFETY: each object is closed once, before those that it was made from.
        self.objects.iter().rev().for_each(|&object| _ = unsafe { ((*object).ops.close)(object) });
    }
}

#[inline]
fn check(api: &Api, status: isize, what: &str) -> Result<(), String> {
    if status >= 0 { Ok(()) } else { Err(describe(api, -status as i32, what)) }
}

fn describe(api: &Api, error: i32, what: &str) -> String {
    // SAFETY: gives a static string for any number.
    format!("{what}: {}", unsafe { text((api.strerror)(error.abs())) })
}
