//! What is timed. A case allocates its arrays, times batches of calls, and checks each batch's result.

pub(crate) mod atomics;
pub(crate) mod collectives;
mod data;
pub(crate) mod setup;
pub(crate) mod transfer;
pub(crate) mod waits;

/// Times one case at a size in bytes. Collective.
pub type Run = fn(&crate::Bench, usize) -> shmem::Result<crate::Timing>;
