//! Puts and gets. PE 0 works on its peer, unless a case says otherwise.

use super::data::{fill, filled, words};
use crate::{Bench, Timing};
use shmem::Result;
use std::hint::black_box;

/// How many words a run of single puts cycles through.
pub const SLOTS: usize = 1024;

/// What any call costs, which through C is a good part of a small put.
pub fn empty_call(bench: &Bench, _: usize) -> Result<Timing> {
    bench.alone(|batch| {
        let mut sum = 0usize;
        batch.time(|_| sum = sum.wrapping_add(black_box(bench.world).n_pes()));
        batch.expect(sum == bench.pes.wrapping_mul(batch.calls));
    })
}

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

/// Every PE puts to the next.
pub fn p_rate_all(bench: &Bench, _: usize) -> Result<Timing> {
    let (world, next, array) = (bench.world, bench.next(), bench.array::<u64>(SLOTS)?);
    bench.together(|batch| {
        let (slots, nonce) = (array.slice(..SLOTS), batch.nonce);
        batch.time_until(
            move |i| world.p(slots.at(i % SLOTS), nonce + (i % SLOTS) as u64, next),
            || world.barrier_all(),
        );
        batch.expect(filled(slots.slice(..batch.calls.min(SLOTS)), nonce));
    })
}

pub fn g(bench: &Bench, _: usize) -> Result<Timing> {
    let (world, peer, array) = (bench.world, bench.peer, bench.array::<u64>(1)?);
    bench.alone(|batch| {
        let (word, mut sum) = (array.at(0), 0);
        world.p(word, batch.nonce, peer);
        world.quiet();
        let total = &mut sum;
        batch.time(move |_| *total += world.g(word, peer));
        batch.expect(sum == batch.nonce * batch.calls as u64);
    })
}

pub fn put(bench: &Bench, bytes: usize) -> Result<Timing> {
    put_shifted::<0>(bench, bytes)
}

/// The source starts a page, and `dest` is `SHIFT` words into one.
pub fn put_shifted<const SHIFT: usize>(bench: &Bench, bytes: usize) -> Result<Timing> {
    let (world, peer) = (bench.world, bench.peer);
    let (source, dest) = (bench.array(words(bytes))?, bench.array(words(bytes) + SHIFT)?);
    bench.alone(|batch| {
        let (source, dest) = (source.slice(..), dest.slice(SHIFT..));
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

/// The PE that this one streams to or from: PE 0 works on its peer and, with `both`, the peer on PE 0.
fn partner(bench: &Bench, both: bool) -> Option<usize> {
    (bench.me == 0 || both && bench.me == bench.peer).then(|| bench.peer - bench.me)
}

/// A stream of non-blocking puts, with one quiet.
pub fn put_stream<const BOTH: bool>(bench: &Bench, bytes: usize) -> Result<Timing> {
    let (world, source, dest) = (bench.world, bench.array(words(bytes))?, bench.array(words(bytes))?);
    bench.together(|batch| {
        let (source, dest) = (source.slice(..), dest.slice(..));
        fill(source, batch.nonce);
        world.barrier_all();
        let Some(pe) = partner(bench, BOTH) else { return };
        world.nonblocking(|scope| batch.time_until(move |_| scope.put(dest, source, pe), || world.quiet()));
        world.get(source, dest, pe);
        batch.expect(filled(source, batch.nonce));
    })
}

/// A stream of non-blocking gets, with one quiet.
pub fn get_stream<const BOTH: bool>(bench: &Bench, bytes: usize) -> Result<Timing> {
    let (world, source, dest) = (bench.world, bench.array(words(bytes))?, bench.array(words(bytes))?);
    bench.together(|batch| {
        let (source, dest) = (source.slice(..), dest.slice(..));
        fill(source, batch.nonce + bench.me as u64);
        world.barrier_all();
        let Some(pe) = partner(bench, BOTH) else { return };
        world.nonblocking(|scope| batch.time_until(move |_| scope.get(dest, source, pe), || world.quiet()));
        batch.expect(filled(dest, batch.nonce + pe as u64));
    })
}

/// Times a put, a computation of the same length, and both at once.
pub fn overlap(bench: &Bench, bytes: usize) -> Result<Timing> {
    const TRIAL: u64 = 1000;
    #[inline(never)]
    fn compute(steps: u64) {
        (0..steps).fold(1.0, |x: f64, _| black_box(x * 0.5 + 1.0));
    }
    let computing = |steps| bench.alone(|batch| batch.time(|_| compute(steps))).map(|timing| timing.median);

    let moving = put(bench, bytes)?.median;
    let steps = (moving / computing(TRIAL)? * TRIAL as f64) as u64;
    let computing = computing(steps)?;
    let (world, source, dest) = (bench.world, bench.array(words(bytes))?, bench.array(words(bytes))?);
    let both = bench.alone(|batch| {
        fill(&source, batch.nonce);
        batch.time(|_| {
            world.nonblocking(|scope| {
                scope.put(&dest, &source, bench.peer);
                compute(steps);
            });
        });
        world.get(&dest, &dest, bench.peer);
        batch.expect(filled(&dest, batch.nonce));
    })?;
    Ok(Timing { overlap: Some(((moving + computing - both.median) / moving).clamp(0.0, 1.0)), ..both })
}
