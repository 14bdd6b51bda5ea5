//! The [wire protocol](crate::wire) over stream sockets: TCP between nodes, or Unix sockets within one.
//!
//! A [lane] puts small operations in its [ring]. Whichever thread holds the [engine] empties the rings into one
//! endpoint per peer, and moves each endpoint's bytes over its [link]. The [switchboard] opens links on first use.
//! Nothing blocks while it holds the engine.

mod engine;
mod events;
mod greeting;
mod lane;
mod link;
mod queues;
mod ring;
mod start;
mod switchboard;
#[cfg(all(test, not(loom)))]
mod tests;
mod transport;

pub(crate) use transport::Tcp;
