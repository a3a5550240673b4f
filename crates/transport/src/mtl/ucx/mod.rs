//! The `ucx` MTL, on UCP's tagged messages and, for frames, its [active messages](active). UCX reads
//! its own `UCX_*` variables.

mod active;
mod sys;

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::ptr::{self, NonNull};

use ferry_params::{Settings, fabric};

use self::sys::*;
use super::doorway::Doorway;
use super::operation::MAX_FRAGMENT;
use super::tagged::{Advice, Completion, Hear, Link, Opened, Started, Tagged, Ticket};
use crate::fabrics::{Member, devices};
use crate::foreign::{suggest, text};

/// How the names of the transports begin that use an adapter.
const OVER_VERBS: [&str; 3] = ["rc_", "dc_", "ud_"];

struct Ucx {
    shared: Box<Shared>,
    context: Object,
    worker: Object,
    address: Vec<u8>,
    flush: Option<Outcome>,
    /// The datatype that packs a ticket's frame, or 0 until it is made.
    frame_type: u64,
}

/// What the callbacks reach, through a ticket's scratch space.
struct Shared {
    api: Api,
    done: UnsafeCell<Vec<Completion>>,
    failed: UnsafeCell<Vec<(Link, Status)>>,
    doorway: Doorway,
}

/// Unless the user `asked` for it, UCX must be able to use an adapter.
pub fn open(settings: &Settings, member: &Member, asked: bool) -> Result<Opened, String> {
    pass_on_settings(settings);
    let api = Api::load("libucp.so.0", "")?;
    let mut ucx = Ucx {
        shared: Box::new(Shared {
            api,
            done: UnsafeCell::default(),
            failed: UnsafeCell::default(),
            doorway: Doorway::default(),
        }),
        context: ptr::null_mut(),
        worker: ptr::null_mut(),
        address: Vec::new(),
        flush: None,
        frame_type: 0,
    };
    let params = Params {
        field_mask: UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
        features: UCP_FEATURE_TAG | UCP_FEATURE_AM,
        estimated_num_eps: member.size as usize,
        ..Params::default()
    };
    let worker_params = WorkerParams {
        field_mask: UCP_WORKER_PARAM_FIELD_THREAD_MODE | UCP_WORKER_PARAM_FIELD_FLAGS,
        thread_mode: UCS_THREAD_MODE_SERIALIZED,
        // Sends to peers that have gone may still be open when the worker closes.
        flags: UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK,
        ..WorkerParams::default()
    };
    let (mut address, mut len) = (ptr::null_mut(), 0);
    // SAFETY: the calls that open a worker, in the manual's order.
    let about = unsafe {
        check(
            &api,
            (api.ucp_init_version)(1, 10, &params, ptr::null(), &mut ucx.context),
            "cannot start",
        )?;
        let description = describe(&api, ucx.context);
        let transports = transports_in(&description);
        let is_verbs = |name: &&str| OVER_VERBS.iter().any(|start| name.starts_with(start));
        if !asked && !transports.iter().any(is_verbs) {
            return Err(format!(
                "UCX has no transport for the adapter, only {}; install its verbs support, or see UCX_TLS",
                transports.join(", ")
            ));
        }
        check(
            &api,
            (api.ucp_worker_create)(ucx.context, &worker_params, &mut ucx.worker),
            "cannot open a worker",
        )?;
        check(
            &api,
            (api.ucp_worker_get_address)(ucx.worker, &mut address, &mut len),
            "has no address",
        )?;
        ucx.address = std::slice::from_raw_parts(address, len).to_vec();
        (api.ucp_worker_release_address)(ucx.worker, address);
        format!("UCX {} with {}", text((api.ucp_get_version_string)()), transports.join(", "))
    };
    ucx.expect_frames()?;
    Ok(Opened {
        library: Box::new(ucx),
        about,
        dialect: String::new(),
        reaches_other_hosts: true,
        advice: Advice {
            eager: 16 << 10,
            fragment: active::FRAGMENT,
            longest: 32 << 10,
            most: MAX_FRAGMENT,
        },
    })
}

/// UCX warns of variables that none of its transports has read, so only those that matter are set.
fn pass_on_settings(settings: &Settings) {
    let partition = settings.get(&fabric::PARTITION) & 0x7fff;
    let (level, class) =
        (settings.get(&fabric::SERVICE_LEVEL), settings.get(&fabric::TRAFFIC_CLASS));
    let values = [
        ("UCX_IB_PKEY", (partition != 0).then(|| format!("{partition:#x}"))),
        ("UCX_IB_SL", settings.is_set(&fabric::SERVICE_LEVEL).then(|| level.to_string())),
        ("UCX_IB_TRAFFIC_CLASS", (class >= 0).then(|| class.to_string())),
    ];
    if devices::survey().iter().any(|port| port.has_verbs) {
        for (variable, value) in values {
            value.inspect(|value| suggest(variable, value));
        }
    }
}

/// What the library prints of a context. No other call lists its transports.
///
/// # Safety
/// The context is open.
unsafe fn describe(api: &Api, context: Object) -> String {
    let (mut start, mut len) = (ptr::null_mut(), 0);
    // SAFETY: the caller's promise. Closing the stream leaves a C string that is ours to free.
    unsafe {
        let stream = libc::open_memstream(&mut start, &mut len);
        if !stream.is_null() {
            (api.ucp_context_print_info)(context, stream);
            libc::fclose(stream);
        }
        let description = text(start);
        libc::free(start.cast());
        description
    }
}

/// From lines such as `#  resource 6  :  md 5  dev 4  flags -- rc_verbs/mlx5_0:1`.
fn transports_in(description: &str) -> Vec<&str> {
    let resources = description.lines().filter(|line| line.contains(" resource "));
    let names = resources.filter_map(|line| Some(line.rsplit(' ').next()?.split_once('/')?.0));
    let mut names: Vec<_> = names.collect();
    names.sort_unstable();
    names.dedup();
    names
}

impl Ucx {
    /// # Safety
    /// The ticket is valid, and `callback` is of the kind that the operation calls.
    #[inline]
    unsafe fn calling_back(
        &self,
        ticket: NonNull<Ticket>,
        callback: *const c_void,
        flags: u32,
    ) -> RequestParams {
        // SAFETY: the caller's promise.
        unsafe { (*ticket.as_ptr()).scratch[0] = &raw const *self.shared as usize };
        RequestParams {
            op_attr_mask: UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | flags,
            cb: callback,
            user_data: ticket.as_ptr().cast(),
            ..RequestParams::default()
        }
    }

    #[inline(always)]
    fn started(&self, outcome: Outcome, what: &str) -> Result<Started, String> {
        if outcome.is_null() {
            Ok(Started::Done)
        } else if (UCS_ERR_LAST as isize..=0).contains(&(outcome as isize)) {
            check(&self.shared.api, outcome as Status, what).map(|()| Started::Done)
        } else {
            Ok(Started::Pending)
        }
    }
}

impl Tagged for Ucx {
    fn address(&self) -> &[u8] {
        &self.address
    }

    fn connect(&mut self, addresses: &[&[u8]]) -> Result<Vec<Link>, String> {
        let api = &self.shared.api;
        let connect = |address: &&[u8]| {
            let params = EndpointParams {
                field_mask: UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLER,
                address: address.as_ptr(),
                err_handler: [
                    on_endpoint_failed as *const c_void as usize,
                    &raw const *self.shared as usize,
                ],
                ..Default::default()
            };
            let mut endpoint = ptr::null_mut();
            // SAFETY: the address is one that a worker of this job published.
            let status = unsafe { (api.ucp_ep_create)(self.worker, &params, &mut endpoint) };
            check(api, status, "cannot connect (see UCX_TLS and UCX_NET_DEVICES)")
                .map(|()| endpoint as Link)
        };
        addresses.iter().map(connect).collect()
    }

    unsafe fn send(&mut self, link: Link, ticket: NonNull<Ticket>) -> Result<Started, String> {
        // SAFETY: the caller's promise.
        let outcome = unsafe {
            let Ticket { tag, data, len, .. } = *ticket.as_ptr();
            let params = self.calling_back(ticket, on_sent as *const c_void, 0);
            (self.shared.api.ucp_tag_send_nbx)(link as Object, data, len, tag, &params)
        };
        self.started(outcome, "cannot send")
    }

    unsafe fn send_frame(
        &mut self,
        link: Link,
        ticket: NonNull<Ticket>,
        payload: *const [u8],
    ) -> Result<Started, String> {
        // SAFETY: the caller's promise.
        self.started(unsafe { self.send_active(link as Object, ticket, payload) }, "cannot send")
    }

    fn has_handler(&self) -> bool {
        true
    }

    unsafe fn receive(&mut self, ticket: NonNull<Ticket>, ignore: u64) -> Result<Started, String> {
        // SAFETY: the caller's promise.
        let outcome = unsafe {
            let params = self.calling_back(
                ticket,
                on_received as *const c_void,
                UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
            );
            let Ticket { tag, data, len, .. } = *ticket.as_ptr();
            (self.shared.api.ucp_tag_recv_nbx)(self.worker, data, len, tag, !ignore, &params)
        };
        self.started(outcome, "cannot post a receive")
    }

    fn poll(&mut self, done: &mut Vec<Completion>, hear: &mut Hear) -> Result<(), String> {
        // SAFETY: callbacks run only inside calls of the library, and no borrow spans one.
        unsafe {
            if (*self.shared.done.get()).is_empty() {
                let progress = || (self.shared.api.ucp_worker_progress)(self.worker);
                self.shared.doorway.attend(hear, progress);
            }
            let ready = &mut *self.shared.done.get();
            if !ready.is_empty() {
                std::mem::swap(done, ready);
            } else if let Some(&(_, status)) = (&*self.shared.failed.get()).last() {
                return check(&self.shared.api, status, "the connection has failed");
            }
        }
        Ok(())
    }

    fn culprit(&mut self) -> Option<Link> {
        self.shared.failed.get_mut().pop().map(|(link, _)| link)
    }

    fn needs_fence(&self) -> bool {
        true
    }

    fn has_flushed(&mut self) -> bool {
        let api = &self.shared.api;
        // SAFETY: the worker is open, and its closing frees the request.
        unsafe {
            let start = || (api.ucp_worker_flush_nbx)(self.worker, &RequestParams::default());
            let flush = *self.flush.get_or_insert_with(start);
            self.started(flush, "") != Ok(Started::Pending)
                || (api.ucp_request_check_status)(flush) != UCS_INPROGRESS
        }
    }
}

impl Drop for Ucx {
    fn drop(&mut self) {
        // SAFETY: closes what was opened, once.
        unsafe {
            if !self.worker.is_null() {
                (self.shared.api.ucp_worker_destroy)(self.worker);
            }
            if self.frame_type != 0 {
                (self.shared.api.ucp_dt_destroy)(self.frame_type);
            }
            if !self.context.is_null() {
                (self.shared.api.ucp_cleanup)(self.context);
            }
        }
    }
}

/// With no handler, UCX ends the process when a send finds its peer closed.
unsafe extern "C" fn on_endpoint_failed(shared: *const Shared, endpoint: Object, status: Status) {
    // SAFETY: this thread is inside a call of the worker, which `shared` outlives.
    unsafe { (*(*shared).failed.get()).push((endpoint as Link, status)) };
}

unsafe extern "C" fn on_sent(request: Object, status: Status, ticket: NonNull<Ticket>) {
    // SAFETY: the same arguments, with no message.
    unsafe { on_received(request, status, None, ticket) }
}

unsafe extern "C" fn on_received(
    request: Object,
    status: Status,
    message: Option<&Received>,
    ticket: NonNull<Ticket>,
) {
    let (tag, len) = message.map_or((0, 0), |message| (message.sender_tag, message.length));
    // SAFETY: `calling_back` left the address, and this thread is inside a call of the endpoint.
    unsafe {
        let Shared { api, done, .. } = &*((*ticket.as_ptr()).scratch[0] as *const Shared);
        let failure = check(api, status, "a transfer failed").err().map(Into::into);
        (*done.get()).push(Completion { ticket, tag, len, failure });
        (api.ucp_request_free)(request);
    }
}

#[inline]
fn check(api: &Api, status: Status, what: &str) -> Result<(), String> {
    if status == UCS_OK {
        return Ok(());
    }
    // SAFETY: gives a static string for any number.
    Err(format!("{what}: {}", unsafe { text((api.ucs_status_string)(status)) }))
}
