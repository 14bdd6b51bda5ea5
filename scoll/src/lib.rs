//! The collectives and reduction operators of oxshmem.
