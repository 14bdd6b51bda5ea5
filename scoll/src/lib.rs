//! The collectives and reduction operators of oxshmem.

pub mod op;
