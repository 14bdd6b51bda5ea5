//! What a user reads when a job goes wrong, and in its statistics and trace.
//!
//! Each test runs one of the scenarios in `programs/`: in Rust and in C, on one node, two and four.

#[allow(dead_code, reason = "the C library's tests use the rest")]
#[path = "../c/harness.rs"]
mod harness;
mod job;
mod mismatches;
mod reports;
mod waits;
