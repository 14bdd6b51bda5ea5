//! An OpenSHMEM 1.6 runtime with a safe Rust API.

pub mod config;
mod error;
pub mod raw;
mod world;

pub use error::{Error, Result};
pub use num_complex::Complex;
pub use scoll::op;

/// The name and version of this library.
pub const NAME: &str = concat!("oxshmem ", env!("CARGO_PKG_VERSION"));
/// The major and minor version of the standard that it implements.
pub const STANDARD: (u32, u32) = (1, 6);
