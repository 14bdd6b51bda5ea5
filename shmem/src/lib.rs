//! An OpenSHMEM 1.6 runtime with a safe Rust API.
//!
//! A job is several processes, called PEs. Each has a copy of every symmetric array, and any PE reads,
//! writes and atomically updates any other's copy without that PE's help.
//!
//! ```
//! fn main() -> shmem::Result<()> {
//!     shmem::run(|world| {
//!         let inbox = world.alloc::<u64>(1024)?; // collective, zeroed
//!         let next = (world.my_pe() + 1) % world.n_pes();
//!         world.put(inbox.slice(1..4), &[1, 2, 3], next);
//!         let ticket = world.atomic_fetch_add(inbox.at(0), 1, 0);
//!         world.barrier_all();
//!         assert_eq!(inbox.slice(1..4).to_vec(), [1, 2, 3]);
//!         println!("{}", world.sum(ticket));
//!         Ok(())
//!     })
//! }
//! ```
//!
//! | Type | What it offers |
//! |---|---|
//! | [`World`] | Allocation, locks and local scopes. It dereferences to the team of all PEs. |
//! | [`Team`] | Barriers, collectives, reductions and splits. It dereferences to the default context. |
//! | [`Context`] | Put, get, atomics, signals, waits, fence and quiet. |
//! | [`SymArray`], [`SymSlice`], [`SymCell`] | Symmetric memory, and handles on parts of it. |
//! | [`Aggregator`], [`DistArray`] | Many small items between any PEs, and an array with global indices. |
//!
//! A *collective* call must be made by every member of its team, in the same order and with matching
//! arguments; otherwise the job ends with a message. Calls are one-sided or local unless they say
//! that they are collective.
//!
//! Safe code cannot cause undefined behaviour, whatever the other PEs' safe code does: racing transfers
//! only give unspecified values. Failures that a program can handle are [`Error`]s. A bad index or PE
//! panics, and a panic on any thread of a PE ends the job.

mod aggregate;
pub mod config;
mod context;
mod distributed;
mod error;
mod lock;
mod memory;
pub mod raw;
mod report;
#[cfg(doctest)]
mod soundness;
mod team;
pub mod testing;
mod world;

pub use aggregate::{Aggregator, Outbox};
pub use bytemuck::{Pod, Zeroable};
pub use context::{Atomic, AtomicInt, Condition, Context, NonBlocking, Signal, Waitable, kind};
pub use distributed::{DistArray, Distribution};
pub use error::{Error, Result};
pub use lock::{Lock, LockGuard};
pub use memory::{Dest, Source, SymArray, SymCell, SymSlice};
pub use num_complex::Complex;
pub use raw::Cmp;
pub use scoll::op;
pub use team::Team;
pub use world::{World, init, run};

/// The name and version of this library.
pub const NAME: &str = concat!("oxshmem ", env!("CARGO_PKG_VERSION"));
/// The major and minor version of the standard that it implements.
pub const STANDARD: (u32, u32) = (1, 6);

/// Keeps other crates from implementing the traits whose answers unsafe code relies on.
mod sealed {
    pub trait Sealed {}
}
