//! The parts of `oshbench`, which times a machine through oxshmem's safe API.
//!
//! [`cases`] says what is timed and how each result is checked, and [`Bench`] how it is timed. [`plan`]
//! turns a user's words into a list of measurements, and [`report`] presents the figures.

mod bench;
pub mod cases;
mod hop;
pub mod plan;
pub mod report;
pub mod yardstick;

pub use bench::{Batch, Bench, Method, Timing};
pub use hop::Hop;
