//! Puts and gets. PE 0 works on its peer, unless a case says otherwise.

use super::data::{fill, filled, words};
use crate::{Bench, Timing};
use shmem::Result;

/// How many words a run of single puts cycles through.
pub const SLOTS: usize = 1024;

pub fn p_quiet(bench: &Bench, _: usize) -> Result<Timing> {
    let (world, peer, array) = (bench.world, bench.peer, bench.array::<u64>(1)?);
    bench.alone(|batch| {
        let (word, nonce) = (array.at(0), batch.nonce);
        batch.time(move |i| {
            world.p(word, nonce + i as u64, peer);
            world.quiet();
        });
        batch.expect(world.g(word, peer) == batch.last());
    })
}

pub fn p_rate(bench: &Bench, _: usize) -> Result<Timing> {
    let (world, peer, array) = (bench.world, bench.peer, bench.array::<u64>(SLOTS)?);
    bench.alone(|batch| {
        let (slots, nonce) = (array.slice(..SLOTS), batch.nonce);
        batch.time_until(
            move |i| world.p(slots.at(i % SLOTS), nonce + (i % SLOTS) as u64, peer),
            || world.quiet(),
        );
        world.get(slots, slots, peer);
        batch.expect(filled(slots.slice(..batch.calls.min(SLOTS)), nonce));
    })
}

pub fn g(bench: &Bench, _: usize) -> Result<Timing> {
    let (world, peer, array) = (bench.world, bench.peer, bench.array::<u64>(1)?);
    bench.alone(|batch| {
        let (word, mut sum) = (array.at(0), 0);
        world.p(word, batch.nonce, peer);
        world.quiet();
        batch.time(|_| sum += world.g(word, peer));
        batch.expect(sum == batch.nonce * batch.calls as u64);
    })
}

pub fn put(bench: &Bench, bytes: usize) -> Result<Timing> {
    let (world, peer) = (bench.world, bench.peer);
    let (source, dest) = (bench.array(words(bytes))?, bench.array(words(bytes))?);
    bench.alone(|batch| {
        let (source, dest) = (source.slice(..), dest.slice(..));
        fill(source, batch.nonce);
        batch.time(move |_| {
            world.put(dest, source, peer);
            world.quiet();
        });
        world.get(dest, dest, peer);
        batch.expect(filled(dest, batch.nonce));
    })
}

pub fn get(bench: &Bench, bytes: usize) -> Result<Timing> {
    let (world, peer) = (bench.world, bench.peer);
    let (source, dest) = (bench.array(words(bytes))?, bench.array(words(bytes))?);
    bench.alone(|batch| {
        let (source, dest) = (source.slice(..), dest.slice(..));
        fill(source, batch.nonce);
        world.put(source, source, peer);
        world.quiet();
        batch.time(move |_| world.get(dest, source, peer));
        batch.expect(filled(dest, batch.nonce));
    })
}

/// Scatters blocks of `BLOCK` words to every other block.
pub fn strided_put<const BLOCK: usize>(bench: &Bench, bytes: usize) -> Result<Timing> {
    let (world, peer, count) = (bench.world, bench.peer, words(bytes).div_ceil(BLOCK));
    let (source, dest) = (bench.array(count * BLOCK)?, bench.array(2 * count * BLOCK)?);
    bench.alone(|batch| {
        fill(&source, batch.nonce);
        batch.time(|_| {
            world.ibput(&dest, &source, 2 * BLOCK, BLOCK, BLOCK, count, peer);
            world.quiet();
        });
        world.get(&dest, &dest, peer);
        let landed = |k| filled(dest.slice(2 * k * BLOCK..).slice(..BLOCK), batch.nonce + (k * BLOCK) as u64);
        batch.expect((0..count).all(landed));
    })
}
