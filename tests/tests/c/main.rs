//! The C library, as C programs see it: built by `make`, compiled with `oshcc` and run as jobs.
//!
//! The programs are in `programs/`. `docs/c.md` says how to run them on other layouts and targets.

mod install;
mod interface;
mod misuse;
mod mpi;
mod real_programs;
