//! What it costs to pass a cache line between two PEs.
//!
//! A virtual machine's cores move. The cost can be 50 ns one second and 250 ns the next, so only batches
//! that saw the same cost compare. Two PEs measure it through a file, with no help from the library.

use memmap2::{MmapOptions, MmapRaw};
use shmem::{Result, World};
use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Instant;
use std::{env, fs, io};

const VARIABLE: &str = "YARDSTICK_HOP";
const HOPS: u64 = 2000;

/// A baton that two PEs pass back and forth.
pub struct Hop {
    baton: MmapRaw,
    passes: Cell<u64>,
}

impl Hop {
    /// Maps the zeroed file that `YARDSTICK_HOP` names, if it is set.
    ///
    /// # Errors
    /// If that is not a writable file of eight bytes, or the job does not have two PEs.
    pub fn from_env(world: &World) -> Result<Option<Hop>> {
        let Some(path) = env::var_os(VARIABLE) else { return Ok(None) };
        let baton = fs::File::options()
            .read(true)
            .write(true)
            .open(&path)
            .and_then(|file| MmapOptions::new().map_raw(&file))
            .map_err(|error| io::Error::other(format!("{VARIABLE}={path:?}: {error}")))?;
        if baton.len() != size_of::<AtomicU64>() || world.n_pes() != 2 {
            return Err(
                io::Error::other(format!("{VARIABLE} needs two PEs and a file of 8 zero bytes")).into()
            );
        }
        Ok(Some(Hop { baton, passes: Cell::new(0) }))
    }

    /// Nanoseconds for one pass. Collective.
    pub(crate) fn measure(&self, world: &World) -> f64 {
        // SAFETY: the mapping is aligned, holds the word, and is only ever used atomically.
        let baton = unsafe { AtomicU64::from_ptr(self.baton.as_mut_ptr().cast()) };
        let (first, me) = (self.passes.replace(self.passes.get() + HOPS), world.my_pe() as u64);
        world.barrier_all();
        let start = Instant::now();
        for pass in first..first + HOPS {
            // Each store pairs with the other PE's load, as a flag's would.
            if pass & 1 == me {
                baton.store(pass + 1, Release);
            } else {
                #[allow(clippy::missing_spin_loop, reason = "a pause would be part of the measurement")]
                while baton.load(Acquire) <= pass {}
            }
        }
        start.elapsed().as_secs_f64() * 1e9 / HOPS as f64
    }
}
