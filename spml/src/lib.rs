//! Put, get and atomics for oxshmem, over shared memory, RDMA verbs and TCP.
//!
//! [`Fabric`] is this PE's place in the job: its memory, its node and its network. A [`Context`] is a
//! stream of one-sided operations, and picks the route for each. On the node, that is a [`copy`] into
//! the peer's window. Elsewhere it is a transport.

#![warn(clippy::cast_possible_truncation)]

pub mod activity;
mod background;
mod context;
pub mod copy;
mod error;
mod fabric;
mod members;
mod net;
mod options;
mod strides;
mod tcp;
mod verbs;
pub mod wait;
#[doc(hidden)]
pub mod wire;

pub use background::end_background_threads;
pub use context::{Context, full_fence};
pub use error::{Bytes, Error, Result};
pub use fabric::Fabric;
pub use members::Members;
pub use net::Mode;
pub use options::{Network, Options};
pub use strides::Strides;
pub use verbs::{Gid, GidKind, RdmaPort, VerbsError, rdma_ports};
