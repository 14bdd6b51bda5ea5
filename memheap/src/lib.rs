//! Segments, the symmetric allocator, address translation and the remote key cache of oxshmem.

#![warn(clippy::cast_possible_truncation)]

mod globals;
mod keys;
mod segment;

pub use globals::{Globals, private_in_children};
pub use keys::{KeyCache, RemoteKey};
pub use segment::{MAX_SEGMENTS, Segment, Segments};
