//! Segments, the symmetric allocator, address translation and the remote key cache of oxshmem.
//!
//! Symmetric memory is named by *offset*, never by pointer: an offset means the same object on every
//! PE, wherever each has mapped it. [`Layout`] divides the offsets, [`NodeMemory`] maps them,
//! [`Allocator`] hands them out, and [`Region`] finds the offset of a local address. [`Segments`] lists
//! what peers may reach, and [`KeyCache`] what a NIC needs to reach a peer. Nothing here communicates.

#![warn(clippy::cast_possible_truncation)]

mod allocator;
mod budget;
mod globals;
mod keys;
mod layout;
mod node;
mod segment;
mod translate;

pub use allocator::{Allocator, GRANULE};
pub use budget::memory_budget;
pub use globals::{Globals, private_in_children};
pub use keys::{KeyCache, RemoteKey};
pub use layout::{Layout, MAX_ALIGN, STEP, UNMAPPED};
pub use node::NodeMemory;
pub use segment::{MAX_SEGMENTS, Segment, Segments};
pub use translate::Region;
