//! An OpenSHMEM 1.6 runtime with a safe Rust API.
