//! The symmetric allocator.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Blocks start and end on multiples of this: a cache line, so that two blocks never share one.
pub const GRANULE: usize = 64;

/// A best-fit allocator of offsets. The same calls give the same offsets on every PE, each takes
/// O(log n) steps, and it never touches the memory that it hands out.
#[derive(Debug)]
pub struct Allocator {
    /// Start to length, of the blocks in use.
    used: BTreeMap<usize, usize>,
    /// (length, start) of each gap below `top`. A gap runs from one used block to the next.
    gaps: BTreeSet<(usize, usize)>,
    /// The block freed last, which stays in `used` until the next call.
    freed: Option<Range<usize>>,
    /// (start, length, alignment) of the latest allocation, unless another block has changed since. Programs often
    /// free it and ask for the same again, and a search would then only find the same place.
    latest: Option<(usize, usize, usize)>,
    /// The end of the last block in `used`.
    top: usize,
    limit: usize,
}

impl Allocator {
    /// An allocator of the offsets below `limit`.
    pub fn new(limit: usize) -> Allocator {
        Allocator { used: BTreeMap::new(), gaps: BTreeSet::new(), freed: None, latest: None, top: 0, limit }
    }

    /// The end of the highest block in use, as of the latest allocation or resize.
    pub fn top(&self) -> usize {
        self.top
    }

    /// The bytes in use.
    pub fn in_use(&self) -> usize {
        self.used.values().sum::<usize>() - self.freed.as_ref().map_or(0, Range::len)
    }

    /// The rounded length of the block that starts at `start`.
    pub fn len_of(&self, start: usize) -> Option<usize> {
        self.used.get(&start).copied().filter(|&len| self.freed != Some(start..start + len))
    }

    /// Allocates `len` bytes at a multiple of `align`, a power of two.
    pub fn allocate(&mut self, len: usize, align: usize) -> Option<usize> {
        let (len, align) = (rounded(len)?, align.max(GRANULE));
        if let Some(block) = self.freed.take_if(|block| self.latest == Some((block.start, len, align))) {
            return Some(block.start);
        }
        self.settle();
        let fit = |room: Range<usize>| {
            let start = room.start.checked_next_multiple_of(align)?;
            (start.checked_add(len)? <= room.end).then_some((start, room))
        };
        // The tightest gap may be misaligned. One with room for any padding always fits.
        let gap = [len, len.saturating_add(align - GRANULE)].into_iter().find_map(|least| {
            self.gaps.range((least, 0)..).next().and_then(|&(room, start)| fit(start..start + room))
        });
        let (start, room) = gap.or_else(|| fit(self.top..self.limit))?;
        self.occupy(start..start + len, room);
        self.latest = Some((start, len, align));
        Some(start)
    }

    /// Frees the block at `start` and returns its length, or `None` if no block starts there.
    pub fn free(&mut self, start: usize) -> Option<usize> {
        let len = self.len_of(start)?;
        self.settle();
        self.freed = Some(start..start + len);
        self.latest.take_if(|latest| latest.0 != start);
        Some(len)
    }

    /// Joins the freed block to the room around it.
    fn settle(&mut self) {
        let Some(Range { start, end }) = self.freed.take() else { return };
        self.used.remove(&start);
        let room = self.room_around(start);
        self.forget_gap(room.start..start);
        if end == self.top {
            self.top = room.start;
        } else {
            self.forget_gap(end..room.end);
            self.note_gap(room);
        }
    }

    /// Changes the length of the block at `start` without moving it, if there is room.
    pub fn resize(&mut self, start: usize, len: usize) -> bool {
        let Some(end) = rounded(len).and_then(|len| start.checked_add(len)) else { return false };
        self.settle();
        if end > self.room_around(start).end || self.free(start).is_none() {
            return false;
        }
        self.settle();
        self.occupy(start..end, self.room_around(start));
        self.latest = None;
        true
    }

    /// From the end of the block before `start` to the start of the block after it, or to the limit.
    fn room_around(&self, start: usize) -> Range<usize> {
        let before = self.used.range(..start).next_back().map_or(0, |(start, len)| start + len);
        before..self.used.range(start + 1..).next().map_or(self.limit, |(&start, _)| start)
    }

    /// Takes `block` out of `room`, which is a whole gap or everything above `top`.
    fn occupy(&mut self, block: Range<usize>, room: Range<usize>) {
        if room.start == self.top {
            self.top = block.end;
        } else {
            self.forget_gap(room.clone());
            self.note_gap(block.end..room.end);
        }
        self.note_gap(room.start..block.start);
        self.used.insert(block.start, block.len());
    }

    fn note_gap(&mut self, gap: Range<usize>) {
        if !gap.is_empty() {
            self.gaps.insert((gap.len(), gap.start));
        }
    }

    fn forget_gap(&mut self, gap: Range<usize>) {
        if !gap.is_empty() {
            self.gaps.remove(&(gap.len(), gap.start));
        }
    }
}

fn rounded(len: usize) -> Option<usize> {
    len.max(1).checked_next_multiple_of(GRANULE)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    const CELLS: usize = 256;

    /// The owner of each granule.
    struct Model([Option<usize>; CELLS]);

    impl Model {
        fn cells(&mut self, start: usize, len: usize) -> Option<&mut [Option<usize>]> {
            self.0.get_mut(start / GRANULE..(start + len).div_ceil(GRANULE))
        }

        fn release(&mut self, start: usize) {
            self.0.iter_mut().filter(|owner| **owner == Some(start)).for_each(|owner| *owner = None);
        }

        fn has_run(&self, len: usize) -> bool {
            self.0.split(Option::is_some).any(|run| run.len() * GRANULE >= len)
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..Default::default() })]

        #[test]
        fn it_agrees_with_a_map_of_granules(
            steps in prop::collection::vec((0..4, prop_oneof![1..200usize, 1..3000usize], 0..11u32, any::<prop::sample::Index>()), 0..120),
        ) {
            let (mut heap, mut model, mut live) = (Allocator::new(CELLS * GRANULE), Model([None; CELLS]), vec![]);
            for (action, len, shift, pick) in steps {
                if action < 2 || live.is_empty() {
                    let align = 1 << shift;
                    let Some(start) = heap.allocate(len, align) else {
                        prop_assert!(!model.has_run(len + align.saturating_sub(GRANULE)));
                        continue;
                    };
                    prop_assert_eq!(start % align, 0);
                    for owner in model.cells(start, len).unwrap() {
                        prop_assert_eq!(owner.replace(start), None);
                    }
                    live.push(start);
                } else if action == 2 {
                    let start = live.swap_remove(pick.index(live.len()));
                    prop_assert!(heap.free(start).is_some() && heap.free(start).is_none());
                    model.release(start);
                } else {
                    let start = *pick.get(&live);
                    let free = |owner: &Option<usize>| owner.is_none_or(|owner| owner == start);
                    let fits = model.cells(start, len).is_some_and(|cells| cells.iter().all(free));
                    prop_assert_eq!(heap.resize(start, len), fits);
                    if fits {
                        model.release(start);
                        model.cells(start, len).unwrap().fill(Some(start));
                    }
                }
                prop_assert_eq!(heap.in_use(), model.0.iter().flatten().count() * GRANULE);
            }
            for start in live {
                heap.free(start);
            }
            prop_assert_eq!(heap.allocate(CELLS * GRANULE, 1), Some(0));
            prop_assert!(heap.gaps.is_empty());
        }

        #[test]
        fn putting_off_a_free_moves_no_block(
            steps in prop::collection::vec((0..5, 1..200usize, 6..8u32, any::<prop::sample::Index>()), 0..60),
        ) {
            let ([mut heap, mut prompt], mut live) = ([CELLS * GRANULE; 2].map(Allocator::new), vec![]);
            for (action, len, shift, pick) in steps {
                if action < 2 || live.is_empty() {
                    let start = heap.allocate(len, 1 << shift);
                    prop_assert_eq!(start, prompt.allocate(len, 1 << shift));
                    live.extend(start);
                } else if action < 4 {
                    let start = live.remove(pick.index(live.len()));
                    prop_assert_eq!(heap.free(start), prompt.free(start));
                    prompt.settle();
                } else {
                    let start = *pick.get(&live);
                    prop_assert_eq!(heap.resize(start, len), prompt.resize(start, len));
                }
            }
        }
    }

    #[test]
    fn a_small_block_does_not_split_an_emptied_heap() {
        let mut heap = Allocator::new(100 << 20);
        for start in [50 << 20, 8].map(|len| heap.allocate(len, 1).unwrap()) {
            heap.free(start);
        }
        assert_eq!([4, 80 << 20].map(|len| heap.allocate(len, 1)), [Some(0), Some(GRANULE)]);
    }

    #[test]
    fn sizes_that_overflow_are_refused() {
        let mut heap = Allocator::new(1 << 20);
        let start = heap.allocate(1, 1).unwrap();
        assert_eq!(heap.allocate(usize::MAX, 1), None);
        assert_eq!(heap.allocate(64, 1 << (usize::BITS - 1)), None);
        assert!(!heap.resize(start, usize::MAX - 100));
    }
}
