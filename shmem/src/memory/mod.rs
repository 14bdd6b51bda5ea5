//! Symmetric memory: arrays, handles on their parts, and the buffers that calls accept.

mod array;
mod buffer;
mod handle;
mod intersection;

pub use array::SymArray;
pub(crate) use array::forget_dropped;
pub use buffer::{Dest, Source};
pub use handle::{SymCell, SymSlice};
