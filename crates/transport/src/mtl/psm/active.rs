//! PSM2's active messages, which carry a prefix as their arguments and need no receive.

use std::ffi::{c_int, c_void};
use std::{ptr, slice};

use ferry_foreign_layouts::declarations;

use super::sys::{Api, Object};
use super::{Generation, check};
use crate::foreign::functions;
use crate::mtl::doorway::Doorway;
use crate::mtl::operation::WORD;
use crate::mtl::tagged::Prefix;

type Handler =
    unsafe extern "C" fn(Object, *const u64, c_int, *const u8, u32, *const Doorway) -> c_int;

functions! {
    ActiveApi {
        fn am_get_parameters(Object, *mut Parameters, usize, *mut usize) -> c_int;
        fn am_register_handlers_2(Object, *const Handler, c_int, *const *const Doorway, *mut c_int) -> c_int;
        fn am_request_short(Object, u32, *const u64, c_int, *const u8, usize, c_int, *const c_void, *const c_void) -> c_int;
    }
}

declarations! {
    headers ["psm2.h", "psm2_am.h"];
    constants {
        PSM2_AM_FLAG_NOREPLY: c_int = 2;
    }
    whole {
        Parameters = "struct psm2_am_parameters" {
            max_handlers: u32,
            max_nargs: u32,
            max_request_short: u32,
            max_reply_short: u32,
        }
    }
    prefixes {}
}

pub struct Active {
    api: ActiveApi,
    /// The same at every endpoint, being its first.
    handler: c_int,
    /// The longest payload.
    pub most: usize,
    /// The library outlives its endpoint's owner, and may go on calling the handler.
    pub doorway: &'static Doorway,
}

impl Active {
    pub fn open(generation: &Generation, common: &Api, endpoint: Object) -> Result<Self, String> {
        let api = ActiveApi::load(generation.soname, generation.prefix)?;
        let doorway: &Doorway = Box::leak(Box::default());
        let (mut limits, mut handler) = (Parameters::default(), 0);
        // SAFETY: the endpoint is open, and there is one handler with one context.
        unsafe {
            let status =
                (api.am_get_parameters)(endpoint, &mut limits, size_of::<Parameters>(), &mut 0);
            check(common, status, "has no active messages")?;
            let (function, context): (Handler, _) = (on_message, ptr::from_ref(doorway));
            let status =
                (api.am_register_handlers_2)(endpoint, &function, 1, &context, &mut handler);
            check(common, status, "cannot register a handler")?;
        }
        if (limits.max_nargs as usize) < Prefix::default().words.len() {
            return Err(format!("its active messages take only {} arguments", limits.max_nargs));
        }
        Ok(Self { api, handler, most: limits.max_request_short as usize, doorway })
    }

    /// The library is done with both parts on return.
    ///
    /// # Safety
    /// `link` is connected, and `payload` is readable and within [`Self::most`].
    #[inline(always)]
    pub unsafe fn send(&self, link: Object, prefix: &Prefix, payload: *const [u8]) -> c_int {
        // SAFETY: the caller's promise.
        unsafe {
            (self.api.am_request_short)(
                link,
                self.handler as u32,
                prefix.words.as_ptr(),
                prefix.count as c_int,
                payload.cast(),
                payload.len(),
                PSM2_AM_FLAG_NOREPLY,
                ptr::null(),
                ptr::null(),
            )
        }
    }
}

unsafe extern "C" fn on_message(
    _token: Object,
    arguments: *const u64,
    count: c_int,
    payload: *const u8,
    len: u32,
    doorway: *const Doorway,
) -> c_int {
    // SAFETY: the library's promise, for the message of `Active::send`, which has a label.
    unsafe {
        let words = slice::from_raw_parts(arguments.add(1).cast(), (count as usize - 1) * WORD);
        let payload = if len == 0 { &[] } else { slice::from_raw_parts(payload, len as usize) };
        (*doorway).enter(arguments.read_unaligned(), words, payload);
    }
    0
}
