//! The port that a PE has taken, and the memory that it has registered there.

use super::device::{self, Device, Owned};
use super::error::{Result, VerbsError, locked_memory_limit};
use super::ffi;
use super::nic::{Limits, Local};
use super::select::Gid;
use crate::Options;
use atomic::NicAtomics;
use memmap2::MmapRaw;
use rustix::fs::{OFlags, fcntl_setfl};
use std::ffi::c_uint;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, ptr};

pub struct Port {
    /// Where every completion queue reports that it has an entry.
    pub channel: Owned<ffi::ibv_comp_channel>,
    pub domain: Owned<ffi::ibv_pd>,
    pub device: Device,
    pub number: u8,
    pub gid: Gid,
    pub attributes: ffi::ibv_port_attr,
    pub link_timeout: Duration,
}

impl Port {
    /// Opens the port of the PE that is number `local_rank` on its node.
    pub fn open(options: &Options, local_rank: usize) -> Result<Arc<Port>> {
        let (device, number, gid) = device::choose(options, local_rank)?;
        let (calls, context) = (device.calls, device.context.as_ptr());
        // SAFETY: the context is open, and is dropped after both objects.
        let (domain, channel) = unsafe {
            let domain = Owned::new((calls.ibv_alloc_pd)(context), calls.ibv_dealloc_pd)
                .map_err(device.failed("allocate a protection domain"))?;
            let channel =
                Owned::new((calls.ibv_create_comp_channel)(context), calls.ibv_destroy_comp_channel)
                    .map_err(device.failed("create a completion channel"))?;
            (domain, channel)
        };
        let (attributes, link_timeout) = (device.port_attributes(number)?, options.link_timeout);
        let port = Port { channel, domain, device, number, gid, attributes, link_timeout };
        fcntl_setfl(port.events(), OFlags::NONBLOCK)
            .map_err(|error| port.device.failed("set up a completion channel")(error.into()))?;
        Ok(Arc::new(port))
    }

    /// Readable when an armed completion queue has had an entry.
    pub fn events(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel keeps its descriptor open.
        unsafe { BorrowedFd::borrow_raw((*self.channel.as_ptr()).fd) }
    }

    pub fn discard_events(&self) {
        let (calls, mut queue, mut context) = (self.device.calls, ptr::null_mut(), ptr::null_mut());
        // SAFETY: a queue cannot be destroyed until its event is acknowledged.
        unsafe {
            while (calls.ibv_get_cq_event)(self.channel.as_ptr(), &mut queue, &mut context) == 0 {
                (calls.ibv_ack_cq_events)(queue, 1);
            }
        }
    }

    pub fn is_ethernet(&self) -> bool {
        self.attributes.link_layer == ffi::LINK_LAYER_ETHERNET
    }

    pub fn atomics(&self) -> NicAtomics {
        match self.device.attributes.atomic_cap {
            ffi::ATOMIC_HCA => NicAtomics::Nic,
            ffi::ATOMIC_GLOB => NicAtomics::Global,
            _ => NicAtomics::None,
        }
    }

    /// What peers may do to this PE's segments.
    pub fn remote_access(&self) -> c_uint {
        let atomic = if self.atomics() == NicAtomics::None { 0 } else { ffi::ACCESS_REMOTE_ATOMIC };
        ffi::ACCESS_REMOTE_READ | ffi::ACCESS_REMOTE_WRITE | atomic
    }

    /// The sizes wanted, cut to what the device allows. How much goes inline is found by trial.
    pub fn limits(&self, depth: usize, completions: usize) -> Limits {
        let device = &self.device.attributes;
        Limits {
            depth: depth.min(device.max_qp_wr.unsigned_abs() as usize),
            completions: completions.min(device.max_cqe.unsigned_abs() as usize),
            inline: 0,
            // A length of 2^31 is legal, but some drivers keep it in an `int`.
            message: self.attributes.max_msg_sz.min(1 << 30) as usize,
        }
    }

    /// The error of a step that locks about `bytes` of memory, as registrations and queues do.
    pub fn failed_to_lock(&self, step: &'static str, bytes: usize) -> impl Fn(io::Error) -> VerbsError {
        move |source| {
            let (need, limit) = (pinned_bytes() + bytes as u64, locked_memory_limit());
            match source.raw_os_error() {
                Some(libc::ENOMEM | libc::EPERM) if need > limit => {
                    VerbsError::LockedMemory { need, limit, source }
                }
                _ => self.device.failed(step)(source),
            }
        }
    }
}

/// The memory that devices have locked for this process.
fn pinned_bytes() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmPin:")?.split_whitespace().next()?.parse().ok());
    kib.unwrap_or(0u64) * 1024
}

/// Memory that the NIC can reach.
pub struct Registration {
    _region: Owned<ffi::ibv_mr>,
    _port: Arc<Port>,
    pub lkey: u32,
    pub rkey: u32,
}

impl Registration {
    /// # Safety
    /// The NIC may write the range, as `access` allows, until the registration is dropped.
    pub unsafe fn new(port: &Arc<Port>, base: *mut u8, len: usize, access: c_uint) -> Result<Registration> {
        let (calls, access) = (port.device.calls, access | ffi::ACCESS_LOCAL_WRITE);
        // SAFETY: the caller's promise, and the domain outlives the region.
        unsafe {
            let region = (calls.ibv_reg_mr)(port.domain.as_ptr(), base.cast(), len, access);
            let region = Owned::new(region, calls.ibv_dereg_mr)
                .map_err(port.failed_to_lock("register memory", len))?;
            let ffi::ibv_mr { lkey, rkey, .. } = *region.as_ptr();
            Ok(Registration { _region: region, _port: port.clone(), lkey, rkey })
        }
    }
}

/// Registered memory of our own, which no peer can name.
pub struct Buffer {
    registration: Registration,
    memory: MmapRaw,
}

impl Buffer {
    pub fn new(port: &Arc<Port>, len: usize) -> Result<Buffer> {
        let memory =
            MmapRaw::from(memmap2::MmapMut::map_anon(len).map_err(port.device.failed("map buffers"))?);
        // After a fork, copy-on-write could otherwise leave the NIC with the child's pages.
        memory.advise(memmap2::Advice::DontFork).map_err(port.device.failed("map buffers"))?;
        // SAFETY: the mapping is reached only by pointer, and is dropped after the registration.
        let registration = unsafe { Registration::new(port, memory.as_mut_ptr(), len, 0) }?;
        Ok(Buffer { registration, memory })
    }

    pub fn local(&self) -> Local {
        Local { address: self.memory.as_mut_ptr(), len: self.memory.len(), key: Some(self.registration.lkey) }
    }
}
