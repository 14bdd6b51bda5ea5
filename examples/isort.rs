//! A bucket sort of random integers. Each PE owns a range of keys, and the others put theirs in its bucket.
//!
//! It checks that the keys end in order, and that none was lost or changed.

use clap::Parser;
use shmem::{Result, World, op};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::time::Instant;

/// Sorts random integers.
#[derive(Parser)]
struct Args {
    /// Keys that each PE starts with
    #[arg(default_value_t = 1_000_000)]
    count: u32,
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// Returns this PE's part of everyone's keys, in order. Collective.
fn sort(world: &World, keys: &[u32]) -> Result<Vec<u32>> {
    let mut outgoing = vec![Vec::new(); world.n_pes()];
    for &key in keys {
        outgoing[((u64::from(key) * world.n_pes() as u64) >> 32) as usize].push(key);
    }

    let mut sizes = Vec::from_iter(outgoing.iter().map(Vec::len));
    world.reduce_in_place(op::Sum, &mut sizes);
    let bucket = world.alloc::<u32>(sizes.iter().copied().max().unwrap_or(0))?;
    let filled = world.alloc::<usize>(1)?;

    // Each PE starts at its own bucket, so that they do not all write to one at once.
    for pe in (world.my_pe()..world.n_pes()).chain(0..world.my_pe()) {
        let start = world.atomic_fetch_add(filled.at(0), outgoing[pe].len(), pe);
        world.put(bucket.slice(start..start + outgoing[pe].len()), &outgoing[pe], pe);
    }
    world.barrier_all();

    let mut mine = bucket.slice(..sizes[world.my_pe()]).to_vec();
    mine.sort_unstable();
    Ok(mine)
}

/// A sum over all PEs' keys that does not depend on where they are. Collective.
fn checksum(world: &World, keys: &[u32]) -> u64 {
    world.sum(keys.iter().map(hash).fold(0, u64::wrapping_add))
}

fn main() -> Result<()> {
    let Args { count } = Args::parse();
    shmem::run(|world| {
        let keys = Vec::from_iter((0..count).map(|index| hash((world.my_pe(), index)) as u32));
        world.barrier_all();
        let start = Instant::now();
        let sorted = sort(world, &keys)?;
        world.barrier_all();
        let seconds = start.elapsed().as_secs_f64();

        let ends = Vec::from_iter(sorted.first().into_iter().chain(sorted.last()).copied());
        assert!(sorted.is_sorted() && world.collect(&ends).is_sorted(), "the keys are out of order");
        assert_eq!(checksum(world, &sorted), checksum(world, &keys), "the keys have changed");
        let total = world.sum(sorted.len() as u64);
        if world.my_pe() == 0 {
            println!("{total} keys sorted on {} PEs in {seconds:.3} s: verified", world.n_pes());
        }
        Ok(())
    })
}
