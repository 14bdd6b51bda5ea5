//! Long runs that look for rare races and slow leaks.
//!
//! They take their layout from the environment, as the suite does. `OXSHMEM_SOAK_PERCENT` scales them, and
//! `OXSHMEM_SOAK_SEED` varies them.

mod launches;
mod leaks;
mod program;

use fastrand::Rng;
use std::env;

fn setting(name: &str, default: usize) -> usize {
    let parse =
        |value: String| value.trim().parse().unwrap_or_else(|_| panic!("{name} must be a whole number"));
    env::var(name).map_or(default, parse)
}

/// The part of a `full` count that this run is to do.
fn scaled(full: usize) -> usize {
    (full * setting("OXSHMEM_SOAK_PERCENT", 100)).div_ceil(100).max(1)
}

/// Every PE draws the same numbers from it.
fn rng() -> Rng {
    Rng::with_seed(setting("OXSHMEM_SOAK_SEED", 1) as u64)
}
