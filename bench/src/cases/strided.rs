//! Strided transfers of blocks of `BLOCK` elements, which are dense on PE 0 and a block apart on its peer.

use super::data::Element;
use crate::{Bench, Timing};
use shmem::Result;

/// Where element `k` of the dense side is on the sparse one.
fn spread<const BLOCK: usize>(k: usize) -> usize {
    k + k / BLOCK * BLOCK
}

pub fn put<T: Element, const BLOCK: usize>(bench: &Bench, bytes: usize) -> Result<Timing> {
    let (world, peer, len) = (bench.world, bench.peer, bytes / size_of::<T>());
    let (dense, sparse) = (bench.array(len)?, bench.array(2 * len)?);
    bench.alone(|batch| {
        (0..len).for_each(|k| dense.at(k).write(T::nth(batch.nonce, k)));
        batch.time(|_| {
            world.ibput(&sparse, &dense, 2 * BLOCK, BLOCK, BLOCK, len / BLOCK, peer);
            world.quiet();
        });
        world.get(&sparse, &sparse, peer);
        batch.expect((0..len).all(|k| sparse.at(spread::<BLOCK>(k)).read() == T::nth(batch.nonce, k)));
    })
}

pub fn get<T: Element, const BLOCK: usize>(bench: &Bench, bytes: usize) -> Result<Timing> {
    let (world, peer, len) = (bench.world, bench.peer, bytes / size_of::<T>());
    let (dense, sparse) = (bench.array(len)?, bench.array(2 * len)?);
    bench.alone(|batch| {
        (0..len).for_each(|k| sparse.at(spread::<BLOCK>(k)).write(T::nth(batch.nonce, k)));
        world.put(&sparse, &sparse, peer);
        world.quiet();
        batch.time(|_| world.ibget(&dense, &sparse, BLOCK, 2 * BLOCK, BLOCK, len / BLOCK, peer));
        batch.expect((0..len).all(|k| dense.at(k).read() == T::nth(batch.nonce, k)));
    })
}
