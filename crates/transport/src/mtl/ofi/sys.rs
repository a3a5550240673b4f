//! The part of libfabric that is used. Most of its calls are inline functions over these tables.

use std::ffi::{c_char, c_int, c_void};

use crate::foreign::{declarations, functions};

/// The version of the interface that is asked for: 1.9, which later libraries keep serving.
pub const API_VERSION: u32 = 1 << 16 | 9;

type Context = *mut c_void;

functions! {
    Api {
        fn version() -> u32;
        fn strerror(c_int) -> *const c_char;
        fn getinfo(u32, *const c_char, *const c_char, u64, *const Info, *mut *mut Info) -> c_int;
        fn dupinfo(*const Info) -> *mut Info;
        fn freeinfo(*mut Info);
        fn fabric(*mut FabricAttr, *mut *mut Fabric, Context) -> c_int;
    }
}

declarations! {
    headers ["rdma/fi_cm.h", "rdma/fi_tagged.h"];
    constants {
        FI_TAGGED: u64 = 1 << 3;
        FI_RECV: u64 = 1 << 10;
        FI_TRANSMIT: u64 = 1 << 11;
        FI_REMOTE_COMM: u64 = 1 << 52;
        FI_CONTEXT2: u64 = 1 << 52;
        FI_CONTEXT: u64 = 1 << 59;
        FI_ORDER_SAS: u64 = 1 << 8;
        FI_EP_RDM: c_int = 3;
        FI_THREAD_DOMAIN: c_int = 3;
        FI_PROGRESS_MANUAL: c_int = 2;
        FI_RM_ENABLED: c_int = 2;
        FI_MR_VIRT_ADDR: c_int = 1 << 4;
        FI_MR_ALLOCATED: c_int = 1 << 5;
        FI_MR_PROV_KEY: c_int = 1 << 6;
        FI_MR_ENDPOINT: c_int = 1 << 9;
        FI_CQ_FORMAT_TAGGED: c_int = 4;
        FI_ENABLE: c_int = 6;
        FI_EAGAIN: isize = 11;
        FI_EAVAIL: isize = 259;
    }
    whole {
        AvAttr = "struct fi_av_attr" {
            r#type: c_int,
            rx_ctx_bits: c_int,
            count: usize,
            _rest: [usize; 4],
        }
        CqAttr = "struct fi_cq_attr" {
            size: usize,
            flags: u64,
            format: c_int,
            _waiting: [c_int; 5],
        }
        Entry = "struct fi_cq_tagged_entry" {
            op_context: Context,
            flags: u64,
            len: usize,
            _data: [u64; 2],
            tag: u64,
        }
        ErrorEntry = "struct fi_cq_err_entry" {
            op_context: Context,
            _message: [u64; 4],
            tag: u64,
            olen: usize,
            err: c_int,
            prov_errno: c_int,
            _details: [usize; 2],
        }
    }
    prefixes {
        Info = "struct fi_info" {
            next: *mut Info,
            caps: u64,
            mode: u64,
            addr_format: u32,
            _addresses: [usize; 5],
            tx_attr: *mut TxAttr,
            rx_attr: *mut RxAttr,
            ep_attr: *mut EndpointAttr,
            domain_attr: *mut DomainAttr,
            fabric_attr: *mut FabricAttr,
        }
        TxAttr = "struct fi_tx_attr" {
            _flags: [u64; 3],
            msg_order: u64,
            comp_order: u64,
            inject_size: usize,
        }
        RxAttr = "struct fi_rx_attr" {
            _flags: [u64; 3],
            msg_order: u64,
        }
        EndpointAttr = "struct fi_ep_attr" {
            r#type: c_int,
            protocol: u32,
            protocol_version: u32,
            max_msg_size: usize,
            _orders: [usize; 4],
            mem_tag_format: u64,
        }
        DomainAttr = "struct fi_domain_attr" {
            _domain: usize,
            name: *const c_char,
            threading: c_int,
            control_progress: c_int,
            data_progress: c_int,
            resource_mgmt: c_int,
            av_type: c_int,
            mr_mode: c_int,
        }
        FabricAttr = "struct fi_fabric_attr" {
            _fabric: usize,
            name: *const c_char,
            prov_name: *const c_char,
        }
        Fid = "struct fid" {
            _class_and_context: [usize; 2],
            ops: &'static FidOps,
        }
        FidOps = "struct fi_ops" {
            size: usize,
            close: unsafe extern "C" fn(*mut Fid) -> c_int,
            bind: unsafe extern "C" fn(*mut Fid, *mut Fid, u64) -> c_int,
            control: unsafe extern "C" fn(*mut Fid, c_int, Context) -> c_int,
        }
        Fabric = "struct fid_fabric" {
            fid: Fid,
            ops: &'static FabricOps,
        }
        FabricOps = "struct fi_ops_fabric" {
            size: usize,
            domain: unsafe extern "C" fn(*mut Fabric, *mut Info, *mut *mut Domain, Context) -> c_int,
        }
        Domain = "struct fid_domain" {
            fid: Fid,
            ops: &'static DomainOps,
        }
        DomainOps = "struct fi_ops_domain" {
            size: usize,
            av_open: unsafe extern "C" fn(*mut Domain, *mut AvAttr, *mut *mut Av, Context) -> c_int,
            cq_open: unsafe extern "C" fn(*mut Domain, *mut CqAttr, *mut *mut Cq, Context) -> c_int,
            endpoint: unsafe extern "C" fn(*mut Domain, *mut Info, *mut *mut Endpoint, Context) -> c_int,
        }
        Av = "struct fid_av" {
            fid: Fid,
            ops: &'static AvOps,
        }
        AvOps = "struct fi_ops_av" {
            size: usize,
            insert: unsafe extern "C" fn(*mut Av, *const u8, usize, *mut u64, u64, Context) -> c_int,
        }
        Cq = "struct fid_cq" {
            fid: Fid,
            ops: &'static CqOps,
        }
        CqOps = "struct fi_ops_cq" {
            size: usize,
            read: unsafe extern "C" fn(*mut Cq, *mut Entry, usize) -> isize,
            _readfrom: usize,
            readerr: unsafe extern "C" fn(*mut Cq, *mut ErrorEntry, u64) -> isize,
        }
        Endpoint = "struct fid_ep" {
            fid: Fid,
            _ops: usize,
            cm: &'static CmOps,
            _msg_and_rma: [usize; 2],
            tagged: &'static TaggedOps,
        }
        CmOps = "struct fi_ops_cm" {
            _size_and_setname: [usize; 2],
            getname: unsafe extern "C" fn(*mut Fid, *mut u8, *mut usize) -> c_int,
        }
        TaggedOps = "struct fi_ops_tagged" {
            size: usize,
            recv: unsafe extern "C" fn(*mut Endpoint, *mut u8, usize, Context, u64, u64, u64, Context) -> isize,
            _other_receives: [usize; 2],
            send: unsafe extern "C" fn(*mut Endpoint, *const u8, usize, Context, u64, u64, Context) -> isize,
            _other_sends: [usize; 2],
            inject: unsafe extern "C" fn(*mut Endpoint, *const u8, usize, u64, u64) -> isize,
        }
    }
}
