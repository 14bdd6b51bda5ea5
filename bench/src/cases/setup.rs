//! Making and freeing things.

use crate::{Bench, Timing};
use shmem::Result;

/// Allocates a zeroed array, and drops it.
pub fn alloc(bench: &Bench, bytes: usize) -> Result<Timing> {
    bench.together(|batch| {
        let mut granted = true;
        batch.time(|_| granted &= bench.world.alloc::<u8>(bytes).is_ok());
        batch.expect(granted);
    })
}
