//! libshmem, the OpenSHMEM 1.6 C library of oxshmem.
