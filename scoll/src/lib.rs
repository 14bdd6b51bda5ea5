//! The collectives and reduction operators of oxshmem.
//!
//! A [`Team`] runs each collective in two levels. Within a node, members meet on flags in shared memory
//! and read each other's data directly (`node`). Between nodes, one leader each exchanges messages
//! (`leaders`). Every flag and message carries the [`Call`], so PEs that disagree find out at once.
//!
//! The algorithms see the job only through [`Medium`]. [`Job`] is the real one, and the tests have a
//! simulated one.

mod arena;
mod call;
mod flags;
mod job;
mod leaders;
mod medium;
mod node;
pub mod op;
#[cfg(all(test, not(loom)))]
mod simulator;
mod team;

pub use call::{Call, Element, Kind, Site};
pub use job::Job;
pub use medium::Medium;
pub use team::{Reduction, Scan, Team};
