//! Contexts, and threads. PE 0 adds to words on its peer.

use crate::{Batch, Bench, Timing};
use shmem::kind::Writes;
use shmem::{Context, Result, SymCell};
use std::sync::Barrier;
use std::thread;

/// One of two threads that make the same calls.
pub struct Worker<'a> {
    batch: &'a mut Batch,
    /// 0 or 1.
    pub number: usize,
    both: &'a Barrier,
}

impl Worker<'_> {
    /// The threads meet after the clock starts and before it stops, so each one's time covers both's work.
    #[inline(always)]
    pub fn time(self, call: impl Fn(), finish: impl FnOnce()) {
        self.batch.time_until(
            |i| {
                if i == 0 {
                    self.both.wait();
                }
                call();
            },
            || {
                finish();
                self.both.wait();
            },
        );
    }

    #[inline(always)]
    fn add<'a, K: Writes<'a>>(self, context: &Context<K>, words: [SymCell<'a, u64>; 2], pe: usize) {
        let word = words[self.number];
        self.time(move || context.atomic_inc(word, pe), || context.quiet());
    }
}

pub fn two_threads(batch: &mut Batch, work: impl Fn(Worker) + Sync) {
    let (both, mut twin) = (&Barrier::new(2), batch.clone());
    thread::scope(|threads| {
        threads.spawn(|| work(Worker { batch: &mut twin, number: 1, both }));
        work(Worker { batch, number: 0, both });
    });
}

/// Each of two threads has a word, and `work` must add one to it for each call.
fn count(bench: &Bench, work: impl Fn(&mut Batch, [SymCell<u64>; 2])) -> Result<Timing> {
    let (world, peer, array) = (bench.world, bench.peer, bench.array::<u64>(64)?);
    bench.alone(|batch| {
        let words = [array.at(0), array.at(32)];
        words.iter().for_each(|&word| _ = world.atomic_swap(word, 0, peer));
        work(batch, words);
        batch.expect(words.map(|word| world.atomic_fetch(word, peer)) == [batch.calls as u64; 2]);
    })
}

pub fn on_default(bench: &Bench, _: usize) -> Result<Timing> {
    let (default, peer) = (bench.world.context(), bench.peer);
    count(bench, |batch, words| two_threads(batch, |worker| worker.add(default, words, peer)))
}

pub fn on_shared(bench: &Bench, _: usize) -> Result<Timing> {
    let peer = bench.peer;
    count(bench, |batch, words| {
        bench.world.with_shared(|shared| two_threads(batch, |worker| worker.add(shared, words, peer)));
    })
}

pub fn on_private(bench: &Bench, _: usize) -> Result<Timing> {
    let (default, peer) = (bench.world.context(), bench.peer);
    count(bench, |batch, words| {
        two_threads(batch, |worker| default.with_private(|private| worker.add(private, words, peer)));
    })
}

/// Creates a context, makes one put on it, and destroys it.
pub fn create(bench: &Bench, _: usize) -> Result<Timing> {
    let (world, peer, array) = (bench.world, bench.peer, bench.array::<u64>(1)?);
    bench.alone(|batch| {
        let (word, nonce) = (array.at(0), batch.nonce);
        batch.time(|i| world.with_private(|private| private.p(word, nonce + i as u64, peer)));
        batch.expect(world.g(word, peer) == batch.last());
    })
}
