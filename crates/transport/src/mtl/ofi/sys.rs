//! The part of libfabric that is used. Most of its calls are inline functions over these tables.

use std::ffi::{c_char, c_int, c_void};

use ferry_foreign_layouts::declarations;

use crate::foreign::functions;

/// The versions of the interface that may be asked for. Below 1.18, EFA does without RDMA on some adapters.
pub const OLDEST_VERSION: u32 = 1 << 16 | 9;
pub const NEWEST_VERSION: u32 = 1 << 16 | 18;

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
        FI_MR_LOCAL: c_int = 1 << 2;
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
            ep_per_node: usize,
            name: *const c_char,
            map_addr: *mut c_void,
            flags: u64,
        }
        CqAttr = "struct fi_cq_attr" {
            size: usize,
            flags: u64,
            format: c_int,
            wait_obj | signaling_vector | wait_cond: c_int,
            wait_set: *mut c_void,
        }
        Entry = "struct fi_cq_tagged_entry" {
            op_context: Context,
            flags: u64,
            len: usize,
            buf: *mut u8,
            data: u64,
            tag: u64,
        }
        ErrorEntry = "struct fi_cq_err_entry" {
            op_context: Context,
            flags: u64,
            len: usize,
            buf: *mut u8,
            data: u64,
            tag: u64,
            olen: usize,
            err: c_int,
            prov_errno: c_int,
            err_data: *mut c_void,
            err_data_size: usize,
        }
    }
    prefixes {
        Info = "struct fi_info" {
            next: *mut Info,
            caps: u64,
            mode: u64,
            addr_format: u32,
            src_addrlen | dest_addrlen: usize,
            src_addr | dest_addr | handle: *mut c_void,
            tx_attr: *mut TxAttr,
            rx_attr: *mut RxAttr,
            ep_attr: *mut EndpointAttr,
            domain_attr: *mut DomainAttr,
            fabric_attr: *mut FabricAttr,
        }
        TxAttr = "struct fi_tx_attr" {
            caps | mode | op_flags: u64,
            msg_order: u64,
            comp_order: u64,
            inject_size: usize,
        }
        RxAttr = "struct fi_rx_attr" {
            caps | mode | op_flags: u64,
            msg_order: u64,
        }
        EndpointAttr = "struct fi_ep_attr" {
            r#type: c_int,
            protocol: u32,
            protocol_version: u32,
            max_msg_size: usize,
            msg_prefix_size | max_order_raw_size | max_order_war_size | max_order_waw_size: usize,
            mem_tag_format: u64,
        }
        DomainAttr = "struct fi_domain_attr" {
            domain: *mut Domain,
            name: *const c_char,
            threading: c_int,
            control_progress: c_int,
            data_progress: c_int,
            resource_mgmt: c_int,
            av_type: c_int,
            mr_mode: c_int,
        }
        FabricAttr = "struct fi_fabric_attr" {
            fabric: *mut Fabric,
            name: *const c_char,
            prov_name: *const c_char,
        }
        Fid = "struct fid" {
            fclass: usize,
            context: Context,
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
            mr: &'static RegionOps,
        }
        RegionOps = "struct fi_ops_mr" {
            size: usize,
            reg: unsafe extern "C" fn(*mut Fid, *const u8, usize, u64, u64, u64, u64, *mut *mut Region, Context) -> c_int,
        }
        Region = "struct fid_mr" {
            fid: Fid,
            mem_desc: *mut c_void,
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
            readfrom: usize,
            readerr: unsafe extern "C" fn(*mut Cq, *mut ErrorEntry, u64) -> isize,
        }
        Endpoint = "struct fid_ep" {
            fid: Fid,
            ops: usize,
            cm: &'static CmOps,
            msg | rma: usize,
            tagged: &'static TaggedOps,
        }
        CmOps = "struct fi_ops_cm" {
            size | setname: usize,
            getname: unsafe extern "C" fn(*mut Fid, *mut u8, *mut usize) -> c_int,
        }
        TaggedOps = "struct fi_ops_tagged" {
            size: usize,
            recv: unsafe extern "C" fn(*mut Endpoint, *mut u8, usize, Context, u64, u64, u64, Context) -> isize,
            recvv | recvmsg: usize,
            send: unsafe extern "C" fn(*mut Endpoint, *const u8, usize, Context, u64, u64, Context) -> isize,
            sendv | sendmsg: usize,
            inject: unsafe extern "C" fn(*mut Endpoint, *const u8, usize, u64, u64) -> isize,
        }
    }
}
