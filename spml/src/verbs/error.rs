//! Why RDMA could not be set up.

use rustix::process::{Resource, getrlimit};
use std::io;

/// A failure of the verbs transport.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum VerbsError {
    /// libibverbs is missing or too old.
    #[error("cannot load libibverbs: {0}; install rdma-core 32 or later, or set SHMEM_NETWORK=tcp")]
    Library(&'static str),
    /// The machine has no RDMA device.
    #[error("there is no RDMA device; load its driver, or set SHMEM_NETWORK=tcp")]
    NoDevice,
    /// There are ports, and this says why each cannot be used.
    #[error("no RDMA port can be used ({0}); see oshinfo, or set SHMEM_NETWORK=tcp")]
    NoUsablePort(String),
    /// PE 0 and this PE are on different kinds of network.
    #[error(
        "of PEs 0 and {0}, one has InfiniBand and the other RoCE; choose a device, or set SHMEM_NETWORK=tcp"
    )]
    MixedLinks(usize),
    /// A registration would pass the limit on locked memory.
    #[error(
        "RDMA needs {} KiB of locked memory, and the limit is {} KiB ({source}); raise it with \
         `ulimit -l unlimited` (memlock in /etc/security/limits.conf, or LimitMEMLOCK for a service), \
         or set SHMEM_NETWORK=tcp",
        need.div_ceil(1024),
        limit / 1024
    )]
    LockedMemory {
        /// The bytes that would be locked in all.
        need: u64,
        /// The limit in bytes.
        limit: u64,
        /// What the system said.
        source: io::Error,
    },
    /// A call failed.
    #[error("cannot {step} on RDMA device {device}: {source}")]
    Step {
        /// What was being done.
        step: &'static str,
        /// The device's name.
        device: String,
        /// What the system said.
        source: io::Error,
    },
}

pub(super) type Result<T> = std::result::Result<T, VerbsError>;

/// The most bytes that this process may lock.
pub(super) fn locked_memory_limit() -> u64 {
    getrlimit(Resource::Memlock).current.unwrap_or(u64::MAX)
}
