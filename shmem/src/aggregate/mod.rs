//! Aggregation: many small items between any PEs, carried in large blocks.
//!
//! `routes` says which PEs are linked, `ring` is a link's protocol, and `link` moves its bytes. `engine` runs
//! rounds over all the links, for the safe API in `typed` and for language bindings.

pub(crate) mod engine;
mod link;
mod ring;
mod routes;
mod typed;

pub(crate) use typed::Batches;
pub use typed::{Aggregator, Outbox};
