//! The part of Portals 4 that is used.
//!
//! The specification leaves the size of handles, the order of members and all numbers to each library.
//! There are two families, and only what all versions of a family agree on is declared.

#![allow(non_snake_case, reason = "functions are named as in the header")]

use std::ffi::{c_int, c_uint};
use std::ops::Range;

use crate::foreign::functions;

/// Either family's handle, whose upper half Sandia's ignores.
pub type Handle = u64;
/// A rank of the map, or a node and a process.
pub type Process = u64;
type Opaque = *const std::ffi::c_void;

functions! {
    Api {
        fn Init() -> c_int;
        fn Fini();
        fn NIInit(c_uint, c_uint, u32, Opaque, *mut Limits, *mut Handle) -> c_int;
        fn NIFini(Handle) -> c_int;
        fn GetPhysId(Handle, *mut Process) -> c_int;
        fn GetUid(Handle, *mut u32) -> c_int;
        fn SetMap(Handle, u64, *const Process) -> c_int;
        fn EQAlloc(Handle, u64, *mut Handle) -> c_int;
        fn EQGet(Handle, *mut std::ffi::c_void) -> c_int;
        fn PTAlloc(Handle, c_uint, Handle, u32, *mut u32) -> c_int;
        fn PTEnable(Handle, u32) -> c_int;
        fn MDBind(Handle, Opaque, *mut Handle) -> c_int;
        fn MEAppend(Handle, u32, Opaque, c_int, usize, *mut Handle) -> c_int;
        fn MEUnlink(Handle) -> c_int;
        fn Put(Handle, u64, u64, c_int, Process, u32, u64, u64, usize, u64) -> c_int;
    }
}

ferry_foreign_layouts::declarations! {
    headers ["portals4.h"], only_if "PTL_NI_MATCHING";
    constants {
        PTL_OK: c_int = 0;
        PTL_NI_OK: u32 = 0;
        PTL_PRIORITY_LIST: c_int = 0;
        PTL_EVENT_PUT: u32 = 2;
        PTL_EVENT_SEND: u32 = 9;
        PTL_EVENT_ACK: u32 = 10;
        PTL_EVENT_PT_DISABLED: u32 = 11;
    }
    whole {
        Limits = "ptl_ni_limits_t" {
            max_entries | max_unexpected_headers | max_mds | max_cts | max_eqs: c_int,
            max_pt_index | max_iovecs | max_list_size | max_triggered_ops: c_int,
            max_msg_size | max_atomic_size | max_fetch_atomic_size: u64,
            max_waw_ordered_size | max_war_ordered_size | max_volatile_size: u64,
            features: c_uint,
        }
    }
    prefixes {}
}

/// The numbers of a family, and what its libraries can bear.
pub struct Family {
    pub name: &'static str,
    pub default_interface: c_uint,
    pub any_process: u32,
    pub interface_options: c_uint,
    /// Whether those options address peers by their place in a map of all.
    pub needs_map: bool,
    /// Whether a thread spins until the interface is closed. Any other is left open, since closing it
    /// may wait for peers that have gone.
    pub has_thread: bool,
    /// It may disable a portal and give no event for that.
    pub disables_silently: bool,
    pub anyone: Process,
    pub flow_control: c_uint,
    pub takes_puts: c_uint,
    pub use_once: c_uint,
    pub acknowledged: c_int,
    pub queue_is_empty: c_int,
    pub is_in_use: c_int,
    /// How an acknowledgement says that the target's portal was disabled.
    pub refusals: &'static [u32],
    /// The most that all ranks together may have under way to one portal.
    pub room: usize,
    /// No put may have one of these lengths.
    pub bad_lengths: Range<usize>,
    pub bind_all_memory: unsafe fn(&Api, Handle, Handle, *mut Handle) -> c_int,
    pub append: unsafe fn(&Api, Handle, u32, &Entry, *mut Handle) -> c_int,
    pub next_event: unsafe fn(&Api, Handle) -> (c_int, Event),
}

/// Memory that puts with matching bits land in.
pub struct Entry {
    pub start: *mut u8,
    pub len: usize,
    pub user: u32,
    pub options: c_uint,
    pub bits: u64,
    pub ignored: u64,
    pub context: usize,
}

pub struct Event {
    pub kind: u32,
    pub failure: u32,
    pub context: usize,
    pub portal: u32,
    pub bits: u64,
    pub header: u64,
    pub len: usize,
}

/// The functions of a [`Family`], over the structures `Descriptor`, `RawEntry` and `RawEvent` in scope.
macro_rules! calls_with_structures {
    () => {
        unsafe fn bind_all_memory(
            api: &Api,
            interface: Handle,
            queue: Handle,
            out: *mut Handle,
        ) -> c_int {
            let (start, length) = (std::ptr::null_mut(), (1 << 48) - 1);
            let memory = Descriptor {
                start,
                length,
                options: 0,
                eq_handle: queue as _,
                ct_handle: NO_COUNTER,
            };
            // SAFETY: the caller passes live handles, and room for another.
            unsafe { (api.MDBind)(interface, (&raw const memory).cast(), out) }
        }

        unsafe fn append(
            api: &Api,
            interface: Handle,
            portal: u32,
            entry: &Entry,
            out: *mut Handle,
        ) -> c_int {
            let raw = RawEntry {
                start: entry.start,
                length: entry.len as u64,
                ct_handle: NO_COUNTER,
                uid: entry.user,
                options: entry.options,
                match_id: [FAMILY.anyone as u32, (FAMILY.anyone >> 32) as u32],
                match_bits: entry.bits,
                ignore_bits: entry.ignored,
                min_free: 0,
            };
            let raw = (&raw const raw).cast();
            // SAFETY: as above, and the caller lends the memory until the entry is unlinked.
            unsafe { (api.MEAppend)(interface, portal, raw, PTL_PRIORITY_LIST, entry.context, out) }
        }

        unsafe fn next_event(api: &Api, queue: Handle) -> (c_int, Event) {
            let mut raw = RawEvent::default();
            // SAFETY: the caller passes a live queue.
            let status = unsafe { (api.EQGet)(queue, (&raw mut raw).cast()) };
            let event = Event {
                kind: u32::from(raw.r#type),
                failure: u32::from(raw.ni_fail_type),
                context: raw.user_ptr,
                portal: raw.pt_index,
                bits: raw.match_bits,
                header: raw.hdr_data,
                len: raw.mlength as usize,
            };
            (status, event)
        }
    };
}

/// The reference implementation.
pub mod sandia {
    use super::*;

    const NO_COUNTER: u32 = PTL_CT_NONE;

    pub const FAMILY: Family = Family {
        name: "Sandia's library",
        default_interface: PTL_IFACE_DEFAULT,
        any_process: PTL_PID_ANY,
        // It has shared memory only for the ranks of a map.
        interface_options: PTL_NI_MATCHING | PTL_NI_LOGICAL,
        needs_map: true,
        has_thread: true,
        // It miscounts the puts under way if one is refused just as the portal is enabled.
        disables_silently: true,
        anyone: PTL_RANK_ANY as Process,
        flow_control: PTL_PT_FLOWCTRL,
        takes_puts: PTL_ME_OP_PUT,
        use_once: PTL_ME_USE_ONCE,
        acknowledged: PTL_ACK_REQ,
        queue_is_empty: PTL_EQ_EMPTY,
        is_in_use: PTL_IN_USE,
        refusals: &[PTL_NI_PT_DISABLED],
        // Over UDP it loses what overflows the socket's buffer, and garbles what needs two datagrams.
        room: 48 << 10,
        // It also leaves out data that is longer than a packet's room and shorter than a whole packet.
        bad_lengths: 768..2560,
        bind_all_memory,
        append,
        next_event,
    };

    calls_with_structures!();

    ferry_foreign_layouts::declarations! {
        headers ["portals4.h"], only_if "sizeof(ptl_handle_any_t) == 4";
        constants {
            PTL_IFACE_DEFAULT: c_uint = u32::MAX;
            PTL_PID_ANY: u32 = 0xffff;
            PTL_RANK_ANY: u32 = u32::MAX;
            PTL_CT_NONE: u32 = 0x5fff_ffff;
            PTL_NI_MATCHING: c_uint = 1;
            PTL_NI_LOGICAL: c_uint = 4;
            PTL_PT_FLOWCTRL: c_uint = 2;
            PTL_ME_OP_PUT: c_uint = 2;
            PTL_ME_USE_ONCE: c_uint = 8;
            PTL_ACK_REQ: c_int = 1;
            PTL_EQ_EMPTY: c_int = 4;
            PTL_IN_USE: c_int = 7;
            PTL_NI_PT_DISABLED: u32 = 3;
        }
        whole {
            Descriptor = "ptl_md_t" {
                start: *mut u8,
                length: u64,
                options | eq_handle | ct_handle: u32,
            }
            RawEntry = "ptl_me_t" {
                start: *mut u8,
                length: u64,
                ct_handle | uid | options: u32,
                match_id: [u32; 2],
                match_bits | ignore_bits | min_free: u64,
            }
            RawEvent = "ptl_event_t" {
                start | user_ptr: usize,
                hdr_data | match_bits | rlength | mlength | remote_offset: u64,
                initiator: [u32; 2],
                uid | pt_index: u32,
                r#type | ptl_list | ni_fail_type | atomic_operation | atomic_type: u8,
            }
        }
        prefixes {}
    }
}

/// The libraries of BXI, and Portails4.
pub mod bull {
    use super::*;

    const NO_COUNTER: u64 = 0;
    /// Headers for the first two generations of BXI give `PTL_NI_PT_DISABLED` this number.
    const OLDER_PT_DISABLED: u32 = 3;

    pub const FAMILY: Family = Family {
        name: "Bull's library",
        default_interface: PTL_IFACE_DEFAULT,
        any_process: PTL_PID_ANY,
        interface_options: PTL_NI_MATCHING | PTL_NI_PHYSICAL,
        needs_map: false,
        has_thread: false,
        disables_silently: false,
        anyone: PTL_NID_ANY as Process | (PTL_PID_ANY as Process) << 32,
        flow_control: PTL_PT_FLOWCTRL,
        takes_puts: PTL_ME_OP_PUT,
        use_once: PTL_ME_USE_ONCE,
        acknowledged: PTL_ACK_REQ,
        queue_is_empty: PTL_EQ_EMPTY,
        is_in_use: PTL_IN_USE,
        refusals: &[7, OLDER_PT_DISABLED],
        room: usize::MAX,
        bad_lengths: 0..0,
        bind_all_memory,
        append,
        next_event,
    };

    calls_with_structures!();

    ferry_foreign_layouts::declarations! {
        headers ["portals4.h"], only_if "sizeof(ptl_handle_any_t) == 8";
        constants {
            PTL_IFACE_DEFAULT: c_uint = 0;
            PTL_NID_ANY: u32 = 0;
            PTL_PID_ANY: u32 = 0;
            PTL_NI_PHYSICAL: c_uint = 1;
            PTL_NI_MATCHING: c_uint = 2;
            PTL_PT_FLOWCTRL: c_uint = 4;
            PTL_ME_OP_PUT: c_uint = 0x100;
            PTL_ME_USE_ONCE: c_uint = 0x400;
            PTL_ACK_REQ: c_int = 3;
            PTL_EQ_EMPTY: c_int = 34;
            PTL_IN_USE: c_int = 8;
        }
        whole {
            Descriptor = "ptl_md_t" {
                start: *mut u8,
                length: u64,
                options: u32,
                eq_handle | ct_handle: u64,
            }
            RawEntry = "ptl_me_t" {
                start: *mut u8,
                length | ct_handle: u64,
                uid | options: u32,
                match_id: [u32; 2],
                match_bits | ignore_bits | min_free: u64,
            }
            RawEvent = "ptl_event_t" {
                start | user_ptr: usize,
                hdr_data | match_bits | rlength | mlength | remote_offset: u64,
                uid: u32,
                initiator: [u32; 2],
                r#type | ptl_list | pt_index | ni_fail_type | atomic_operation | atomic_type: u32,
            }
        }
        prefixes {}
    }
}
