//! The transport over RDMA verbs: InfiniBand and RoCE.
//!
//! | Part | Modules |
//! |---|---|
//! | The rules, with no I/O in them | [`engine`] (RDMA), [`stream`] (SENDs), [`lane`] (both), [`select`] (ports) |
//! | Who runs them | [`transport`], [`messenger`], [`handover`] |
//! | Setting connections up | [`control`] |
//! | The NIC | [`nic`] (the interface), [`card`], [`queue_pair`], [`queues`], [`port`], [`device`], [`ffi`] |

mod barrier;
mod card;
mod control;
mod device;
mod engine;
mod error;
mod ffi;
mod handover;
mod lane;
mod messenger;
#[cfg(all(test, not(loom)))]
mod model;
mod nic;
mod port;
mod queue_pair;
mod queues;
mod select;
mod stream;
mod transport;

pub use device::rdma_ports;
pub use error::VerbsError;
pub use select::{Gid, GidKind, RdmaPort};
pub(crate) use transport::Verbs;
