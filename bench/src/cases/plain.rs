//! The cases' work as plain loops on private memory, with the fences and barriers that the calls imply.
//!
//! No data passes between cores here, so a case whose peer reads what it wrote costs more on any library.

use super::atomics::{TABLE, WINDOW, random_places};
use super::data::{Element, each_line, words};
use super::threads::two_threads;
use super::transfer::SLOTS;
use super::waits::{EVERY_WORD, Matches, ONE_WORD, SOME_WORDS};
use crate::{Bench, Timing};
use shmem::Result;
use shmem::op::{Operator, Sum};
use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, fence};

/// What a quiet does on one node. It pairs with nothing here: only its cost matters.
#[inline(always)]
fn complete() {
    fence(SeqCst);
}

fn counters(len: usize) -> Vec<AtomicU64> {
    (0..len).map(|_| AtomicU64::new(1)).collect()
}

#[inline(always)]
fn alone(bench: &Bench, mut call: impl FnMut(usize)) -> Result<Timing> {
    bench.alone(|batch| batch.time(&mut call))
}

/// Every PE calls `work` between `before` barriers and one more.
#[inline(always)]
fn collective(bench: &Bench, before: usize, mut work: impl FnMut()) -> Result<Timing> {
    bench.together(|batch| {
        batch.time(|_| {
            (0..before).for_each(|_| bench.world.sync());
            work();
            bench.world.sync();
        });
    })
}

/// Reads and writes each cache line, as the cases do with their sources and results.
#[inline(always)]
fn touch<T: Copy>(data: &mut [T]) {
    each_line::<T>(data.len(), |k| data[k] = black_box(data[k]));
}

pub fn store<const COMPLETE: bool>(bench: &Bench, _: usize) -> Result<Timing> {
    let slots = counters(SLOTS);
    let slots = black_box(&slots[..]);
    alone(bench, |i| {
        slots[i % SLOTS].store(i as u64, Relaxed);
        if COMPLETE {
            complete();
        }
    })
}

pub fn load(bench: &Bench, _: usize) -> Result<Timing> {
    let word = AtomicU64::new(1);
    alone(bench, |_| _ = black_box(black_box(&word).load(Relaxed)))
}

pub fn copy<const COMPLETE: bool>(bench: &Bench, bytes: usize) -> Result<Timing> {
    let (source, mut dest) = (vec![1u8; bytes], vec![1; bytes]);
    alone(bench, |_| {
        black_box(&mut dest[..]).copy_from_slice(black_box(&source));
        if COMPLETE {
            complete();
        }
    })
}

/// Copies blocks, with a block's length and the strides known only at run time.
#[inline(always)]
fn blocks<T: Copy>(dest: &mut [T], source: &[T], strides: [usize; 2], block: usize) {
    let (dest, source, [dest_stride, source_stride]) = black_box((dest, source, strides));
    if block == 1 {
        for k in 0..(dest.len() / dest_stride).min(source.len() / source_stride) {
            dest[k * dest_stride] = source[k * source_stride];
        }
    } else {
        let block = black_box(block);
        for (dest, source) in dest.chunks_mut(dest_stride).zip(source.chunks(source_stride)) {
            dest[..block].copy_from_slice(&source[..block]);
        }
    }
}

pub fn scatter<T: Element, const BLOCK: usize>(bench: &Bench, bytes: usize) -> Result<Timing> {
    let dense = vec![T::of(1); bytes / size_of::<T>()];
    let mut sparse = dense.repeat(2);
    alone(bench, |_| {
        blocks(&mut sparse, &dense, [2 * BLOCK, BLOCK], BLOCK);
        complete();
    })
}

pub fn gather<T: Element, const BLOCK: usize>(bench: &Bench, bytes: usize) -> Result<Timing> {
    let mut dense = vec![T::of(1); bytes / size_of::<T>()];
    let sparse = dense.repeat(2);
    alone(bench, |_| blocks(&mut dense, &sparse, [BLOCK, 2 * BLOCK], BLOCK))
}

pub fn atomic(bench: &Bench, _: usize) -> Result<Timing> {
    let word = AtomicU64::new(1);
    let word = black_box(&word);
    alone(bench, |_| _ = black_box(word.fetch_add(1, Relaxed)))
}

pub fn atomic_window(bench: &Bench, _: usize) -> Result<Timing> {
    let words = counters(WINDOW);
    alone(bench, |_| {
        black_box(&words).iter().for_each(|word| _ = black_box(word.fetch_add(1, Relaxed)));
        complete();
    })
}

pub fn random_update(bench: &Bench, _: usize) -> Result<Timing> {
    let (table, mut next) = (counters(TABLE), random_places(1, bench.pes));
    bench.together(|batch| {
        batch.time_until(|_| _ = table[next().0].fetch_add(1, Relaxed), || bench.world.sync());
    })
}

pub fn mutex(bench: &Bench, _: usize) -> Result<Timing> {
    let mutex = Mutex::new(());
    alone(bench, |_| {
        let _held = black_box(&mutex).lock();
        complete();
    })
}

pub fn threads(bench: &Bench, _: usize) -> Result<Timing> {
    let words = counters(64);
    bench.alone(|batch| {
        two_threads(batch, |worker| {
            let word = &words[32 * worker.number];
            worker.time(|| _ = word.fetch_add(1, Relaxed), complete);
        });
    })
}

pub fn context(bench: &Bench, _: usize) -> Result<Timing> {
    alone(bench, |i| {
        black_box(Box::new(i));
        complete();
    })
}

/// Two copies, one after the other, each followed by a barrier for the signal.
pub fn round_trip(bench: &Bench, bytes: usize) -> Result<Timing> {
    let (source, mut dest) = (vec![1u8; bytes], vec![1; bytes]);
    bench.together(|batch| {
        batch.time(|_| {
            for sender in [0, bench.peer] {
                if bench.me == sender {
                    black_box(&mut dest[..]).copy_from_slice(&source);
                    touch(&mut dest);
                }
                bench.world.sync();
            }
        });
    })
}

#[inline(always)]
fn search<R>(
    bench: &Bench,
    bytes: usize,
    matches: Matches,
    find: impl Fn(&[AtomicU64]) -> R,
) -> Result<Timing> {
    let array: Vec<_> = (0..words(bytes)).map(|k| AtomicU64::new(matches(k, words(bytes)).into())).collect();
    alone(bench, |_| _ = black_box(find(black_box(&array))))
}

fn is_set(word: &AtomicU64) -> bool {
    word.load(Relaxed) > 0
}

pub fn all(bench: &Bench, bytes: usize) -> Result<Timing> {
    search(bench, bytes, EVERY_WORD, |words| words.iter().all(is_set))
}

pub fn any(bench: &Bench, bytes: usize) -> Result<Timing> {
    search(bench, bytes, ONE_WORD, |words| words.iter().position(is_set))
}

pub fn some(bench: &Bench, bytes: usize) -> Result<Timing> {
    search(bench, bytes, SOME_WORDS, |words| Vec::from_iter((0..words.len()).filter(|&k| is_set(&words[k]))))
}

/// The case has a barrier of its own.
pub fn broadcast(bench: &Bench, bytes: usize) -> Result<Timing> {
    let (source, mut dest) = (vec![1u8; bytes], vec![1; bytes]);
    collective(bench, 2, || {
        black_box(&mut dest[..]).copy_from_slice(&source);
        touch(&mut dest);
    })
}

/// Copies a block for each PE, to every `STRIDE`th word.
pub fn exchange<const STRIDE: usize>(bench: &Bench, bytes: usize) -> Result<Timing> {
    let mut source = vec![1u64; words(bytes) * bench.pes];
    let mut dest = source.repeat(STRIDE);
    collective(bench, 1, || {
        touch(&mut source);
        match STRIDE {
            1 => black_box(&mut dest[..]).copy_from_slice(&source),
            _ => blocks(&mut dest, &source, [STRIDE, 1], 1),
        }
        touch(&mut dest);
    })
}

/// Copies one block once for each PE.
pub fn concatenate(bench: &Bench, bytes: usize) -> Result<Timing> {
    let mut source = vec![1u8; bytes];
    let mut dest = source.repeat(bench.pes);
    collective(bench, 1, || {
        touch(&mut source);
        black_box(&mut dest[..]).chunks_exact_mut(bytes).for_each(|block| block.copy_from_slice(&source));
        touch(&mut dest);
    })
}

/// Combines an array for each of the first `terms` PEs.
fn fold<O: Operator<T> + Default, T: Element>(bench: &Bench, bytes: usize, terms: usize) -> Result<Timing> {
    let mut dest = vec![T::of(1); bytes / size_of::<T>()];
    let mut sources = vec![dest.clone(); terms.max(1)];
    collective(bench, 1, || {
        touch(&mut sources[0]);
        dest.copy_from_slice(&sources[0]);
        for source in black_box(&sources[1..]) {
            dest.iter_mut().zip(source).for_each(|(total, &term)| *total = O::default().apply(*total, term));
        }
        touch(&mut dest);
    })
}

pub fn reduce<O: Operator<T> + Default, T: Element>(bench: &Bench, bytes: usize) -> Result<Timing> {
    fold::<O, T>(bench, bytes, bench.pes)
}

pub fn scan<const INCLUSIVE: bool>(bench: &Bench, bytes: usize) -> Result<Timing> {
    fold::<Sum, f64>(bench, bytes, bench.me + usize::from(INCLUSIVE))
}

/// Allocating ends in a barrier, and freeing starts with one.
pub fn alloc(bench: &Bench, bytes: usize) -> Result<Timing> {
    let mut block = vec![1u8; bytes];
    collective(bench, 1, || {
        black_box(Box::new(bytes));
        black_box(&mut block[..]).fill(0);
    })
}

/// Lists the members of `TEAMS` teams, with a barrier to make each and one to destroy it.
pub fn split<const TEAMS: usize>(bench: &Bench, _: usize) -> Result<Timing> {
    collective(bench, 2 * TEAMS - 1, || (0..TEAMS).for_each(|_| _ = black_box(Vec::from_iter(0..bench.pes))))
}
