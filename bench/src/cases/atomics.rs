//! Atomics and locks.

use crate::{Bench, Timing};
use shmem::Result;

/// The words in each PE's part of the table that random updates fall on: 16 MiB.
pub const TABLE: usize = 1 << 21;

pub fn fetch_add(bench: &Bench, _: usize) -> Result<Timing> {
    let (world, peer, array) = (bench.world, bench.peer, bench.array::<u64>(1)?);
    bench.alone(|batch| {
        let word = array.at(0);
        let (first, mut last) = (world.atomic_fetch(word, peer), 0);
        batch.time(|_| last = world.atomic_fetch_add(word, 1, peer));
        batch.expect(last == first + batch.calls as u64 - 1);
    })
}

/// Random (index, PE) pairs.
pub fn random_places(seed: u64, pes: usize) -> impl FnMut() -> (usize, usize) {
    let mut x = 0x9e37_79b9_7f4a_7c15_u64.wrapping_mul(seed);
    move || {
        x ^= x << 13;
        x ^= x >> 7;
        x ^= x << 17;
        (x as usize % TABLE, (((x >> 32) * pes as u64) >> 32) as usize)
    }
}

pub fn random_update(bench: &Bench, _: usize) -> Result<Timing> {
    let (world, mut table) = (bench.world, bench.array::<u64>(TABLE)?);
    bench.together(|batch| {
        let mut next = random_places(batch.nonce + bench.me as u64, bench.pes);
        world.lend(&mut table, |mine| mine.fill(0));
        let all = table.slice(..TABLE);
        batch.time_until(
            move |_| {
                let (index, pe) = next();
                world.atomic_add(all.at(index), 1, pe);
            },
            || world.barrier_all(),
        );
        let total: u64 = world.sum(world.lend(&mut table, |mine| mine.iter().sum()));
        batch.expect(total == batch.calls as u64 * bench.pes as u64);
    })
}

/// Every PE increments a word of PE 0's under one lock.
pub fn lock(bench: &Bench, _: usize) -> Result<Timing> {
    // The word has cache lines of its own, far from the lock's.
    let (world, lock, array) = (bench.world, bench.world.new_lock()?, bench.array::<u64>(512)?);
    bench.together(|batch| {
        let word = array.at(256);
        word.write(0);
        world.barrier_all();
        batch.time_until(
            |_| {
                let _held = lock.lock();
                world.p(word, world.g(word, 0) + 1, 0);
            },
            || world.barrier_all(),
        );
        batch.expect(bench.me != 0 || word.read() == batch.calls as u64 * bench.pes as u64);
    })
}
