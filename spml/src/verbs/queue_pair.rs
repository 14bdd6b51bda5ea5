//! Reliable queue pairs: creating, connecting and posting.

use super::barrier::device_barrier;
use super::device::{Owned, status};
use super::error::Result;
use super::ffi::{self, ibv_qp_attr};
use super::nic::{Verb, WorkRequest};
use super::port::Port;
use super::queues::{CompletionQueue, ENTRY_BYTES, ReceiveQueue, narrow, provided};
use bytemuck::{Pod, Zeroable};
use std::ffi::{c_int, c_uint};
use std::hash::{BuildHasher, RandomState};
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

/// The most reads and atomics that one queue pair has outstanding, if the devices allow as many.
const FETCHES: u8 = 16;
/// The most retries that verbs allows. For a receiver that is not ready, it means no limit.
const RETRIES: u8 = 7;
/// The code for a pause of 0.64 ms when the receiver is not ready.
const NOT_READY_PAUSE: u8 = 12;

/// What a peer needs to connect to a queue pair.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Address {
    gid: [u8; 16],
    pub number: u32,
    first_packet: u32,
    mtu: u32,
    lid: u16,
    /// The most reads and atomics that its device has outstanding, either as initiator or as target.
    fetches: u16,
}

/// The code for the longest time-out, 4.096 µs × 2^code, whose tries all fit in `link_timeout`.
fn timeout_code(link_timeout: Duration) -> u8 {
    let fits = |code: &u8| (4096 << code) * u128::from(RETRIES + 1) <= link_timeout.as_nanos();
    (1..32).rev().find(fits).unwrap_or(1)
}

/// How packets get from `mine` to `theirs`. Within an InfiniBand subnet they need only the LID.
fn route(port: &Port, mine: &Address, theirs: &Address) -> ffi::ibv_ah_attr {
    const GRH_REQUIRED: u8 = 1;
    let global =
        port.is_ethernet() || port.attributes.flags & GRH_REQUIRED != 0 || mine.gid[..8] != theirs.gid[..8];
    let (dgid, sgid_index) = (bytemuck::cast(theirs.gid), port.gid.index);
    ffi::ibv_ah_attr {
        grh: ffi::ibv_global_route { dgid, sgid_index, hop_limit: 64, ..Zeroable::zeroed() },
        dlid: theirs.lid,
        is_global: global.into(),
        port_num: port.number,
        ..Zeroable::zeroed()
    }
}

pub struct QueuePair {
    pair: Owned<ffi::ibv_qp>,
    completions: Arc<CompletionQueue>,
    _receives: Option<Arc<ReceiveQueue>>,
    pub address: Address,
}

impl QueuePair {
    /// A queue pair with `depth` entries that can each hold `inline` bytes.
    pub fn new(
        completions: &Arc<CompletionQueue>,
        receives: Option<&Arc<ReceiveQueue>>,
        depth: usize,
        inline: usize,
    ) -> Result<QueuePair> {
        let (port, calls) = (&completions.port, completions.port.device.calls);
        let (max_send_wr, max_inline_data) = (narrow(depth), narrow(inline));
        let mut init = ffi::ibv_qp_init_attr {
            send_cq: completions.queue.as_ptr(),
            recv_cq: completions.queue.as_ptr(),
            srq: receives.map_or(ptr::null_mut(), |receives| receives.queue.as_ptr()),
            cap: ffi::ibv_qp_cap {
                max_send_wr,
                max_recv_wr: 1,
                max_send_sge: 1,
                max_recv_sge: 1,
                max_inline_data,
            },
            qp_type: ffi::QPT_RC,
            ..Zeroable::zeroed()
        };
        // SAFETY: the domain and the queues outlive the queue pair.
        let (number, pair) = unsafe {
            let pair =
                Owned::new((calls.ibv_create_qp)(port.domain.as_ptr(), &mut init), calls.ibv_destroy_qp)
                    .map_err(port.failed_to_lock("create a queue pair", depth * ENTRY_BYTES))?;
            ((*pair.as_ptr()).qp_num, pair)
        };
        let device = &port.device.attributes;
        let fetches: c_int = device.max_qp_rd_atom.min(device.max_qp_init_rd_atom).min(FETCHES.into());
        let address = Address {
            gid: port.gid.address.octets(),
            number,
            // Numbers are reused, and a late packet of an earlier job must not fit this one's sequence.
            first_packet: (RandomState::new().hash_one(number) >> 40) as u32,
            mtu: port.attributes.active_mtu,
            lid: port.attributes.lid,
            fetches: fetches.try_into().unwrap_or(1),
        };
        Ok(QueuePair { pair, completions: completions.clone(), _receives: receives.cloned(), address })
    }

    fn modify(&self, state: c_uint, fields: c_uint, attributes: ibv_qp_attr) -> Result<()> {
        let (device, mut attributes) =
            (&self.completions.port.device, ibv_qp_attr { qp_state: state, ..attributes });
        // SAFETY: the queue pair is live.
        let code = unsafe {
            (device.calls.ibv_modify_qp)(self.pair.as_ptr(), &mut attributes, fields | ffi::QP_STATE)
        };
        status(code).map_err(device.failed(if state == ffi::QPS_RTR {
            "find a route"
        } else {
            "start a queue pair"
        }))
    }

    /// Connects to `peer`, and gives the most reads and atomics that may be outstanding.
    pub fn connect(&self, peer: &Address) -> Result<usize> {
        use ffi::*;
        let (port, mine) = (&self.completions.port, &self.address);
        let fetches = narrow(mine.fetches.min(peer.fetches).into());
        let attributes = ibv_qp_attr {
            qp_access_flags: port.remote_access(),
            port_num: port.number,
            ah_attr: route(port, mine, peer),
            path_mtu: mine.mtu.min(peer.mtu),
            dest_qp_num: peer.number,
            rq_psn: peer.first_packet,
            max_dest_rd_atomic: fetches,
            min_rnr_timer: NOT_READY_PAUSE,
            sq_psn: mine.first_packet,
            max_rd_atomic: fetches,
            timeout: timeout_code(port.link_timeout),
            retry_cnt: RETRIES,
            rnr_retry: RETRIES,
            ..Zeroable::zeroed()
        };
        let receiving =
            QP_AV | QP_PATH_MTU | QP_DEST_QPN | QP_RQ_PSN | QP_MAX_DEST_RD_ATOMIC | QP_MIN_RNR_TIMER;
        let sending = QP_SQ_PSN | QP_MAX_QP_RD_ATOMIC | QP_TIMEOUT | QP_RETRY_CNT | QP_RNR_RETRY;
        self.modify(QPS_INIT, QP_ACCESS_FLAGS | QP_PORT | QP_PKEY_INDEX, attributes)?;
        self.modify(QPS_RTR, receiving, attributes)?;
        self.modify(QPS_RTS, sending, attributes)?;
        Ok(fetches.into())
    }

    /// Posts requests with one call. Their completions carry `id`.
    ///
    /// # Safety
    /// As for [`Nic::post`](super::nic::Nic::post).
    #[inline]
    pub unsafe fn post(
        &self,
        id: u64,
        chain: &mut Chain,
        requests: impl Iterator<Item = WorkRequest>,
    ) -> Result<()> {
        let (port, first) = (&self.completions.port, chain.link(id, requests));
        device_barrier();
        // SAFETY: the caller's promise, and the queue pair is live.
        let code = unsafe { provided(port.ops().post_send)(self.pair.as_ptr(), first, &mut ptr::null_mut()) };
        status(code).map_err(port.device.failed("post a work request"))
    }
}

/// Room for work requests in the library's form.
#[derive(Default)]
pub struct Chain(Vec<(ffi::ibv_send_wr, ffi::ibv_sge)>);

// SAFETY: its pointers are followed only within one call of `post`.
unsafe impl Send for Chain {}

impl Chain {
    #[inline]
    fn link(&mut self, id: u64, requests: impl Iterator<Item = WorkRequest>) -> *mut ffi::ibv_send_wr {
        self.0.clear();
        self.0.extend(requests.map(|request| (encode(id, request), request.local.into())));
        self.0.iter_mut().rev().fold(ptr::null_mut(), |next, (request, entry)| {
            (request.next, request.sg_list) = (next, entry);
            request
        })
    }
}

#[inline]
fn encode(id: u64, request: WorkRequest) -> ffi::ibv_send_wr {
    let (remote_addr, rkey) = (request.remote.address, request.remote.key);
    let rdma = ffi::Target { rdma: ffi::ibv_send_wr__bindgen_ty_2__bindgen_ty_1 { remote_addr, rkey } };
    let atomic = |compare_add, swap| ffi::Target {
        atomic: ffi::ibv_send_wr__bindgen_ty_2__bindgen_ty_2 { remote_addr, compare_add, swap, rkey },
    };
    let (opcode, wr) = match request.verb {
        Verb::Write => (ffi::WR_RDMA_WRITE, rdma),
        Verb::Read => (ffi::WR_RDMA_READ, rdma),
        Verb::Send => (ffi::WR_SEND, rdma),
        Verb::FetchAdd(operand) => (ffi::WR_ATOMIC_FETCH_AND_ADD, atomic(operand, 0)),
        Verb::CompareSwap { expected, new } => (ffi::WR_ATOMIC_CMP_AND_SWP, atomic(expected, new)),
    };
    let flag = |set: bool, flag| if set { flag } else { 0 };
    let send_flags = flag(request.signalled, ffi::SEND_SIGNALED)
        | flag(request.fenced, ffi::SEND_FENCE)
        | flag(request.local.key.is_none(), ffi::SEND_INLINE);
    ffi::ibv_send_wr { wr_id: id, num_sge: 1, opcode, send_flags, wr, ..Zeroable::zeroed() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tries_fit_in_the_link_timeout() {
        let codes = [0, 1, 60, u64::MAX].map(|seconds| timeout_code(Duration::from_secs(seconds)));
        assert_eq!(codes, [1, 14, 20, 31]);
    }
}
