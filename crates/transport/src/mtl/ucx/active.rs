//! Frames as UCP's active messages: the prefix, and then the payload.
//!
//! The prefix is not the message's header, since UCP puts that last, and a receiver would then miss
//! its cache once more before it can start to copy.

use std::ffi::{c_uint, c_void};
use std::ptr::{self, NonNull};

use super::sys::*;
use super::{Ucx, check, on_sent};
use crate::mtl::doorway::Doorway;
use crate::mtl::operation::{Label, WORD};
use crate::mtl::tagged::Ticket;
use crate::sm::copy_bytes;

/// With any prefix, this fits the 8 KiB buffer that UCX's transports have by default.
pub const FRAGMENT: usize = 8128;
/// A payload of this size is copied behind its prefix, so that UCP can send it in line.
const SHORT: usize = 128;
const HANDLER: c_uint = 0;
/// The place in a ticket's scratch space that says where its payload is now.
const PAYLOAD: usize = 1;

impl Ucx {
    pub(super) fn expect_frames(&mut self) -> Result<(), String> {
        let handler = HandlerParams {
            field_mask: UCP_AM_HANDLER_PARAM_FIELD_ID
                | UCP_AM_HANDLER_PARAM_FIELD_FLAGS
                | UCP_AM_HANDLER_PARAM_FIELD_CB
                | UCP_AM_HANDLER_PARAM_FIELD_ARG,
            id: HANDLER,
            flags: UCP_AM_FLAG_WHOLE_MSG,
            cb: on_message as *const c_void,
            arg: (&raw const self.shared.doorway).cast(),
        };
        // Nothing is received with this datatype.
        let packer = Packer {
            start_pack: start_pack as *const c_void,
            packed_size: packed_size as *const c_void,
            pack: pack as *const c_void,
            finish: finish as *const c_void,
            ..Packer::default()
        };
        let api = &self.shared.api;
        // SAFETY: the doorway outlives the worker, and the library copies both structures.
        unsafe {
            let status = (api.ucp_worker_set_am_recv_handler)(self.worker, &handler);
            check(api, status, "cannot register a handler")?;
            let status =
                (api.ucp_dt_create_generic)(&packer, ptr::null_mut(), &mut self.frame_type);
            check(api, status, "cannot make a datatype")
        }
    }

    /// The library packs a fragment straight from its payload when it has a buffer for it. If that is
    /// not at once, the ticket keeps the payload and the library packs from there. Longer frames are
    /// sent from the ticket, which lets a socket take them in one call.
    ///
    /// # Safety
    /// As for [`super::Tagged::send_frame`].
    #[inline(always)]
    pub(super) unsafe fn send_active(
        &self,
        link: Object,
        ticket: NonNull<Ticket>,
        payload: *const [u8],
    ) -> Outcome {
        let (send, frame) = (self.shared.api.ucp_am_send_nbx, ticket.as_ptr());
        // SAFETY: the caller's promise. A prefix fits the headroom.
        unsafe {
            let mut params =
                self.calling_back(ticket, on_sent as *const c_void, UCP_OP_ATTR_FIELD_FLAGS);
            params.flags = UCP_AM_SEND_FLAG_EAGER;
            if payload.len() <= SHORT || payload.len() > FRAGMENT {
                (*frame).keep(payload);
                let prefix = (*frame).prefix.bytes();
                let start = (*frame).data.sub(prefix.len());
                copy_bytes(prefix.as_ptr(), start, prefix.len());
                return send(
                    link,
                    HANDLER,
                    ptr::null(),
                    0,
                    start,
                    prefix.len() + payload.len(),
                    &params,
                );
            }
            params.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
            params.datatype = self.frame_type;
            ((*frame).scratch[PAYLOAD], (*frame).len) =
                (payload.cast::<u8>() as usize, payload.len());
            let outcome = send(link, HANDLER, ptr::null(), 0, frame.cast(), 1, &params);
            if !outcome.is_null() {
                (*frame).keep(payload);
                (*frame).scratch[PAYLOAD] = (*frame).data as usize;
            }
            outcome
        }
    }
}

extern "C" fn start_pack(
    _context: *mut c_void,
    ticket: *const Ticket,
    _count: usize,
) -> *const Ticket {
    ticket
}

extern "C" fn packed_size(ticket: &Ticket) -> usize {
    ticket.prefix.bytes().len() + ticket.len
}

unsafe extern "C" fn pack(ticket: &Ticket, offset: usize, to: *mut u8, room: usize) -> usize {
    let (prefix, len) = (ticket.prefix.bytes(), room.min(packed_size(ticket) - offset));
    let rest = &prefix[offset.min(prefix.len())..];
    let (head, skipped) = (rest.len().min(len), offset.saturating_sub(prefix.len()));
    // SAFETY: the library has that much room, and `send_active` keeps the payload's address true.
    unsafe {
        copy_bytes(rest.as_ptr(), to, head);
        copy_bytes((ticket.scratch[PAYLOAD] as *const u8).add(skipped), to.add(head), len - head);
    }
    len
}

extern "C" fn finish(_ticket: *const Ticket) {}

unsafe extern "C" fn on_message(
    doorway: &Doorway,
    _header: *const u8,
    _header_len: usize,
    data: *const u8,
    len: usize,
    _details: *const c_void,
) -> Status {
    // SAFETY: the message is an eager one of `send_active`, and so is here whole and has a label.
    let (label, rest) = unsafe {
        (
            data.cast::<u64>().read_unaligned(),
            std::slice::from_raw_parts(data.add(WORD), len - WORD),
        )
    };
    let (words, payload) = rest.split_at(Label::of(label).words_len().min(rest.len()));
    doorway.enter(label, words, payload);
    UCS_OK
}

#[test]
fn a_frame_packs_alike_wherever_it_is_cut() {
    use crate::mtl::tagged::Prefix;
    let (payload, prefix): (Vec<u8>, _) =
        ((0..40).collect(), Prefix { words: [7, 8, 9, 0], count: 3 });
    let mut ticket =
        Ticket { scratch: [0; 8], tag: 0, data: ptr::null_mut(), len: payload.len(), prefix };
    ticket.scratch[PAYLOAD] = payload.as_ptr() as usize;
    for room in 1..70 {
        let (mut packed, mut offset) = (vec![0; packed_size(&ticket)], 0);
        while offset < packed.len() {
            // SAFETY: no more than the rest of the frame is written.
            offset += unsafe { pack(&ticket, offset, packed[offset..].as_mut_ptr(), room) };
        }
        assert_eq!(packed, [prefix.bytes(), &payload].concat());
    }
}
