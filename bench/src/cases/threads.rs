//! Contexts, and threads. PE 0 adds to words on its peer.

use crate::{Batch, Bench, Timing};
use shmem::kind::Writes;
use shmem::{Context, Result, SymCell};
use std::sync::Barrier;
use std::thread;

/// Runs `work(batch, thread, meet)` on two threads at once. The first one's time counts, and includes the
/// second's if each calls `meet` when it has finished.
pub fn two_threads(batch: &mut Batch, work: impl Fn(&mut Batch, usize, &dyn Fn()) + Sync) {
    let (both, mut twin) = (Barrier::new(2), batch.clone());
    let run = |batch: &mut Batch, thread| {
        both.wait();
        work(batch, thread, &|| _ = both.wait());
    };
    thread::scope(|threads| {
        threads.spawn(|| run(&mut twin, 1));
        run(batch, 0);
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

#[inline(always)]
fn add<'a, K: Writes<'a>>(
    batch: &mut Batch,
    on: &Context<K>,
    word: SymCell<'a, u64>,
    pe: usize,
    meet: &dyn Fn(),
) {
    batch.time_until(
        move |_| on.atomic_inc(word, pe),
        || {
            on.quiet();
            meet();
        },
    );
}

pub fn on_default(bench: &Bench, _: usize) -> Result<Timing> {
    let (default, peer) = (bench.world.context(), bench.peer);
    count(bench, |batch, words| {
        two_threads(batch, |batch, thread, meet| add(batch, default, words[thread], peer, meet))
    })
}

pub fn on_shared(bench: &Bench, _: usize) -> Result<Timing> {
    let peer = bench.peer;
    count(bench, |batch, words| {
        bench.world.with_shared(|shared| {
            two_threads(batch, |batch, thread, meet| add(batch, shared, words[thread], peer, meet));
        });
    })
}

pub fn on_private(bench: &Bench, _: usize) -> Result<Timing> {
    let (default, peer) = (bench.world.context(), bench.peer);
    count(bench, |batch, words| {
        two_threads(batch, |batch, thread, meet| {
            default.with_private(|private| add(batch, private, words[thread], peer, meet));
        });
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
