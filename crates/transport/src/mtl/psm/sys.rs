//! The part of PSM that is used. PSM2 keeps all of it, under another prefix.

use std::ffi::{c_char, c_int, c_void};

use ferry_foreign_layouts::declarations;

use crate::foreign::functions;

pub type Object = *mut c_void;
/// `PSM_ERRHANDLER_NO_HANDLER`: errors are returned, where the default ends the process.
pub const RETURN_ERRORS: isize = -2;

functions! {
    Api {
        fn init(*mut c_int, *mut c_int) -> c_int;
        fn error_register_handler(Object, isize) -> c_int;
        fn error_get_string(c_int) -> *const c_char;
        fn ep_open_opts_get_defaults(*mut Options) -> c_int;
        fn ep_open(*const u8, *const Options, *mut Object, *mut u64) -> c_int;
        fn ep_connect(Object, c_int, *const u64, *const c_int, *mut c_int, *mut Object, i64) -> c_int;
        fn mq_init(Object, u64, *const c_void, c_int, *mut Object) -> c_int;
        fn mq_getopt(Object, c_int, *mut u64) -> c_int;
        fn mq_send(Object, Object, u32, u64, *const u8, u32) -> c_int;
        fn mq_isend(Object, Object, u32, u64, *const u8, u32, *mut c_void, *mut Object) -> c_int;
        fn mq_irecv(Object, u64, u64, u32, *mut u8, u32, *mut c_void, *mut Object) -> c_int;
        fn mq_ipeek(Object, *mut Object, *mut Status) -> c_int;
        fn mq_test(*mut Object, *mut Status) -> c_int;
    }
}

declarations! {
    headers ["psm.h", "psm_mq.h", "psm2.h", "psm2_mq.h"];
    constants {
        PSM_OK: c_int = 0;
        PSM_MQ_NO_COMPLETIONS: c_int = 60;
        PSM_EP_OPEN_AFFINITY_SKIP: c_int = 0;
        PSM_MQ_RNDV_IPATH_SZ: c_int = 0x301;
        PSM_MQ_RNDV_SHM_SZ: c_int = 0x302;
    }
    whole {
        Options = "struct psm_ep_open_opts" | "struct psm2_ep_open_opts" {
            timeout: i64,
            unit: c_int,
            affinity: c_int,
            shm_mbytes | sendbufs_num: c_int,
            network_pkey: u64,
            port | outsl: c_int,
            service_id: u64,
            path_res_type | senddesc_num | imm_size: c_int,
        }
        Status = "psm_mq_status_t" | "psm2_mq_status_t" {
            msg_tag: u64,
            msg_length: u32,
            nbytes: u32,
            error_code: c_int,
            context: *mut c_void,
        }
    }
    prefixes {}
}

#[test]
fn psm2_has_the_constants_of_psm() {
    let mut claims =
        ferry_foreign_layouts::Claims::new(&["psm.h", "psm_mq.h", "psm2.h", "psm2_mq.h"]);
    for name in ["OK", "MQ_NO_COMPLETIONS", "EP_OPEN_AFFINITY_SKIP", "MQ_RNDV_SHM_SZ"] {
        claims.equal(&format!("PSM_{name} - PSM2_{name}"), 0);
    }
    claims.equal("PSM2_MQ_RNDV_HFI_SZ", PSM_MQ_RNDV_IPATH_SZ.into());
    claims.check().unwrap();
}
