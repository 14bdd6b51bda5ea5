//! What a user reads when a job goes wrong, and in its statistics and trace.
//!
//! Each test runs one of the scenarios in `programs/`: in Rust and in C, on one node, two and four.

mod job;
mod mismatches;
mod reports;
mod waits;
