//! The protocol for every request that the target's CPU executes.
//!
//! An [`Endpoint`] is one end of an ordered, reliable byte stream between two PEs, and does no I/O. Its owner
//! [submits](Endpoint::submit) requests, moves [its output](Endpoint::output) to the peer in pieces of any size,
//! and hands it [what arrives](Endpoint::receive). Requests and replies share the stream.
//!
//! An endpoint can always take more input, whatever is waiting in its output, so two PEs that flood each other
//! cannot deadlock. That is safe because a peer may have only [`WINDOW`] requests unanswered, and because a
//! reply that must wait is kept as a note of what to read, not as a copy.

mod endpoint;
mod frame;
mod input;
mod mark;
mod output;
mod request;
#[cfg(test)]
mod tests;

pub use endpoint::{Endpoint, WINDOW};
pub use frame::{COPY_LIMIT, Malformed};
pub use input::Message;
pub use mark::Mark;
pub use request::Request;
