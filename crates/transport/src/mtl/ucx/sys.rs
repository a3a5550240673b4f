//! The part of UCP that is used, as of UCX 1.10. Field masks keep the structures compatible.

use std::ffi::{c_char, c_int, c_uint, c_void};

use ferry_foreign_layouts::declarations;

use crate::foreign::functions;

pub type Object = *mut c_void;
pub type Status = i8;
/// Null when complete, a small negative [`Status`] on failure, and otherwise a request.
pub type Outcome = *mut c_void;

functions! {
    Api {
        fn ucp_get_version_string() -> *const c_char;
        fn ucs_status_string(Status) -> *const c_char;
        fn ucp_init_version(c_uint, c_uint, *const Params, *const c_void, *mut Object) -> Status;
        fn ucp_cleanup(Object);
        fn ucp_context_print_info(Object, *mut libc::FILE);
        fn ucp_worker_create(Object, *const WorkerParams, *mut Object) -> Status;
        fn ucp_worker_destroy(Object);
        fn ucp_worker_get_address(Object, *mut *mut u8, *mut usize) -> Status;
        fn ucp_worker_release_address(Object, *mut u8);
        fn ucp_worker_progress(Object) -> c_uint;
        fn ucp_worker_flush_nbx(Object, *const RequestParams) -> Outcome;
        fn ucp_ep_create(Object, *const EndpointParams, *mut Object) -> Status;
        fn ucp_tag_send_nbx(Object, *const u8, usize, u64, *const RequestParams) -> Outcome;
        fn ucp_tag_recv_nbx(Object, *mut u8, usize, u64, u64, *const RequestParams) -> Outcome;
        fn ucp_worker_set_am_recv_handler(Object, *const HandlerParams) -> Status;
        fn ucp_am_send_nbx(Object, c_uint, *const u8, usize, *const u8, usize, *const RequestParams) -> Outcome;
        fn ucp_dt_create_generic(*const Packer, *mut c_void, *mut u64) -> Status;
        fn ucp_dt_destroy(u64);
        fn ucp_request_check_status(Object) -> Status;
        fn ucp_request_free(Object);
    }
}

declarations! {
    headers ["ucp/api/ucp.h"];
    constants {
        UCS_OK: Status = 0;
        UCS_INPROGRESS: Status = 1;
        UCS_ERR_LAST: Status = -100;
        UCS_THREAD_MODE_SERIALIZED: c_int = 1;
        UCP_FEATURE_TAG: u64 = 1;
        UCP_FEATURE_AM: u64 = 1 << 6;
        UCP_PARAM_FIELD_FEATURES: u64 = 1;
        UCP_PARAM_FIELD_ESTIMATED_NUM_EPS: u64 = 1 << 6;
        UCP_WORKER_PARAM_FIELD_THREAD_MODE: u64 = 1;
        UCP_WORKER_PARAM_FIELD_FLAGS: u64 = 1 << 5;
        UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK: u64 = 1;
        UCP_EP_PARAM_FIELD_REMOTE_ADDRESS: u64 = 1;
        UCP_EP_PARAM_FIELD_ERR_HANDLER: u64 = 1 << 2;
        UCP_OP_ATTR_FIELD_CALLBACK: u32 = 1 << 1;
        UCP_OP_ATTR_FIELD_USER_DATA: u32 = 1 << 2;
        UCP_OP_ATTR_FIELD_DATATYPE: u32 = 1 << 3;
        UCP_OP_ATTR_FIELD_FLAGS: u32 = 1 << 4;
        UCP_OP_ATTR_FLAG_NO_IMM_CMPL: u32 = 1 << 16;
        UCP_AM_HANDLER_PARAM_FIELD_ID: u64 = 1;
        UCP_AM_HANDLER_PARAM_FIELD_FLAGS: u64 = 1 << 1;
        UCP_AM_HANDLER_PARAM_FIELD_CB: u64 = 1 << 2;
        UCP_AM_HANDLER_PARAM_FIELD_ARG: u64 = 1 << 3;
        UCP_AM_FLAG_WHOLE_MSG: u32 = 1;
        UCP_AM_SEND_FLAG_EAGER: u32 = 1 << 1;
    }
    whole {
        Params = "ucp_params_t" {
            field_mask: u64,
            features: u64,
            request_size: usize,
            request_init | request_cleanup: *const c_void,
            tag_sender_mask: u64,
            mt_workers_shared: c_int,
            estimated_num_eps: usize,
            estimated_num_ppn: usize,
            name: *const c_char,
        }
        WorkerParams = "ucp_worker_params_t" {
            field_mask: u64,
            thread_mode: c_int,
            cpu_mask: [u64; 16],
            events: c_uint,
            user_data: *mut c_void,
            event_fd: c_int,
            flags: u64,
            name: *const c_char,
            am_alignment: usize,
            client_id: u64,
        }
        EndpointParams = "ucp_ep_params_t" {
            field_mask: u64,
            address: *const u8,
            err_mode: c_int,
            err_handler: [usize; 2],
            user_data: *mut c_void,
            flags: c_uint,
            sockaddr: [usize; 2],
            conn_request: Object,
            name: *const c_char,
            local_sockaddr: [usize; 2],
        }
        RequestParams = "ucp_request_param_t" {
            op_attr_mask: u32,
            flags: u32,
            request: Object,
            cb: *const c_void,
            datatype: u64,
            user_data: *mut c_void,
            reply_buffer: *mut c_void,
            memory_type: c_int,
            recv_info | memh: Object,
        }
        HandlerParams = "ucp_am_handler_param_t" {
            field_mask: u64,
            id: c_uint,
            flags: u32,
            cb: *const c_void,
            arg: *const c_void,
        }
        Packer = "ucp_generic_dt_ops_t" {
            start_pack: *const c_void,
            start_unpack: *const c_void,
            packed_size: *const c_void,
            pack: *const c_void,
            unpack: *const c_void,
            finish: *const c_void,
        }
    }
    prefixes {
        Received = "ucp_tag_recv_info_t" {
            sender_tag: u64,
            length: usize,
        }
    }
}
