//! oshbench, and benchmarks of the parts of oxshmem.
