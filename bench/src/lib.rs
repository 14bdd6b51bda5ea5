//! The parts of `oshbench`, which times a machine through oxshmem's safe API.
//!
//! [`cases`] says what is timed and how each result is checked, and [`Bench`] how it is timed.

mod bench;
pub mod cases;
mod hop;
pub mod yardstick;

pub use bench::{Batch, Bench, Method, Timing};
pub use hop::Hop;
