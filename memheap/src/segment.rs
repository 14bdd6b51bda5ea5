//! Segments: the pieces of the symmetric address space that peers may reach.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

/// The most segments a PE can have. Each heap segment is at least a quarter as large as the heap before
/// it, so the address space runs out first.
pub const MAX_SEGMENTS: usize = 96;

/// A range of symmetric offsets, and where this PE has it. `index`, `start` and `len` are equal on all PEs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Its place in the table, below [`MAX_SEGMENTS`].
    pub index: usize,
    /// Its first symmetric offset.
    pub start: usize,
    /// Its size in bytes.
    pub len: usize,
    /// Its address in this process.
    pub base: *mut u8,
}

// SAFETY: the pointer is only a description; whoever uses it answers for that.
unsafe impl Send for Segment {}
// SAFETY: as for `Send`.
unsafe impl Sync for Segment {}

impl Segment {
    /// The offset just past it.
    pub fn end(&self) -> usize {
        self.start + self.len
    }
}

#[derive(Default)]
struct Entry {
    start: AtomicUsize,
    len: AtomicUsize,
    base: AtomicPtr<u8>,
}

/// This PE's segments. One thread at a time changes the table, and any thread reads it without a lock.
pub struct Segments {
    entries: [Entry; MAX_SEGMENTS],
    /// Stored with `Release` after an entry is filled, and loaded with `Acquire` before one is read.
    count: AtomicUsize,
}

impl Default for Segments {
    fn default() -> Self {
        Segments { entries: std::array::from_fn(|_| Entry::default()), count: AtomicUsize::new(0) }
    }
}

impl Segments {
    /// Adds a segment. Segments that touch in offsets must touch in addresses too.
    ///
    /// # Panics
    /// If the table is full.
    pub fn push(&self, start: usize, len: usize, base: *mut u8) -> Segment {
        let index = self.count.load(Relaxed);
        let entry = &self.entries[index];
        entry.start.store(start, Relaxed);
        entry.len.store(len, Relaxed);
        entry.base.store(base, Relaxed);
        self.count.store(index + 1, Release);
        Segment { index, start, len, base }
    }

    /// Takes back the newest segment, which no peer may have used yet.
    pub fn pop(&self) {
        self.count.fetch_sub(1, Relaxed);
    }

    /// The segments, oldest first.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Segment> {
        self.entries[..self.count.load(Acquire)].iter().enumerate().map(|(index, entry)| Segment {
            index,
            start: entry.start.load(Relaxed),
            len: entry.len.load(Relaxed),
            base: entry.base.load(Relaxed),
        })
    }

    /// The segment that holds offset `at`. The newest is the largest, so the search starts there.
    #[inline]
    pub fn find(&self, at: usize) -> Option<Segment> {
        self.iter().rev().find(|segment| at.wrapping_sub(segment.start) < segment.len)
    }

    /// The segment that holds the local `address`.
    #[inline]
    pub fn find_local(&self, address: *const u8) -> Option<Segment> {
        self.iter().rev().find(|segment| address.addr().wrapping_sub(segment.base.addr()) < segment.len)
    }

    /// The local address of `len` bytes at offset `at`, if segments hold them all.
    #[inline]
    pub fn resolve(&self, at: usize, len: usize) -> Option<*mut u8> {
        if len == 0 {
            return Some(ptr::dangling_mut());
        }
        let (first, end) = (self.find(at)?, at.checked_add(len)?);
        let mut covered = first.end();
        while covered < end {
            covered = self.find(covered)?.end();
        }
        Some(first.base.wrapping_add(at - first.start))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_may_cross_touching_segments_but_no_gap() {
        let (segments, base) = (Segments::default(), ptr::without_provenance_mut::<u8>(0x1000));
        segments.push(1000, 10, ptr::without_provenance_mut(0x9000));
        segments.push(0, 100, base);
        segments.push(100, 200, base.wrapping_add(100));
        assert_eq!(segments.resolve(90, 210), Some(base.wrapping_add(90)));
        assert_eq!(segments.resolve(90, 211), None);
        assert_eq!(segments.resolve(1001, usize::MAX), None);
        assert_eq!(segments.find(1009).map(|segment| segment.index), Some(0));
        assert_eq!(segments.find_local(base.wrapping_add(100)).map(|segment| segment.index), Some(2));
        segments.pop();
        assert_eq!(segments.resolve(90, 11), None);
    }
}
