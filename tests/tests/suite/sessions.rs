//! A batching session holds operations back, and still keeps every rule.

use crate::neighbours;
use shmem::{Result, World};
use std::thread;

checks![batched_updates_all_land, a_batched_update_leaves_by_itself, another_threads_quiet_covers_a_batch];

fn batched_updates_all_land(world: &World) -> Result<()> {
    let (wide, narrow, n_pes) = (world.alloc::<u64>(5)?, world.alloc::<u32>(5)?, world.n_pes());
    world.with_private(|context| {
        context.batch(|| {
            (0..200 * n_pes).for_each(|i| context.atomic_add(wide.at(i / n_pes % 5), 3, i % n_pes))
        });
    });
    world.batch(|| {
        (0..205 * n_pes).for_each(|i| world.atomic_inc(narrow.at(i / n_pes % 5), i % n_pes));
        world.barrier_all();
        assert_eq!(
            (wide.to_vec(), narrow.to_vec()),
            (vec![120 * n_pes as u64; 5], vec![41 * n_pes as u32; 5])
        );
    });
    Ok(())
}

/// The sender makes no further call, and the session stays open.
fn a_batched_update_leaves_by_itself(world: &World) -> Result<()> {
    let (flag, (next, previous)) = (world.alloc::<u64>(1)?, neighbours(world));
    world.batch(|| {
        world.atomic_set(flag.at(0), world.my_pe() as u64 + 1, next);
        while flag.at(0).read() == 0 {
            thread::yield_now();
        }
    });
    assert_eq!(flag.at(0).read(), previous as u64 + 1);
    Ok(())
}

fn another_threads_quiet_covers_a_batch(world: &World) -> Result<()> {
    let (counter, next, context) = (world.alloc::<u64>(1)?, neighbours(world).0, world.context());
    context.batch(|| {
        for round in 1..=20 {
            context.atomic_inc(counter.at(0), next);
            let read = || {
                context.quiet();
                context.g(counter.at(0), next)
            };
            assert_eq!(thread::scope(|threads| threads.spawn(read).join().unwrap()), round);
        }
    });
    Ok(())
}
