//! Joining an oxshmem job through PMI-1 or PMIx, and starting a local one.
