//! The part of libibverbs that is used. Its fast calls are inline functions over [`Context`].

use std::ffi::{c_char, c_int, c_uint, c_void};

use ferry_foreign_layouts::declarations;

use crate::foreign::functions;

pub type Object = *mut c_void;

functions! {
    Api {
        fn get_device_list(*mut c_int) -> *mut Object;
        fn free_device_list(*mut Object);
        fn get_device_name(Object) -> *const c_char;
        fn open_device(Object) -> *mut Context;
        fn close_device(*mut Context) -> c_int;
        fn query_device(*mut Context, *mut DeviceAttr) -> c_int;
        fn query_port(*mut Context, u8, *mut PortAttr) -> c_int;
        fn query_gid(*mut Context, u8, c_int, *mut [u64; 2]) -> c_int;
        fn alloc_pd(*mut Context) -> Object;
        fn dealloc_pd(Object) -> c_int;
        fn reg_mr(Object, *mut u8, usize, c_int) -> *mut Region;
        fn dereg_mr(*mut Region) -> c_int;
        fn create_comp_channel(*mut Context) -> *mut Channel;
        fn destroy_comp_channel(*mut Channel) -> c_int;
        fn create_cq(*mut Context, c_int, Object, *mut Channel, c_int) -> Object;
        fn destroy_cq(Object) -> c_int;
        fn get_cq_event(*mut Channel, *mut Object, *mut Object) -> c_int;
        fn ack_cq_events(Object, c_uint);
        fn create_srq(Object, *mut SrqInit) -> Object;
        fn destroy_srq(Object) -> c_int;
        fn create_qp(Object, *mut QpInit) -> *mut Qp;
        fn modify_qp(*mut Qp, *mut QpAttr, c_int) -> c_int;
        fn destroy_qp(*mut Qp) -> c_int;
        fn create_ah(Object, *mut Path) -> Object;
        fn destroy_ah(Object) -> c_int;
        fn get_async_event(*mut Context, *mut AsyncEvent) -> c_int;
        fn ack_async_event(*mut AsyncEvent);
        fn event_type_str(c_int) -> *const c_char;
        fn wc_status_str(c_int) -> *const c_char;
    }
}

declarations! {
    headers ["infiniband/verbs.h"];
    constants {
        IBV_LINK_LAYER_ETHERNET: u8 = 2;
        IBV_QPF_GRH_REQUIRED: u8 = 1;
        IBV_MTU_256: c_int = 1;
        IBV_ACCESS_LOCAL_WRITE: c_int = 1;
        IBV_ACCESS_REMOTE_WRITE: c_int = 1 << 1;
        IBV_ACCESS_REMOTE_READ: c_int = 1 << 2;
        IBV_QPT_RC: c_int = 2;
        IBV_QPT_UD: c_int = 4;
        IBV_QPS_INIT: c_int = 1;
        IBV_QPS_RTR: c_int = 2;
        IBV_QPS_RTS: c_int = 3;
        IBV_QPS_ERR: c_int = 6;
        IBV_QP_STATE: c_int = 1;
        IBV_QP_ACCESS_FLAGS: c_int = 1 << 3;
        IBV_QP_PKEY_INDEX: c_int = 1 << 4;
        IBV_QP_PORT: c_int = 1 << 5;
        IBV_QP_QKEY: c_int = 1 << 6;
        IBV_QP_AV: c_int = 1 << 7;
        IBV_QP_PATH_MTU: c_int = 1 << 8;
        IBV_QP_TIMEOUT: c_int = 1 << 9;
        IBV_QP_RETRY_CNT: c_int = 1 << 10;
        IBV_QP_RNR_RETRY: c_int = 1 << 11;
        IBV_QP_RQ_PSN: c_int = 1 << 12;
        IBV_QP_MAX_QP_RD_ATOMIC: c_int = 1 << 13;
        IBV_QP_MIN_RNR_TIMER: c_int = 1 << 15;
        IBV_QP_SQ_PSN: c_int = 1 << 16;
        IBV_QP_MAX_DEST_RD_ATOMIC: c_int = 1 << 17;
        IBV_QP_DEST_QPN: c_int = 1 << 20;
        IBV_WR_RDMA_WRITE: c_int = 0;
        IBV_WR_SEND: c_int = 2;
        IBV_WR_RDMA_READ: c_int = 4;
        IBV_SEND_INLINE: c_uint = 1 << 3;
        IBV_WC_SUCCESS: c_int = 0;
        IBV_WC_LOC_LEN_ERR: c_int = 1;
        IBV_WC_LOC_PROT_ERR: c_int = 4;
        IBV_WC_WR_FLUSH_ERR: c_int = 5;
        IBV_WC_REM_INV_REQ_ERR: c_int = 9;
        IBV_WC_REM_ACCESS_ERR: c_int = 10;
        IBV_WC_RETRY_EXC_ERR: c_int = 12;
        IBV_EVENT_CQ_ERR: c_int = 0;
        IBV_EVENT_DEVICE_FATAL: c_int = 8;
        IBV_EVENT_PORT_ERR: c_int = 10;
        IBV_EVENT_SRQ_ERR: c_int = 14;
    }
    whole {
        DeviceAttr = "struct ibv_device_attr" {
            fw_ver: [c_char; 64],
            node_guid | sys_image_guid | max_mr_size | page_size_cap: u64,
            vendor_id | vendor_part_id | hw_ver: u32,
            max_qp: c_int,
            max_qp_wr: c_int,
            device_cap_flags: c_uint,
            max_sge | max_sge_rd | max_cq | max_cqe | max_mr | max_pd: c_int,
            max_qp_rd_atom: c_int,
            max_ee_rd_atom | max_res_rd_atom: c_int,
            max_qp_init_rd_atom: c_int,
            max_ee_init_rd_atom | atomic_cap | max_ee | max_rdd | max_mw | max_raw_ipv6_qp
                | max_raw_ethy_qp | max_mcast_grp | max_mcast_qp_attach
                | max_total_mcast_qp_attach | max_ah | max_fmr | max_map_per_fmr | max_srq: c_int,
            max_srq_wr: c_int,
            max_srq_sge: c_int,
            max_pkeys: u16,
            local_ca_ack_delay | phys_port_cnt: u8,
        }
        PortAttr = "struct ibv_port_attr" {
            state: c_int,
            max_mtu: c_int,
            active_mtu: c_int,
            gid_tbl_len: c_int,
            port_cap_flags | max_msg_sz | bad_pkey_cntr | qkey_viol_cntr: u32,
            pkey_tbl_len: u16,
            lid: u16,
            sm_lid: u16,
            lmc | max_vl_num | sm_sl | subnet_timeout | init_type_reply | active_width
                | active_speed | phys_state: u8,
            link_layer: u8,
            flags: u8,
            port_cap_flags2: u16,
        }
        AsyncEvent = "struct ibv_async_event" {
            element: usize,
            event_type: c_int,
        }
        Completion = "struct ibv_wc" {
            wr_id: u64,
            status: c_int,
            opcode: c_int,
            vendor_err: u32,
            byte_len: u32,
            imm_data: u32,
            qp_num: u32,
            src_qp | wc_flags: u32,
            pkey_index | slid: u16,
            sl | dlid_path_bits: u8,
        }
        Route = "struct ibv_global_route" {
            dgid: [u64; 2],
            flow_label: u32,
            sgid_index: u8,
            hop_limit: u8,
            traffic_class: u8,
        }
        Path = "struct ibv_ah_attr" {
            grh: Route,
            dlid: u16,
            sl: u8,
            src_path_bits: u8,
            static_rate: u8,
            is_global: u8,
            port_num: u8,
        }
        SrqAttr = "struct ibv_srq_attr" {
            max_wr: u32,
            max_sge: u32,
            srq_limit: u32,
        }
        SrqInit = "struct ibv_srq_init_attr" {
            srq_context: Object,
            attr: SrqAttr,
        }
        Capacity = "struct ibv_qp_cap" {
            max_send_wr: u32,
            max_recv_wr: u32,
            max_send_sge: u32,
            max_recv_sge: u32,
            max_inline_data: u32,
        }
        QpInit = "struct ibv_qp_init_attr" {
            qp_context: Object,
            send_cq: Object,
            recv_cq: Object,
            srq: Object,
            cap: Capacity,
            qp_type: c_int,
            sq_sig_all: c_int,
        }
        QpAttr = "struct ibv_qp_attr" {
            qp_state: c_int,
            cur_qp_state: c_int,
            path_mtu: c_int,
            path_mig_state: c_int,
            qkey: u32,
            rq_psn: u32,
            sq_psn: u32,
            dest_qp_num: u32,
            qp_access_flags: c_int,
            cap: Capacity,
            ah_attr: Path,
            alt_ah_attr: Path,
            pkey_index | alt_pkey_index: u16,
            en_sqd_async_notify | sq_draining: u8,
            max_rd_atomic: u8,
            max_dest_rd_atomic: u8,
            min_rnr_timer: u8,
            port_num: u8,
            timeout: u8,
            retry_cnt: u8,
            rnr_retry: u8,
            alt_port_num | alt_timeout: u8,
            rate_limit: u32,
        }
        Span = "struct ibv_sge" {
            addr: u64,
            length: u32,
            lkey: u32,
        }
        ReceiveRequest = "struct ibv_recv_wr" {
            wr_id: u64,
            next: Object,
            sg_list: *const Span,
            num_sge: c_int,
        }
        Target = "__typeof__(((struct ibv_send_wr *)0)->wr)" {
            place("rdma.remote_addr", "ud.ah"): u64,
            key("rdma.rkey", "ud.remote_qpn"): u32,
            datagram_key("ud.remote_qkey"): u32,
            swap("atomic.swap"): u64,
            atomic_key("atomic.rkey"): u32,
        }
        SendRequest = "struct ibv_send_wr" {
            wr_id: u64,
            next: Object,
            sg_list: *const Span,
            num_sge: c_int,
            opcode: c_int,
            send_flags: c_uint,
            imm_data: u32,
            wr: Target,
            qp_type: u32,
            bind_mw: [u64; 6],
        }
    }
    prefixes {
        Context = "struct ibv_context" {
            device: Object,
            ops: Ops,
            cmd_fd: c_int,
            async_fd: c_int,
        }
        Ops = "struct ibv_context_ops" {
            _compat_query_device | _compat_query_port | _compat_alloc_pd
                | _compat_dealloc_pd | _compat_reg_mr | _compat_rereg_mr | _compat_dereg_mr
                | alloc_mw | bind_mw | dealloc_mw | _compat_create_cq: usize,
            poll_cq: unsafe extern "C" fn(Object, c_int, *mut Completion) -> c_int,
            req_notify_cq: unsafe extern "C" fn(Object, c_int) -> c_int,
            _compat_cq_event | _compat_resize_cq | _compat_destroy_cq | _compat_create_srq
                | _compat_modify_srq | _compat_query_srq | _compat_destroy_srq: usize,
            post_srq_recv: unsafe extern "C" fn(Object, *mut ReceiveRequest, *mut Object) -> c_int,
            _compat_create_qp | _compat_query_qp | _compat_modify_qp | _compat_destroy_qp: usize,
            post_send: unsafe extern "C" fn(*mut Qp, *mut SendRequest, *mut Object) -> c_int,
            post_recv: unsafe extern "C" fn(Object, *mut ReceiveRequest, *mut Object) -> c_int,
            _compat_create_ah | _compat_destroy_ah | _compat_attach_mcast
                | _compat_detach_mcast | _compat_async_event: usize,
        }
        Channel = "struct ibv_comp_channel" {
            context: Object,
            fd: c_int,
        }
        Region = "struct ibv_mr" {
            context | pd | addr: Object,
            length: usize,
            handle: u32,
            lkey: u32,
            rkey: u32,
        }
        Qp = "struct ibv_qp" {
            context | qp_context | pd | send_cq | recv_cq | srq: Object,
            handle: u32,
            qp_num: u32,
        }
    }
}
