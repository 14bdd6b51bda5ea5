//! libshmem, the OpenSHMEM 1.6 C library: thin calls into [`shmem::raw`].
//!
//! `routines.txt` lists every routine with the function here that implements it, and the build script
//! turns that table into the exports and the headers. The `Makefile` links this crate and `signatures.c`
//! into `libshmem.so` and `libshmem.a`.
//!
//! Each function first takes `name`, the routine that the program called. Misuse is a panic that starts
//! with that name, and the runtime's panic hook ends the job before anything unwinds.
//!
//! # Safety
//! The contract of every unsafe function is what the standard asks of the routine's caller: local
//! pointers are valid, handles are live, and one thread at a time is in a team's collectives.
//! Symmetric addresses, counts and PEs are checked here.

#![allow(improper_ctypes_definitions, reason = "only Rust calls the long routes of `route`")]

mod aggregate;
mod atomic;
mod collective;
mod context;
mod exports;
mod handle;
mod lock;
mod memory;
mod rma;
mod route;
mod setup;
mod team;
mod wait;

/// The constants of `shmem.h`.
#[allow(missing_docs, reason = "the standard describes them")]
pub mod constants {
    use std::ffi::{c_int, c_long};
    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}

/// The routine that the program called.
type Name = &'static str;
