//! Tests that start real oxshmem jobs.
