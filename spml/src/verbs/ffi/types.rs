//! The structs and constants of `<infiniband/verbs.h>` that we use, under their C names.

#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_int, c_uint, c_void};

/// Declares C structs, and a test of each field against `ibverbs-sys`. A field that it spells otherwise
/// gives that spelling in brackets. "start" marks a struct that the library allocates, of which we declare
/// only the start.
macro_rules! structs {
    ($($name:ident { $($field:ident $([$($path:tt)+])?: $type:ty,)* } $($partial:literal)?;)*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub struct $name { $(pub $field: $type,)* }

            // SAFETY: the fields are integers, raw pointers and optional function pointers.
            unsafe impl bytemuck::Zeroable for $name {}
        )*

        #[cfg(all(test, feature = "ibverbs"))]
        #[test]
        fn every_size_and_offset_is_that_of_ibverbs_sys() {
            use std::mem::offset_of;
            $({
                type Theirs = ibverbs_sys::$name;
                if [$($partial,)? "whole"][0] == "whole" {
                    assert_eq!(size_of::<$name>(), size_of::<Theirs>(), stringify!($name));
                    assert_eq!(align_of::<$name>(), align_of::<Theirs>(), stringify!($name));
                }
                $(assert_eq!(
                    (offset_of!($name, $field), size_of::<$type>()),
                    place!(Theirs, $field $(, $($path)+)?),
                    stringify!($name.$field),
                );)*
            })*
        }
    };
}

/// The offset and size of a field of `ibverbs-sys`. A private field is given as `at OFFSET, SIZE`.
#[cfg(all(test, feature = "ibverbs"))]
macro_rules! place {
    ($type:ty, $field:ident) => { place!($type, $field, $field) };
    ($type:ty, $field:ident, at $offset:expr, $size:expr) => { ($offset, $size) };
    ($type:ty, $field:ident, $($path:tt)+) => {{
        fn size<T>(_: unsafe fn(*const $type) -> *const T) -> usize {
            size_of::<T>()
        }
        // SAFETY: the closure is never called.
        (offset_of!($type, $($path)+), size(|value| unsafe { &raw const (*value).$($path)+ }))
    }};
}

/// Declares constants, and a test of each against its namesake in `ibverbs-sys`.
macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr => $theirs:expr;)*) => {
        $(pub const $name: $type = $value;)*

        #[cfg(all(test, feature = "ibverbs"))]
        #[test]
        fn every_constant_is_that_of_ibverbs_sys() {
            use ibverbs_sys as sys;
            $(assert_eq!(i64::from($name), i64::from($theirs), stringify!($name));)*
        }
    };
}

pub type ibv_pd = c_void;
type PollCq = unsafe extern "C" fn(*mut ibv_cq, c_int, *mut ibv_wc) -> c_int;
type ReqNotifyCq = unsafe extern "C" fn(*mut ibv_cq, c_int) -> c_int;
type PostSrqRecv = unsafe extern "C" fn(*mut ibv_srq, *mut ibv_recv_wr, *mut *mut ibv_recv_wr) -> c_int;
type PostSend = unsafe extern "C" fn(*mut ibv_qp, *mut ibv_send_wr, *mut *mut ibv_send_wr) -> c_int;

/// A GID's 16 bytes, aligned as the C union is.
pub type ibv_gid = [u64; 2];

/// The `wr` union of a send request: where it acts.
#[repr(C)]
#[derive(Clone, Copy)]
pub union Target {
    pub rdma: ibv_send_wr__bindgen_ty_2__bindgen_ty_1,
    pub atomic: ibv_send_wr__bindgen_ty_2__bindgen_ty_2,
}

/// The largest member of the union that ends a send request. It only gives the request its size.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct BindWindow(*mut c_void, u32, ibv_mw_bind_info);

structs! {
    ibv_device {
        _ops: [*mut c_void; 2], node_type: c_int, transport_type: c_int, name: [c_char; 64],
        dev_name: [c_char; 64], dev_path: [c_char; 256], ibdev_path: [c_char; 256],
    };
    ibv_context { device: *mut ibv_device, ops: ibv_context_ops, } "start";
    ibv_context_ops {
        _unused_0[at 0, 11 * size_of::<usize>()]: [usize; 11],
        poll_cq: Option<PollCq>,
        req_notify_cq: Option<ReqNotifyCq>,
        _unused_1[at offset_of!(Theirs, _compat_cq_event), 7 * size_of::<usize>()]: [usize; 7],
        post_srq_recv: Option<PostSrqRecv>,
        _unused_2[at offset_of!(Theirs, _compat_create_qp), 4 * size_of::<usize>()]: [usize; 4],
        post_send: Option<PostSend>,
        _unused_3[at offset_of!(Theirs, post_recv), 6 * size_of::<usize>()]: [usize; 6],
    };
    ibv_device_attr {
        fw_ver: [c_char; 64], node_guid: u64, sys_image_guid: u64, max_mr_size: u64, page_size_cap: u64,
        vendor_id: u32, vendor_part_id: u32, hw_ver: u32, max_qp: c_int, max_qp_wr: c_int,
        device_cap_flags: c_uint, max_sge: c_int, max_sge_rd: c_int, max_cq: c_int, max_cqe: c_int,
        max_mr: c_int, max_pd: c_int, max_qp_rd_atom: c_int, max_ee_rd_atom: c_int, max_res_rd_atom: c_int,
        max_qp_init_rd_atom: c_int, max_ee_init_rd_atom: c_int, atomic_cap: c_uint, max_ee: c_int,
        max_rdd: c_int, max_mw: c_int, max_raw_ipv6_qp: c_int, max_raw_ethy_qp: c_int, max_mcast_grp: c_int,
        max_mcast_qp_attach: c_int, max_total_mcast_qp_attach: c_int, max_ah: c_int, max_fmr: c_int,
        max_map_per_fmr: c_int, max_srq: c_int, max_srq_wr: c_int, max_srq_sge: c_int, max_pkeys: u16,
        local_ca_ack_delay: u8, phys_port_cnt: u8,
    };
    ibv_port_attr {
        state: c_uint, max_mtu: c_uint, active_mtu: c_uint, gid_tbl_len: c_int, port_cap_flags: u32,
        max_msg_sz: u32, bad_pkey_cntr: u32, qkey_viol_cntr: u32, pkey_tbl_len: u16, lid: u16, sm_lid: u16,
        lmc: u8, max_vl_num: u8, sm_sl: u8, subnet_timeout: u8, init_type_reply: u8, active_width: u8,
        active_speed: u8, phys_state: u8, link_layer: u8, flags: u8, port_cap_flags2: u16,
        active_speed_ex: u32,
    };
    ibv_gid_entry { gid: ibv_gid, gid_index: u32, port_num: u32, gid_type: u32, ndev_ifindex: u32, };
    ibv_mr {
        context: *mut ibv_context, pd: *mut ibv_pd, addr: *mut c_void, length: usize, handle: u32,
        lkey: u32, rkey: u32,
    };
    ibv_comp_channel { context: *mut ibv_context, fd: c_int, refcnt: c_int, };
    ibv_cq { context: *mut ibv_context, } "start";
    ibv_srq { context: *mut ibv_context, } "start";
    ibv_qp {
        context: *mut ibv_context, qp_context: *mut c_void, pd: *mut ibv_pd, send_cq: *mut ibv_cq,
        recv_cq: *mut ibv_cq, srq: *mut ibv_srq, handle: u32, qp_num: u32,
    } "start";
    ibv_srq_attr { max_wr: u32, max_sge: u32, srq_limit: u32, };
    ibv_srq_init_attr { srq_context: *mut c_void, attr: ibv_srq_attr, };
    ibv_qp_cap {
        max_send_wr: u32, max_recv_wr: u32, max_send_sge: u32, max_recv_sge: u32, max_inline_data: u32,
    };
    ibv_qp_init_attr {
        qp_context: *mut c_void, send_cq: *mut ibv_cq, recv_cq: *mut ibv_cq, srq: *mut ibv_srq,
        cap: ibv_qp_cap, qp_type: c_uint, sq_sig_all: c_int,
    };
    ibv_global_route { dgid: ibv_gid, flow_label: u32, sgid_index: u8, hop_limit: u8, traffic_class: u8, };
    ibv_ah_attr {
        grh: ibv_global_route, dlid: u16, sl: u8, src_path_bits: u8, static_rate: u8, is_global: u8,
        port_num: u8,
    };
    ibv_qp_attr {
        qp_state: c_uint, cur_qp_state: c_uint, path_mtu: c_uint, path_mig_state: c_uint, qkey: u32,
        rq_psn: u32, sq_psn: u32, dest_qp_num: u32, qp_access_flags: c_uint, cap: ibv_qp_cap,
        ah_attr: ibv_ah_attr, alt_ah_attr: ibv_ah_attr, pkey_index: u16, alt_pkey_index: u16,
        en_sqd_async_notify: u8, sq_draining: u8, max_rd_atomic: u8, max_dest_rd_atomic: u8,
        min_rnr_timer: u8, port_num: u8, timeout: u8, retry_cnt: u8, rnr_retry: u8, alt_port_num: u8,
        alt_timeout: u8, rate_limit: u32,
    };
    ibv_sge { addr: u64, length: u32, lkey: u32, };
    ibv_send_wr__bindgen_ty_2__bindgen_ty_1 { remote_addr: u64, rkey: u32, };
    ibv_send_wr__bindgen_ty_2__bindgen_ty_2 { remote_addr: u64, compare_add: u64, swap: u64, rkey: u32, };
    ibv_mw_bind_info { mr: *mut ibv_mr, addr: u64, length: u64, mw_access_flags: c_uint, };
    ibv_send_wr {
        wr_id: u64, next: *mut ibv_send_wr, sg_list: *mut ibv_sge, num_sge: c_int, opcode: c_uint,
        send_flags: c_uint, imm_data[__bindgen_anon_1]: u32, wr: Target, qp_type: u32,
        bind_mw[__bindgen_anon_2]: BindWindow,
    };
    ibv_recv_wr { wr_id: u64, next: *mut ibv_recv_wr, sg_list: *mut ibv_sge, num_sge: c_int, };
    ibv_wc {
        wr_id[at 0, 8]: u64, status[at 8, 4]: c_uint, opcode[at 12, 4]: c_uint, vendor_err[at 16, 4]: u32,
        byte_len[at 20, 4]: u32, imm_data: u32, qp_num: u32, src_qp: u32, wc_flags: c_uint, pkey_index: u16,
        slid: u16, sl: u8, dlid_path_bits: u8,
    };
}

constants! {
    TRANSPORT_IB: c_int = 0 => sys::IBV_TRANSPORT_IB;
    ATOMIC_HCA: c_uint = 1 => sys::IBV_ATOMIC_HCA;
    ATOMIC_GLOB: c_uint = 2 => sys::IBV_ATOMIC_GLOB;
    PORT_ACTIVE: c_uint = 4 => sys::ibv_port_state::IBV_PORT_ACTIVE;
    LINK_LAYER_ETHERNET: u8 = 2 => sys::IBV_LINK_LAYER_ETHERNET;
    GID_TYPE_ROCE_V1: u32 = 1 => sys::IBV_GID_TYPE_ROCE_V1;
    GID_TYPE_ROCE_V2: u32 = 2 => sys::IBV_GID_TYPE_ROCE_V2;
    ACCESS_LOCAL_WRITE: c_uint = 1 => sys::ibv_access_flags::IBV_ACCESS_LOCAL_WRITE.0;
    ACCESS_REMOTE_WRITE: c_uint = 2 => sys::ibv_access_flags::IBV_ACCESS_REMOTE_WRITE.0;
    ACCESS_REMOTE_READ: c_uint = 4 => sys::ibv_access_flags::IBV_ACCESS_REMOTE_READ.0;
    ACCESS_REMOTE_ATOMIC: c_uint = 8 => sys::ibv_access_flags::IBV_ACCESS_REMOTE_ATOMIC.0;
    QPT_RC: c_uint = 2 => sys::ibv_qp_type::IBV_QPT_RC;
    QPS_INIT: c_uint = 1 => sys::ibv_qp_state::IBV_QPS_INIT;
    QPS_RTR: c_uint = 2 => sys::ibv_qp_state::IBV_QPS_RTR;
    QPS_RTS: c_uint = 3 => sys::ibv_qp_state::IBV_QPS_RTS;
    QP_STATE: c_uint = 1 => sys::ibv_qp_attr_mask::IBV_QP_STATE.0;
    QP_ACCESS_FLAGS: c_uint = 1 << 3 => sys::ibv_qp_attr_mask::IBV_QP_ACCESS_FLAGS.0;
    QP_PKEY_INDEX: c_uint = 1 << 4 => sys::ibv_qp_attr_mask::IBV_QP_PKEY_INDEX.0;
    QP_PORT: c_uint = 1 << 5 => sys::ibv_qp_attr_mask::IBV_QP_PORT.0;
    QP_AV: c_uint = 1 << 7 => sys::ibv_qp_attr_mask::IBV_QP_AV.0;
    QP_PATH_MTU: c_uint = 1 << 8 => sys::ibv_qp_attr_mask::IBV_QP_PATH_MTU.0;
    QP_TIMEOUT: c_uint = 1 << 9 => sys::ibv_qp_attr_mask::IBV_QP_TIMEOUT.0;
    QP_RETRY_CNT: c_uint = 1 << 10 => sys::ibv_qp_attr_mask::IBV_QP_RETRY_CNT.0;
    QP_RNR_RETRY: c_uint = 1 << 11 => sys::ibv_qp_attr_mask::IBV_QP_RNR_RETRY.0;
    QP_RQ_PSN: c_uint = 1 << 12 => sys::ibv_qp_attr_mask::IBV_QP_RQ_PSN.0;
    QP_MAX_QP_RD_ATOMIC: c_uint = 1 << 13 => sys::ibv_qp_attr_mask::IBV_QP_MAX_QP_RD_ATOMIC.0;
    QP_MIN_RNR_TIMER: c_uint = 1 << 15 => sys::ibv_qp_attr_mask::IBV_QP_MIN_RNR_TIMER.0;
    QP_SQ_PSN: c_uint = 1 << 16 => sys::ibv_qp_attr_mask::IBV_QP_SQ_PSN.0;
    QP_MAX_DEST_RD_ATOMIC: c_uint = 1 << 17 => sys::ibv_qp_attr_mask::IBV_QP_MAX_DEST_RD_ATOMIC.0;
    QP_DEST_QPN: c_uint = 1 << 20 => sys::ibv_qp_attr_mask::IBV_QP_DEST_QPN.0;
    WR_RDMA_WRITE: c_uint = 0 => sys::ibv_wr_opcode::IBV_WR_RDMA_WRITE;
    WR_SEND: c_uint = 2 => sys::ibv_wr_opcode::IBV_WR_SEND;
    WR_RDMA_READ: c_uint = 4 => sys::ibv_wr_opcode::IBV_WR_RDMA_READ;
    WR_ATOMIC_CMP_AND_SWP: c_uint = 5 => sys::ibv_wr_opcode::IBV_WR_ATOMIC_CMP_AND_SWP;
    WR_ATOMIC_FETCH_AND_ADD: c_uint = 6 => sys::ibv_wr_opcode::IBV_WR_ATOMIC_FETCH_AND_ADD;
    SEND_FENCE: c_uint = 1 => sys::ibv_send_flags::IBV_SEND_FENCE.0;
    SEND_SIGNALED: c_uint = 2 => sys::ibv_send_flags::IBV_SEND_SIGNALED.0;
    SEND_INLINE: c_uint = 8 => sys::ibv_send_flags::IBV_SEND_INLINE.0;
    WC_SUCCESS: c_uint = 0 => sys::ibv_wc_status::IBV_WC_SUCCESS;
}
