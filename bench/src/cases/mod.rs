//! What is timed. A case allocates its arrays, times batches of calls, and checks each batch's result.

pub(crate) mod atomics;
pub(crate) mod collectives;
mod data;
mod plain;
pub(crate) mod setup;
pub(crate) mod strided;
mod table;
#[cfg(test)]
pub(crate) mod tests;
mod threads;
pub(crate) mod transfer;
pub(crate) mod waits;

pub use setup::EMPTY_JOB;
pub use table::{Case, FAMILIES, Family, Rate, Run};
