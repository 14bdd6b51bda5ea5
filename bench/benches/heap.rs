//! The symmetric allocator, address translation and the remote key cache.

use std::hint::black_box;
use std::ptr;
use std::time::Duration;

use criterion::Criterion;
use memheap::{Allocator, GRANULE, KeyCache, MAX_SEGMENTS, Region, RemoteKey};

/// An allocator with `blocks` blocks of mixed sizes, and a gap after each.
fn fragmented(blocks: usize) -> Allocator {
    let mut allocator = Allocator::new(1 << 30);
    let starts: Vec<_> =
        (0..2 * blocks).map(|k| allocator.allocate((1 + k % 61) * GRANULE, GRANULE).expect("room")).collect();
    starts.iter().step_by(2).for_each(|&start| _ = allocator.free(start));
    allocator
}

/// The times should grow with the logarithm of the number of blocks.
fn allocator(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("allocator");
    for blocks in [1, 1000, 100_000] {
        let mut allocator = fragmented(blocks);
        for (name, align) in [("allocate_free", GRANULE), ("allocate_free_aligned", 4096)] {
            group.bench_function(format!("{name}/{blocks}"), |bencher| {
                bencher.iter(|| {
                    let start = allocator.allocate(black_box(1000), align).expect("room");
                    allocator.free(start)
                });
            });
        }
        let start = allocator.allocate(2 * GRANULE, GRANULE).expect("room");
        group.bench_function(format!("shrink_grow/{blocks}"), |bencher| {
            bencher
                .iter(|| assert!(allocator.resize(start, GRANULE) && allocator.resize(start, 2 * GRANULE)));
        });
    }
}

fn translation(criterion: &mut Criterion) {
    let (region, base, len) = (Region::new(), ptr::without_provenance_mut::<u8>(1 << 28), 1 << 20);
    region.set(base, len, 0);
    let mut group = criterion.benchmark_group("translation");
    for (name, address) in [("inside", base.wrapping_add(len / 2)), ("outside", base.wrapping_add(len))] {
        group.bench_function(name, |bencher| bencher.iter(|| region.offset_of(black_box(address), 8)));
    }
}

/// Visits the PEs in a scattered order, so that large jobs show the cost of the table's cache misses.
fn key_cache(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("key_cache");
    for pes in [2, 1024, 65_536] {
        let cache = KeyCache::new(pes);
        (0..pes).for_each(|pe| cache.insert(pe, 0, RemoteKey { base: 1 << 40, rkey: pe as u32 }));
        for (name, segment) in [("hit", 0), ("miss", MAX_SEGMENTS - 1)] {
            let mut pe = 0;
            group.bench_function(format!("{name}/{pes}"), |bencher| {
                bencher.iter(|| {
                    pe = (pe + 40_503) & (pes - 1);
                    cache.get(pe, black_box(segment))
                });
            });
        }
    }
}

fn main() {
    let criterion = &mut Criterion::default()
        .warm_up_time(Duration::from_millis(50))
        .measurement_time(Duration::from_millis(200))
        .sample_size(20)
        .nresamples(2000)
        .configure_from_args();
    allocator(criterion);
    translation(criterion);
    key_cache(criterion);
}
