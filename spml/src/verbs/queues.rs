//! Completion queues and the shared receive queue.

use super::barrier::device_barrier;
use super::device::{Owned, status};
use super::error::Result;
use super::ffi;
use super::nic::Local;
use super::port::Port;
use bytemuck::Zeroable;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::{io, ptr, slice};

/// About the locked memory of one entry of a queue.
pub const ENTRY_BYTES: usize = 256;

/// Converts a size that the device's limits have already bounded.
pub fn narrow<T: TryFrom<usize>>(size: usize) -> T {
    size.try_into().unwrap_or_else(|_| unreachable!("{size} is within the device's limits"))
}

/// The index that was posted as a request's id.
pub fn index(id: u64) -> usize {
    id.try_into().expect("ids are made from indices")
}

impl Port {
    /// The provider's fast paths.
    #[inline]
    pub fn ops(&self) -> &ffi::ibv_context_ops {
        // SAFETY: the context is open, and its table does not change.
        unsafe { &(*self.device.context.as_ptr()).ops }
    }
}

/// One of the provider's fast paths, all of which a device with reliable queue pairs has.
#[inline]
pub fn provided<F>(call: Option<F>) -> F {
    call.expect("the provider has every call of a reliable queue pair")
}

impl From<Local> for ffi::ibv_sge {
    #[inline]
    fn from(local: Local) -> ffi::ibv_sge {
        let addr = local.address.expose_provenance() as u64;
        ffi::ibv_sge { addr, length: narrow(local.len), lkey: local.key.unwrap_or(0) }
    }
}

pub struct CompletionQueue {
    pub queue: Owned<ffi::ibv_cq>,
    pub port: Arc<Port>,
}

impl CompletionQueue {
    pub fn new(port: &Arc<Port>, entries: usize) -> Result<Arc<CompletionQueue>> {
        let (calls, context, channel) =
            (port.device.calls, port.device.context.as_ptr(), port.channel.as_ptr());
        // SAFETY: the context and the channel outlive the queue.
        let queue = unsafe {
            Owned::new(
                (calls.ibv_create_cq)(context, narrow(entries), ptr::null_mut(), channel, 0),
                calls.ibv_destroy_cq,
            )
        };
        let queue = queue.map_err(port.failed_to_lock("create a completion queue", entries * ENTRY_BYTES))?;
        Ok(Arc::new(CompletionQueue { queue, port: port.clone() }))
    }

    /// Takes as many completions as there are, and as fit in `room`.
    #[inline]
    pub fn poll<'a>(&self, room: &'a mut [MaybeUninit<ffi::ibv_wc>]) -> Result<&'a [ffi::ibv_wc]> {
        let (len, first) = (narrow::<c_int>(room.len()), room.as_mut_ptr().cast());
        // SAFETY: the queue is live, and there is room for `len` entries.
        let count = unsafe { provided(self.port.ops().poll_cq)(self.queue.as_ptr(), len, first) };
        let count = usize::try_from(count)
            .map_err(|_| self.port.device.failed("poll a completion queue")(io::ErrorKind::Other.into()))?;
        if count > 0 {
            device_barrier();
        }
        // SAFETY: the provider has written that many.
        Ok(unsafe { slice::from_raw_parts(first, count) })
    }

    /// Makes the next completion an event on the port's channel.
    pub fn arm(&self) -> Result<()> {
        // SAFETY: the queue is live.
        let code = unsafe { provided(self.port.ops().req_notify_cq)(self.queue.as_ptr(), 0) };
        status(code).map_err(self.port.device.failed("arm a completion queue"))
    }
}

/// The buffers into which every peer's SENDs arrive.
pub struct ReceiveQueue {
    pub queue: Owned<ffi::ibv_srq>,
    port: Arc<Port>,
}

impl ReceiveQueue {
    pub fn new(port: &Arc<Port>, entries: usize) -> Result<Arc<ReceiveQueue>> {
        let attr = ffi::ibv_srq_attr { max_wr: narrow(entries), max_sge: 1, srq_limit: 0 };
        let (calls, mut init) = (port.device.calls, ffi::ibv_srq_init_attr { attr, ..Zeroable::zeroed() });
        // SAFETY: the domain outlives the queue.
        let queue = unsafe {
            Owned::new((calls.ibv_create_srq)(port.domain.as_ptr(), &mut init), calls.ibv_destroy_srq)
        };
        let queue =
            queue.map_err(port.failed_to_lock("create a shared receive queue", entries * ENTRY_BYTES))?;
        Ok(Arc::new(ReceiveQueue { queue, port: port.clone() }))
    }

    /// # Safety
    /// The NIC may write `buffer` until the completion with this `id`.
    pub unsafe fn post(&self, id: usize, buffer: Local) -> Result<()> {
        let mut entry = buffer.into();
        let mut request =
            ffi::ibv_recv_wr { wr_id: id as u64, next: ptr::null_mut(), sg_list: &raw mut entry, num_sge: 1 };
        device_barrier();
        // SAFETY: the caller's promise, and the queue is live.
        let code = unsafe {
            provided(self.port.ops().post_srq_recv)(self.queue.as_ptr(), &mut request, &mut ptr::null_mut())
        };
        status(code).map_err(self.port.device.failed("post a receive buffer"))
    }
}
