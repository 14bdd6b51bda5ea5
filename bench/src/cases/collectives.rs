//! The collectives that move data. The size is that of one PE's contribution to one other.

use super::data::{Element, consume, fill, filled, rewrite, words};
use crate::{Batch, Bench, Timing};
use shmem::op::Operator;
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

pub fn sync(bench: &Bench, _: usize) -> Result<Timing> {
    bench.together(|batch| batch.time(|_| bench.world.sync()))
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
    add_up(bench, bytes, bench.pes, |dest, source| bench.world.sum_reduce(dest, source))
}

pub fn inscan(bench: &Bench, bytes: usize) -> Result<Timing> {
    add_up(bench, bytes, bench.me + 1, |dest, source| bench.world.sum_inscan(dest, source))
}

pub fn exscan(bench: &Bench, bytes: usize) -> Result<Timing> {
    add_up(bench, bytes, bench.me, |dest, source| bench.world.sum_exscan(dest, source))
}

/// Times a call that gives this PE the sum over the first `terms` PEs.
#[inline(always)]
fn add_up(
    bench: &Bench,
    bytes: usize,
    terms: usize,
    call: impl Fn(SymSlice<f64>, SymSlice<f64>),
) -> Result<Timing> {
    let (count, terms) = (words(bytes), terms as f64);
    let buffers = Buffers::new(bench, count, count)?;
    bench.together(|batch| {
        let nonce = batch.nonce as f64;
        (0..count).for_each(|k| buffers.source.at(k).write(nonce + (k + bench.me) as f64));
        let sums = buffers.time(bench, batch, &call);
        batch.expect(
            (0..count).all(|k| sums.at(k).read() == terms * (nonce + k as f64 + (terms - 1.0) / 2.0)),
        );
    })
}

/// Each PE gives one word more than the one before it.
pub fn collect(bench: &Bench, bytes: usize) -> Result<Timing> {
    let before = |pe: usize| (0..pe).map(|earlier| words(bytes) + earlier).sum::<usize>();
    let (source, mut all) = (bench.array(words(bytes) + bench.pes)?, Vec::new());
    bench.together(|batch| {
        let mine = source.slice(..words(bytes) + bench.me);
        fill(mine, batch.nonce + before(bench.me) as u64);
        bench.world.barrier_all();
        batch.time(|_| {
            rewrite(mine);
            bench.world.collect_into(&mut all, mine);
        });
        batch.expect(all.iter().copied().eq((batch.nonce..).take(before(bench.pes))));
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
    let total = words(bytes).saturating_mul(bench.pes);
    let buffers = Buffers::new(bench, total, total)?;
    bench.together(|batch| {
        number_blocks(bench, &buffers.source, batch.nonce);
        let all = buffers.time(bench, batch, |dest, source| bench.world.alltoall(dest, source));
        batch.expect(filled(all, batch.nonce + bench.me as u64));
    })
}

/// Scatters each block to every other word.
pub fn alltoalls(bench: &Bench, bytes: usize) -> Result<Timing> {
    let (count, total) = (words(bytes), words(bytes).saturating_mul(bench.pes));
    let buffers = Buffers::new(bench, total, total.saturating_mul(2))?;
    bench.together(|batch| {
        number_blocks(bench, &buffers.source, batch.nonce);
        let all = buffers.time(bench, batch, |dest, source| bench.world.alltoalls(dest, source, 2, 1, count));
        batch.expect((0..total).all(|k| all.at(2 * k).read() == batch.nonce + (bench.me + k) as u64));
    })
}

/// Fills the block for each PE so that what a PE receives counts up from the nonce plus its own number.
fn number_blocks(bench: &Bench, source: &SymArray<u64>, nonce: u64) {
    let count = source.len() / bench.pes;
    for pe in 0..bench.pes {
        fill(source.slice(pe * count..).slice(..count), nonce + (pe + bench.me * count) as u64);
    }
}

/// A reduction with any operator and type, checked against a fold over the PEs.
pub fn reduce<O: Operator<T> + Default, T: Element>(bench: &Bench, bytes: usize) -> Result<Timing> {
    let count = bytes / size_of::<T>();
    let buffers = Buffers::<T>::new(bench, count, count)?;
    // Each element has one large term and the rest are units, so floats stay exact in any order.
    let term = |nonce, pe, k| if k % bench.pes == pe { T::nth(nonce, k) } else { T::of(1) };
    bench.together(|batch| {
        let nonce = batch.nonce;
        (0..count).for_each(|k| buffers.source.at(k).write(term(nonce, bench.me, k)));
        let all = buffers.time(bench, batch, |dest, source| bench.world.reduce(O::default(), dest, source));
        let fold = |k| (0..bench.pes).map(|pe| term(nonce, pe, k)).reduce(|a, b| O::default().apply(a, b));
        batch.expect((0..count).all(|k| Some(all.at(k).read()) == fold(k)));
    })
}
