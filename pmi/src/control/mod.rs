//! The control plane: what a PE does with its edges of the tree.
//!
//! One event loop serves them. The start-up collectives turn it by hand, and later the control thread does.

pub mod ending;
mod engine;
pub mod link;
pub mod process;
pub mod survey;
mod surveying;
