//! Signals, and waits.

use super::data::{consume, fill, filled, words};
use crate::{Batch, Bench, Timing};
use shmem::{Cmp, Result, Signal, SymCell, SymSlice};

/// Times round trips between PE 0 and its peer. `send(count, pe)` must raise `pe`'s `flag` to `count`.
#[inline(always)]
fn round_trips(
    bench: &Bench,
    batch: &mut Batch,
    flag: SymCell<u64>,
    send: impl Fn(u64, usize),
    use_it: impl Fn(),
) {
    let (world, peer, first) = (bench.world, bench.peer, flag.read() + 1);
    let receive = |count| {
        world.wait_until(flag, Cmp::Ge, count);
        use_it();
    };
    world.barrier_all();
    if bench.me == 0 {
        batch.time(|i| {
            send(first + i as u64, peer);
            receive(first + i as u64);
        });
        batch.expect(flag.read() == first + batch.calls as u64 - 1);
    } else if bench.me == peer {
        batch.time(|i| {
            receive(first + i as u64);
            send(first + i as u64, 0);
        });
    }
}

pub fn ping_pong(bench: &Bench, _: usize) -> Result<Timing> {
    let array = bench.array(1)?;
    let flag = array.at(0);
    bench.together(|batch| round_trips(bench, batch, flag, |count, pe| bench.world.p(flag, count, pe), || ()))
}

pub fn signal_add(bench: &Bench, _: usize) -> Result<Timing> {
    let array = bench.array(1)?;
    let flag = array.at(0);
    let send = |_, pe| bench.world.signal(flag, Signal::Add(1), pe);
    bench.together(|batch| round_trips(bench, batch, flag, send, || ()))
}

/// Each side reads the data that arrives.
pub fn put_signal(bench: &Bench, bytes: usize) -> Result<Timing> {
    let (source, dest, array) = (bench.array(words(bytes))?, bench.array(words(bytes))?, bench.array(1)?);
    let (source, dest, flag) = (source.slice(..), dest.slice(..), array.at(0));
    let send = |count, pe| bench.world.put_signal(dest, source, flag, Signal::Set(count), pe);
    bench.together(|batch| {
        fill(source, batch.nonce + bench.me as u64);
        round_trips(bench, batch, flag, send, || consume(dest));
        batch.expect(bench.me != 0 || filled(dest, batch.nonce + bench.peer as u64));
    })
}

/// Which words of an array meet the condition, which is that a word is above zero.
pub type Matches = fn(usize, usize) -> bool;
pub const EVERY_WORD: Matches = |_, _| true;
pub const ONE_WORD: Matches = |k, len| k == len / 2;
pub const SOME_WORDS: Matches = |k, _| k % 64 == 0;

/// Times a search of an array in which the condition already holds, and checks it against the matches' indices.
#[inline(always)]
fn search<R: PartialEq>(
    bench: &Bench,
    bytes: usize,
    matches: Matches,
    call: impl Fn(SymSlice<u64>) -> R,
    answer: impl Fn(Vec<usize>) -> R,
) -> Result<Timing> {
    let (len, array) = (words(bytes), bench.array(words(bytes))?);
    (0..len).for_each(|k| array.at(k).write(matches(k, len).into()));
    let answer = Some(answer((0..len).filter(|&k| matches(k, len)).collect()));
    bench.alone(|batch| {
        let mut found = None;
        batch.time(|_| found = Some(call(array.slice(..))));
        batch.expect(found == answer);
    })
}

pub fn test_all(bench: &Bench, bytes: usize) -> Result<Timing> {
    search(bench, bytes, EVERY_WORD, |words| bench.world.test_all(words, Cmp::Gt, 0), |_| true)
}

pub fn test_any(bench: &Bench, bytes: usize) -> Result<Timing> {
    search(bench, bytes, ONE_WORD, |words| bench.world.test_any(words, Cmp::Gt, 0), |mut all| all.pop())
}

pub fn test_some(bench: &Bench, bytes: usize) -> Result<Timing> {
    search(bench, bytes, SOME_WORDS, |words| bench.world.test_some(words, Cmp::Gt, 0), |all| all)
}

pub fn wait_all(bench: &Bench, bytes: usize) -> Result<Timing> {
    search(bench, bytes, EVERY_WORD, |words| bench.world.wait_until_all(words, Cmp::Gt, 0), drop)
}

pub fn wait_any(bench: &Bench, bytes: usize) -> Result<Timing> {
    search(bench, bytes, ONE_WORD, |words| bench.world.wait_until_any(words, Cmp::Gt, 0), |mut all| all.pop())
}

pub fn wait_some(bench: &Bench, bytes: usize) -> Result<Timing> {
    search(bench, bytes, SOME_WORDS, |words| bench.world.wait_until_some(words, Cmp::Gt, 0), |all| all)
}
