//! The failures that a program can handle.

use spml::Bytes;
use std::{fmt, io};

/// The result of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure that a program can handle. A collective fails in the same way on every PE.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A `SHMEM_` variable has a bad value.
    #[error("{name}={value:?} is not valid; use {expected}")]
    Variable {
        /// The variable.
        name: &'static str,
        /// Its value.
        value: String,
        /// What it accepts.
        expected: &'static str,
    },
    /// The heap has no room for a block.
    #[error(
        "the symmetric heap has no room for {wanted}: its limit is {limit} for each PE, with {in_use} in use. \
         Set SHMEM_SYMMETRIC_SIZE to raise the limit, or start fewer PEs on a node"
    )]
    HeapExhausted {
        /// The size of the block.
        wanted: Bytes,
        /// The size of the blocks that exist.
        in_use: Bytes,
        /// The most that the heap can grow to.
        limit: Bytes,
    },
    /// An alignment is not a power of two, or is too large.
    #[error("an alignment of {0} is not valid; use a power of two up to {max}", max = Bytes(memheap::MAX_ALIGN as u64))]
    Alignment(usize),
    /// A split names PEs that its parent team does not have.
    #[error("{size} PEs from {start} with stride {stride} are not distinct members of a team of {parent}")]
    BadSplit {
        /// The first PE.
        start: isize,
        /// The distance between PEs.
        stride: isize,
        /// The number of PEs.
        size: isize,
        /// The size of the parent.
        parent: usize,
    },
    /// There is no memory for another team.
    #[error("no memory for another team; drop some teams, or raise SHMEM_SYMMETRIC_SIZE")]
    TooManyTeams,
    /// Another thread holds the [`World`](crate::World).
    #[error("another thread holds the World; call init on that thread, or hand this one a context or a team")]
    WorldInUse,
    /// Starting or joining the job, or growing its memory, failed.
    #[error(transparent)]
    Job(#[from] spml::Error),
    /// The program's own input or output failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// An error of the program's own.
    #[error(transparent)]
    Other(#[from] Box<dyn std::error::Error + Send + Sync>),
}

/// The same as `Display`, because it is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<pmi::Error> for Error {
    fn from(error: pmi::Error) -> Error {
        Error::Job(error.into())
    }
}
