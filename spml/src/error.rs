//! What can go wrong in this layer.

use std::{fmt, io};

/// The result of a call that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure that a program can handle.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Joining the job failed.
    #[error(transparent)]
    Join(#[from] pmi::Error),
    /// RDMA could not be set up.
    #[error(transparent)]
    Verbs(#[from] crate::VerbsError),
    /// A system call failed.
    #[error("cannot {step}: {cause}")]
    System {
        /// What was tried.
        step: &'static str,
        /// The system's reason.
        cause: io::Error,
    },
    /// The heaps of a node do not fit in a process's addresses.
    #[error(
        "a heap of {wanted} for each of a node's {pes} PEs does not fit in the address space; the largest that \
         fits is {largest}. Lower SHMEM_SYMMETRIC_SIZE or SHMEM_NODE_SIZE, or raise `ulimit -v`"
    )]
    AddressSpace {
        /// The size asked for.
        wanted: Bytes,
        /// The PEs that share a node.
        pes: usize,
        /// The largest size that fits.
        largest: Bytes,
    },
    /// A collective step failed on some PE.
    #[error("{reason} (on PE {pe})")]
    OnPe {
        /// The lowest PE on which it failed.
        pe: usize,
        /// That PE's error.
        reason: String,
    },
}

impl Error {
    /// For `map_err`: names the step that a system error belongs to.
    pub(crate) fn system<E: Into<io::Error>>(step: &'static str) -> impl Fn(E) -> Error {
        move |cause| Error::System { step, cause: cause.into() }
    }
}

/// Turns a failure on any PE into the same failure on all.
pub(crate) fn agree<T>(joining: &mut pmi::Joining, outcome: Result<T>) -> Result<T> {
    match joining.vote(outcome.as_ref().err().map(Error::to_string).as_deref())? {
        Some((pe, reason)) => Err(Error::OnPe { pe, reason }),
        None => outcome,
    }
}

/// A size in a message: exact, in the largest unit that divides it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = if self.0 == 0 { 0 } else { (self.0.trailing_zeros() / 10).min(4) };
        write!(f, "{} {}", self.0 >> (10 * unit), ["bytes", "KiB", "MiB", "GiB", "TiB"][unit as usize])
    }
}
