//! The collectives that move data. The size is that of one PE's contribution to one other.

use super::data::{consume, fill, filled, rewrite, words};
use crate::{Batch, Bench, Timing};
use shmem::{Pod, Result, SymArray, SymSlice};

/// A source and two destinations. Calls alternate between those, since a peer may still be inside the last.
pub struct Buffers<'w, T> {
    pub source: SymArray<'w, T>,
    dests: [SymArray<'w, T>; 2],
}

impl<'w, T: Pod> Buffers<'w, T> {
    pub fn new(bench: &Bench<'w>, source: usize, dest: usize) -> Result<Self> {
        Ok(Buffers { source: bench.array(source)?, dests: [bench.array(dest)?, bench.array(dest)?] })
    }

    /// Times `call(dest, source)` between writing the source and reading the result. Returns the last result.
    #[inline(always)]
    pub fn time(
        &self,
        bench: &Bench,
        batch: &mut Batch,
        call: impl Fn(SymSlice<T>, SymSlice<T>),
    ) -> SymSlice<'_, T> {
        let (source, dests) = (self.source.slice(..), self.dests.each_ref().map(SymSlice::from));
        bench.world.barrier_all();
        batch.time(|i| {
            rewrite(source);
            call(dests[i & 1], source);
            consume(dests[i & 1]);
        });
        dests[(batch.calls - 1) & 1]
    }
}

pub fn barrier(bench: &Bench, _: usize) -> Result<Timing> {
    bench.together(|batch| batch.time(|_| bench.world.barrier_all()))
}

/// A barrier follows each call, or the root would run ahead.
pub fn broadcast(bench: &Bench, bytes: usize) -> Result<Timing> {
    let (world, is_root) = (bench.world, bench.me == 0);
    let (source, dest) = (bench.array(words(bytes))?, bench.array(words(bytes))?);
    bench.together(|batch| {
        let (source, dest) = (source.slice(..), dest.slice(..));
        fill(source, batch.nonce + bench.me as u64);
        world.barrier_all();
        batch.time(|_| {
            if is_root {
                rewrite(source);
            }
            world.broadcast(dest, source, 0);
            if !is_root {
                consume(dest);
            }
            world.barrier_all();
        });
        batch.expect(filled(dest, batch.nonce));
    })
}

pub fn sum(bench: &Bench, bytes: usize) -> Result<Timing> {
    let (count, pes) = (words(bytes), bench.pes as f64);
    let buffers = Buffers::<f64>::new(bench, count, count)?;
    bench.together(|batch| {
        let nonce = batch.nonce as f64;
        (0..count).for_each(|k| buffers.source.at(k).write(nonce + (k + bench.me) as f64));
        let sums = buffers.time(bench, batch, |dest, source| bench.world.sum_reduce(dest, source));
        batch.expect((0..count).all(|k| sums.at(k).read() == pes * (nonce + k as f64 + (pes - 1.0) / 2.0)));
    })
}

pub fn fcollect(bench: &Bench, bytes: usize) -> Result<Timing> {
    let count = words(bytes);
    let buffers = Buffers::new(bench, count, count.saturating_mul(bench.pes))?;
    bench.together(|batch| {
        fill(&buffers.source, batch.nonce + (bench.me * count) as u64);
        let all = buffers.time(bench, batch, |dest, source| bench.world.fcollect(dest, source));
        batch.expect(filled(all, batch.nonce));
    })
}

pub fn alltoall(bench: &Bench, bytes: usize) -> Result<Timing> {
    let (count, total) = (words(bytes), words(bytes).saturating_mul(bench.pes));
    let buffers = Buffers::new(bench, total, total)?;
    bench.together(|batch| {
        for pe in 0..bench.pes {
            let block = buffers.source.slice(pe * count..).slice(..count);
            fill(block, batch.nonce + (pe + bench.me * count) as u64);
        }
        let all = buffers.time(bench, batch, |dest, source| bench.world.alltoall(dest, source));
        batch.expect(filled(all, batch.nonce + bench.me as u64));
    })
}
