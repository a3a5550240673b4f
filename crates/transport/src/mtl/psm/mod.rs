//! The `psm` and `psm2` MTLs, on the matched queues of InfiniPath, True Scale and Omni-Path.
//!
//! On PSM2's shared-memory path, frames are [active messages](active).

mod active;
mod sys;

use std::ffi::c_int;
use std::ptr::{self, NonNull};

use ferry_params::{Settings, fabric};

use self::active::Active;
use self::sys::*;
use super::operation::MAX_FRAGMENT;
use super::tagged::{Advice, Completion, Hear, Link, Opened, Started, Tagged, Ticket};
use crate::fabrics::{Member, devices};

const SECOND_IN_NANOSECONDS: i64 = 1_000_000_000;
/// A blocking send of more than this may wait for the other adapter's acknowledgement.
const MAX_INJECTED: usize = 1024;
/// With any header, this fits a packet of the shared-memory path.
const FRAGMENT: usize = 8128;

/// What tells PSM from PSM2.
pub struct Generation {
    name: &'static str,
    pub soname: &'static str,
    prefix: &'static str,
    version: (c_int, c_int),
    /// The variable that lists the paths to use, and the adapter's name in it.
    paths: (&'static str, &'static str),
    library: super::Library,
}

pub const FIRST: Generation = Generation {
    name: "PSM",
    soname: "libpsm_infinipath.so.1",
    prefix: "psm_",
    version: (1, 16),
    paths: ("PSM_DEVICES", "ipath"),
    library: super::Library::Psm,
};

pub const SECOND: Generation = Generation {
    name: "PSM2",
    soname: "libpsm2.so.2",
    prefix: "psm2_",
    version: (2, 1),
    paths: ("PSM2_DEVICES", "hfi"),
    library: super::Library::Psm2,
};

struct Psm {
    api: Api,
    endpoint: Object,
    queue: Object,
    address: [u8; 8],
    inject_size: usize,
    active: Option<Active>,
}

pub fn open(
    generation: &Generation,
    settings: &Settings,
    member: &Member,
) -> Result<Opened, String> {
    let (variable, adapter) = generation.paths;
    let uses_adapter = std::env::var(variable).map_or(true, |paths| paths.contains(adapter));
    let port = devices::survey()
        .into_iter()
        .find(|port| port.native == Some(generation.library) && port.is_active);
    // The library would wait a long time for one to appear.
    if uses_adapter && port.is_none() {
        return Err("this host has no active adapter for it".into());
    }
    // Only from these does the library learn how many ranks share its memory and the adapter.
    for (name, value) in [("MPI_LOCALRANKID", member.local.0), ("MPI_LOCALNRANKS", member.local.1)]
    {
        if std::env::var(name) != Ok(value.to_string()) {
            // SAFETY: only under other launchers, and in `MPI_Init`, where other MPIs set them too.
            unsafe { std::env::set_var(name, value.to_string()) };
        }
    }
    let api = Api::load(generation.soname, generation.prefix)?;
    let mut psm = Psm {
        api,
        endpoint: ptr::null_mut(),
        queue: ptr::null_mut(),
        address: [0; 8],
        inject_size: MAX_INJECTED,
        active: None,
    };
    let ((mut major, mut minor), mut options, mut id) = (generation.version, Options::default(), 0);
    // Endpoints with different keys cannot talk, which keeps other jobs out.
    let key = blake3::derive_key("Ferry MPI PSM job key", &member.secret);
    // SAFETY: the calls that open an endpoint, in the manual's order.
    unsafe {
        (api.error_register_handler)(ptr::null_mut(), RETURN_ERRORS);
        check(&api, (api.init)(&mut major, &mut minor), "cannot start")?;
        (api.ep_open_opts_get_defaults)(&mut options);
        options.affinity = PSM_EP_OPEN_AFFINITY_SKIP;
        if settings.get(&fabric::PARTITION) != 0 {
            options.network_pkey = settings.get(&fabric::PARTITION) as u64;
        }
        if settings.is_set(&fabric::SERVICE_LEVEL) {
            options.outsl = settings.get(&fabric::SERVICE_LEVEL) as c_int;
        }
        options.timeout = 10 * SECOND_IN_NANOSECONDS;
        let status = (api.ep_open)(key.as_ptr(), &options, &mut psm.endpoint, &mut id);
        check(&api, status, "cannot open an endpoint")?;
        (api.error_register_handler)(psm.endpoint, RETURN_ERRORS);
        let status = (api.mq_init)(psm.endpoint, u64::MAX, ptr::null(), 0, &mut psm.queue);
        check(&api, status, "cannot open a queue")?;
        // Beyond these, which users may lower, a blocking send waits for its receive.
        for option in [PSM_MQ_RNDV_IPATH_SZ, PSM_MQ_RNDV_SHM_SZ] {
            let mut limit = 0;
            (api.mq_getopt)(psm.queue, option, &mut limit);
            psm.inject_size = psm.inject_size.min(limit as usize);
        }
    }
    // An active message is one packet, which the library does not cut to the path's MTU.
    if generation.library == super::Library::Psm2 && !uses_adapter {
        psm.active = Active::open(generation, &api, psm.endpoint).ok();
    }
    let most = psm.active.as_ref().map_or(MAX_FRAGMENT, |active| active.most.min(MAX_FRAGMENT));
    let fragment = FRAGMENT.min(most);
    psm.address = id.to_le_bytes();
    let port = port.filter(|_| uses_adapter);
    let place = port.as_ref().map_or("shared memory only".into(), ToString::to_string);
    Ok(Opened {
        library: Box::new(psm),
        about: format!("{} {major}.{minor}, {place}", generation.name),
        dialect: port.map(|port| port.subnet).unwrap_or_default(),
        reaches_other_hosts: uses_adapter,
        advice: Advice { eager: 16 << 10, fragment, longest: fragment, most },
    })
}

impl Tagged for Psm {
    fn address(&self) -> &[u8] {
        &self.address
    }

    fn connects_in_step(&self) -> bool {
        true
    }

    /// Closing would spin for up to a minute until all peers close too. The library tidies up at exit.
    fn stays_open(&self) -> bool {
        true
    }

    fn connect(&mut self, addresses: &[&[u8]]) -> Result<Vec<Link>, String> {
        let id = |address: &&[u8]| (*address).try_into().map(u64::from_le_bytes);
        let ids: Vec<u64> = addresses
            .iter()
            .map(id)
            .collect::<Result<_, _>>()
            .map_err(|_| "an address is malformed")?;
        let (mut errors, mut links) = (vec![0; ids.len()], vec![ptr::null_mut(); ids.len()]);
        if !ids.is_empty() {
            let patience = (180 + ids.len() as i64 / 10) * SECOND_IN_NANOSECONDS;
            // SAFETY: the arrays have one entry for each peer.
            let status = unsafe {
                (self.api.ep_connect)(
                    self.endpoint,
                    ids.len() as c_int,
                    ids.as_ptr(),
                    ptr::null(),
                    errors.as_mut_ptr(),
                    links.as_mut_ptr(),
                    patience,
                )
            };
            check(&self.api, status, "cannot connect")?;
        }
        Ok(links.into_iter().map(|link| link as Link).collect())
    }

    unsafe fn send(&mut self, link: Link, ticket: NonNull<Ticket>) -> Result<Started, String> {
        let (mut request, mut status) = (ptr::null_mut(), Status::default());
        // SAFETY: the caller's promise.
        unsafe {
            let Ticket { tag, data, len, .. } = *ticket.as_ptr();
            let started = (self.api.mq_isend)(
                self.queue,
                link as Object,
                0,
                tag,
                data,
                len as u32,
                ticket.as_ptr().cast(),
                &mut request,
            );
            check(&self.api, started, "cannot send")?;
            if (self.api.mq_test)(&mut request, &mut status) == PSM_MQ_NO_COMPLETIONS {
                return Ok(Started::Pending);
            }
        }
        check(&self.api, status.error_code, "a send failed").map(|()| Started::Done)
    }

    unsafe fn send_frame(
        &mut self,
        link: Link,
        mut ticket: NonNull<Ticket>,
        payload: *const [u8],
    ) -> Result<Started, String> {
        // SAFETY: the caller's promise. A blocking send is done with the data on return.
        unsafe {
            let (prefix, link_object) = (&ticket.as_ref().prefix, link as Object);
            let status = if let Some(active) = &self.active {
                active.send(link_object, prefix, payload)
            } else if prefix.count == 1 && payload.len() <= self.inject_size {
                let (from, len) = (payload.cast(), payload.len() as u32);
                (self.api.mq_send)(self.queue, link_object, 0, prefix.words[0], from, len)
            } else {
                ticket.as_mut().flatten(payload);
                return self.send(link, ticket);
            };
            check(&self.api, status, "cannot send").map(|()| Started::Done)
        }
    }

    fn has_handler(&self) -> bool {
        self.active.is_some()
    }

    unsafe fn receive(&mut self, ticket: NonNull<Ticket>, ignore: u64) -> Result<Started, String> {
        // SAFETY: the caller's promise.
        let started = unsafe {
            let Ticket { tag, data, len, .. } = *ticket.as_ptr();
            (self.api.mq_irecv)(
                self.queue,
                tag,
                !ignore,
                0,
                data,
                len as u32,
                ticket.as_ptr().cast(),
                &mut ptr::null_mut(),
            )
        };
        check(&self.api, started, "cannot post a receive").map(|()| Started::Pending)
    }

    fn poll(&mut self, done: &mut Vec<Completion>, hear: &mut Hear) -> Result<(), String> {
        let (mut request, mut status) = (ptr::null_mut(), Status::default());
        // SAFETY: a request that `ipeek` has shown is retired by `test`.
        unsafe {
            let mut peek = || (self.api.mq_ipeek)(self.queue, &mut request, ptr::null_mut());
            let found = match &self.active {
                Some(active) => active.doorway.attend(hear, peek),
                None => peek(),
            };
            match found {
                PSM_MQ_NO_COMPLETIONS => return Ok(()),
                found => check(&self.api, found, "cannot make progress")?,
            }
            (self.api.mq_test)(&mut request, &mut status);
        }
        let failure =
            check(&self.api, status.error_code, "a transfer failed").err().map(Into::into);
        let ticket = NonNull::new(status.context.cast()).ok_or("a completion names no request")?;
        done.push(Completion { ticket, tag: status.msg_tag, len: status.nbytes as usize, failure });
        Ok(())
    }
}

#[inline]
fn check(api: &Api, status: c_int, what: &str) -> Result<(), String> {
    if status == PSM_OK {
        return Ok(());
    }
    // SAFETY: gives a static string for any number.
    Err(format!("{what}: {}", unsafe { crate::foreign::text((api.error_get_string)(status)) }))
}
