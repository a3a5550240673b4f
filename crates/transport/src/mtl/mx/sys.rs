//! The part of MX that is used. Open-MX has the same binary interface.

use std::ffi::{c_char, c_int, c_void};

use ferry_foreign_layouts::declarations;

use crate::foreign::functions;

pub type Object = *mut c_void;
pub type Handler = extern "C" fn(*const c_char, c_int) -> c_int;

functions! {
    Api {
        fn _init_api(c_int) -> c_int;
        fn set_error_handler(Handler) -> Object;
        fn strerror(c_int) -> *const c_char;
        fn strstatus(c_int) -> *const c_char;
        fn open_endpoint(u32, u32, u32, *const Parameter, u32, *mut Object) -> c_int;
        fn close_endpoint(Object) -> c_int;
        fn set_request_timeout(Object, Object, u32) -> c_int;
        fn get_endpoint_addr(Object, *mut Address) -> c_int;
        fn decompose_endpoint_addr(Address, *mut u64, *mut u32) -> c_int;
        fn iconnect(Object, u64, u32, u32, u64, *mut c_void, *mut Object) -> c_int;
        fn isend(Object, *const Segment, u32, Address, u64, *mut c_void, *mut Object) -> c_int;
        fn irecv(Object, *const Segment, u32, u64, u64, *mut c_void, *mut Object) -> c_int;
        fn test(Object, *mut Object, *mut Status, *mut u32) -> c_int;
        fn test_any(Object, u64, u64, *mut Status, *mut u32) -> c_int;
    }
}

declarations! {
    headers ["myriexpress.h"], only_if "MX_API";
    constants {
        MX_API: c_int = 0x301;
        MX_SUCCESS: c_int = 0;
        MX_ALREADY_INITIALIZED: c_int = 3;
        MX_STATUS_SUCCESS: c_int = 0;
        MX_ANY_NIC: u32 = u32::MAX;
        MX_ANY_ENDPOINT: u32 = u32::MAX;
        MX_PARAM_UNEXP_QUEUE_MAX: c_int = 1;
    }
    whole {
        Address = "mx_endpoint_addr_t" {
            stuff: [u64; 2],
        }
        Parameter = "mx_param_t" {
            key: c_int,
            val: u64,
        }
        Segment = "mx_segment_t" {
            segment_ptr: *mut u8,
            segment_length: u32,
        }
        Status = "mx_status_t" {
            code: c_int,
            source: Address,
            match_info: u64,
            msg_length | xfer_length: u32,
            context: *mut c_void,
        }
    }
    prefixes {}
}
