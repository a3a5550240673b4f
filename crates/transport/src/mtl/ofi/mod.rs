//! The `ofi` MTL, on a reliable tagged endpoint of libfabric, which reads its own `FI_*` variables.
//!
//! Libfabric 1.17's `shm` leaves some early messages unmatched by a mask. There only bulk transfers
//! are matched by their tag, and all else goes under the tag 0 with its own in front of its data.

mod choice;
mod regions;
mod sys;

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use ferry_params::{Settings, fabric};

use self::choice::Offer;
use self::regions::Regions;
use self::sys::*;
use super::operation::{MAX_FRAGMENT, WORD};
use super::tagged::{
    Advice, BULK, Completion, Hear, Link, MAX_MESSAGE, Opened, Started, Tagged, Ticket,
};
use crate::fabrics::{Member, devices, forks};
use crate::foreign::{suggest, text};

const ANY_SENDER: u64 = u64::MAX;
const BATCH: usize = 16;

struct Ofi {
    api: Api,
    /// In the order of their opening.
    objects: Vec<*mut Fid>,
    peers: *mut Av,
    queue: *mut Cq,
    endpoint: *mut Endpoint,
    regions: Option<Regions>,
    inject_size: usize,
    can_mask: bool,
    address: Vec<u8>,
}

/// Opens the best provider that is permitted and works.
pub fn open(settings: &Settings, member: &Member, asked: bool) -> Result<Opened, String> {
    let ports = devices::survey();
    forks::guard_providers();
    prepare_providers(&ports, member);
    let api = Api::load("libfabric.so.1", "fi_")?;
    // Many providers leave registering to whoever is willing, though their own caches do it better.
    let must_register = settings.get(&fabric::OFI_REGISTER);
    let modes = if must_register { &[FI_MR_LOCAL][..] } else { &[0, FI_MR_LOCAL] };
    let mut lists: Vec<_> =
        modes.iter().map(|&mode| offers(&api, member.spans_hosts, mode)).collect();
    if lists.iter().all(Result::is_err) {
        lists.swap_remove(0)?;
    }
    // SAFETY: the lists are libfabric's, and are walked before they are freed.
    unsafe {
        let walk = |&first| {
            std::iter::successors(NonNull::new(first), |it: &NonNull<Info>| {
                NonNull::new(it.as_ref().next)
            })
        };
        let suitable = lists
            .iter()
            .flatten()
            .flat_map(walk)
            .filter_map(|info| Some((offer_of(info.as_ref())?, info)));
        let (permitted, others): (Vec<_>, Vec<_>) =
            suitable.partition(|(offer, _)| offer.is_permitted(settings, asked));
        let mut others: Vec<_> = others.iter().map(|(offer, _)| &*offer.provider).collect();
        others.sort_unstable();
        others.dedup();
        let mut outcome = Err(format!(
            "no permitted provider is usable here; libfabric offers: {}",
            others.join(", ")
        ));
        let offers: Vec<_> = permitted.iter().map(|(offer, _)| offer).collect();
        for at in choice::ranked(&offers, &ports, member) {
            let (offer, info) = &permitted[at];
            outcome = open_endpoint(api, info.as_ptr(), member, offer, must_register)
                .map_err(|why| format!("provider {} {why}", offer.provider));
            if outcome.is_ok() {
                break;
            }
        }
        lists.into_iter().flatten().for_each(|list| (api.freeinfo)(list));
        outcome
    }
}

/// Sets what the providers of this host's adapters read as the library starts.
fn prepare_providers(ports: &[devices::Port], member: &Member) {
    if ports.iter().any(|port| !port.has_verbs) {
        // Slingshot ends a process whose early messages outnumber the entries that its adapter can match.
        suggest("FI_CXI_RX_MATCH_MODE", "hybrid");
    }
    if ports.iter().any(|port| port.native == Some(super::Library::Psm2)) {
        // Otherwise jobs share one key.
        let key = blake3::derive_key("Ferry MPI OPX job key", &member.secret);
        suggest("FI_OPX_UUID", &blake3::Hash::from(key).to_hex()[..32]);
    }
}

/// `None` if it cannot carry the adapter's tags and sizes.
///
/// # Safety
/// `info` came from [`offers`].
unsafe fn offer_of(info: &Info) -> Option<Offer> {
    // SAFETY: the caller's promise.
    unsafe {
        let EndpointAttr { mem_tag_format, max_msg_size, protocol, protocol_version, .. } =
            *info.ep_attr;
        let provider = text((*info.fabric_attr).prov_name);
        (max_msg_size >= MAX_MESSAGE && (mem_tag_format == 0 || mem_tag_format >> 47 != 0)).then(
            || Offer {
                dialect: format!("{provider} {protocol}.{protocol_version} {}", info.addr_format),
                provider,
                fabric: text((*info.fabric_attr).name),
                domain: text((*info.domain_attr).name),
            },
        )
    }
}

/// The providers and devices that can do what the adapter needs, if it also accepts `mr_mode`.
fn offers(api: &Api, spans_hosts: bool, mr_mode: i32) -> Result<*mut Info, String> {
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
        // These modes bind only those who register, and Slingshot insists on the last.
        domain.mr_mode =
            mr_mode | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
        let version = (api.version)().clamp(OLDEST_VERSION, NEWEST_VERSION);
        let status = (api.getinfo)(version, ptr::null(), ptr::null(), 0, hints, &mut offers);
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
    Offer { provider, domain: device, dialect, .. }: &Offer,
    must_register: bool,
) -> Result<Opened, String> {
    let (mut fabric, mut domain, none) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
    let mut ofi = Ofi {
        api,
        objects: Vec::new(),
        peers: ptr::null_mut(),
        queue: ptr::null_mut(),
        endpoint: ptr::null_mut(),
        regions: None,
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
        let mode = (*(*info).domain_attr).mr_mode;
        if must_register || mode & FI_MR_LOCAL != 0 {
            let owner = (mode & FI_MR_ENDPOINT != 0).then_some(endpoint);
            ofi.regions = Some(Regions::new(api, domain, owner));
        }

        let version = (api.version)();
        let manner = if ofi.regions.is_some() { ", with registered buffers" } else { "" };
        Ok(Opened {
            library: Box::new(ofi),
            about: format!(
                "libfabric {}.{}, provider {provider} on {device}{manner}",
                version >> 16,
                version & 0xffff
            ),
            dialect: dialect.clone(),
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

    /// # Safety
    /// As for [`Regions::descriptor`].
    #[inline]
    unsafe fn descriptor(
        &mut self,
        ticket: NonNull<Ticket>,
        access: u64,
    ) -> Result<*mut c_void, String> {
        // SAFETY: the caller's promise.
        self.regions
            .as_mut()
            .map_or(Ok(ptr::null_mut()), |it| unsafe { it.descriptor(ticket, access) })
    }

    #[inline]
    fn release(&mut self, ticket: NonNull<Ticket>) {
        self.regions.iter_mut().for_each(|regions| regions.release(ticket));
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
                self.release(ticket);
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
                        self.descriptor(ticket, FI_TRANSMIT)?,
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
                self.descriptor(ticket, FI_RECV)?,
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
            self.release(ticket);
            done.push(Completion { ticket, tag, len, failure: None });
        }
        Ok(())
    }
}

impl Drop for Ofi {
    fn drop(&mut self) {
        for &object in self.objects.iter().rev() {
            // SAFETY: each object is closed once, before those that it was made from.
            unsafe { ((*object).ops.close)(object) };
            // The endpoint comes first, and has been using them.
            self.regions = None;
        }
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
