//! Whole oxshmem programs to copy.
