//! Atomics and locks.

use crate::{Bench, Timing};
use shmem::{AtomicInt, Result, SymCell};
use std::convert::identity;

/// The words in each PE's part of the table that random updates fall on: 16 MiB.
pub const TABLE: usize = 1 << 21;

/// Times `step(word, value)`, which must take the peer's word from `value` to one more, and return what it found.
#[inline(always)]
fn count_up<T: AtomicInt + PartialEq>(
    bench: &Bench,
    of: impl Fn(u64) -> T,
    step: impl Fn(SymCell<T>, u64) -> T,
) -> Result<Timing> {
    let (world, peer, array) = (bench.world, bench.peer, bench.array::<T>(1)?);
    bench.alone(|batch| {
        let (word, nonce, mut found) = (array.at(0), batch.nonce, of(0));
        world.atomic_swap(word, of(nonce), peer);
        batch.time(|i| found = step(word, nonce + i as u64));
        batch.expect(found == of(batch.last()) && world.atomic_fetch(word, peer) == of(batch.last() + 1));
    })
}

pub fn fetch_add(bench: &Bench, _: usize) -> Result<Timing> {
    count_up(bench, identity, |word, _| bench.world.atomic_fetch_add(word, 1, bench.peer))
}

pub fn fetch_add_32(bench: &Bench, _: usize) -> Result<Timing> {
    count_up(bench, |value| value as u32, |word, _| bench.world.atomic_fetch_add(word, 1, bench.peer))
}

pub fn swap(bench: &Bench, _: usize) -> Result<Timing> {
    count_up(bench, identity, |word, value| bench.world.atomic_swap(word, value + 1, bench.peer))
}

pub fn compare_swap(bench: &Bench, _: usize) -> Result<Timing> {
    count_up(bench, identity, |word, value| {
        bench.world.atomic_compare_swap(word, value, value + 1, bench.peer)
    })
}

pub fn fetch_xor(bench: &Bench, _: usize) -> Result<Timing> {
    count_up(bench, identity, |word, value| {
        bench.world.atomic_fetch_xor(word, value ^ (value + 1), bench.peer)
    })
}

/// The fetches that share one quiet.
pub const WINDOW: usize = 64;

/// One call is a window of non-blocking fetches.
pub fn fetch_add_window(bench: &Bench, _: usize) -> Result<Timing> {
    let (world, peer, array) = (bench.world, bench.peer, bench.array::<u64>(WINDOW)?);
    bench.alone(|batch| {
        let (words, mut found) = (array.slice(..WINDOW), [0; WINDOW]);
        world.put(words, &[batch.nonce; WINDOW], peer);
        world.quiet();
        batch.time(|_| {
            world.nonblocking(|scope| {
                for (k, old) in found.iter_mut().enumerate() {
                    scope.atomic_fetch_add(old, words.at(k), 1, peer);
                }
            });
        });
        batch.expect(found == [batch.last(); WINDOW]);
    })
}

/// Adds to the peer's word without fetching, from PE 0 or from `ALL` PEs.
pub fn add_rate<const ALL: bool>(bench: &Bench, _: usize) -> Result<Timing> {
    let (world, peer, array) = (bench.world, bench.peer, bench.array::<u64>(1)?);
    let senders = if ALL { bench.pes } else { 1 };
    bench.together(|batch| {
        let word = array.at(0);
        word.write(0);
        world.barrier_all();
        if bench.me < senders {
            batch.time_until(move |_| world.atomic_add(word, 1, peer), || world.barrier_all());
        } else {
            world.barrier_all();
        }
        batch.expect(bench.me != peer || word.read() == batch.calls as u64 * senders as u64);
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
    // The first visit to each page of a PE on this node is a page fault.
    for pe in (0..bench.pes).filter(|&pe| world.ptr(&table, pe).is_some()) {
        (0..TABLE).step_by(512).for_each(|index| world.atomic_inc(table.at(index), pe));
    }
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

/// PE 0 takes and releases a lock that nobody else wants.
pub fn lock_alone(bench: &Bench, _: usize) -> Result<Timing> {
    let lock = bench.world.new_lock()?;
    bench.alone(|batch| {
        let mut held = None;
        batch.time(|_| {
            held = None;
            held = Some(lock.lock());
        });
        batch.expect(lock.try_lock().is_none());
    })
}
