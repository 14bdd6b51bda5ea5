//! From a local address to a symmetric offset.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

/// A run of local addresses with consecutive symmetric offsets. It is empty at first, so a `static` one
/// refuses every address until the runtime has started.
///
/// It changes only inside collectives, which order the change before any use of the new addresses.
#[derive(Debug, Default)]
#[repr(align(32))]
pub struct Region {
    base: AtomicPtr<u8>,
    len: AtomicUsize,
    start: AtomicUsize,
}

impl Region {
    /// An empty region.
    pub const fn new() -> Region {
        Region { base: AtomicPtr::new(ptr::null_mut()), len: AtomicUsize::new(0), start: AtomicUsize::new(0) }
    }

    /// Makes the region `len` bytes at `base`, the first of which has offset `start`.
    pub fn set(&self, base: *mut u8, len: usize, start: usize) {
        self.base.store(base, Relaxed);
        self.start.store(start, Relaxed);
        self.len.store(len, Relaxed);
    }

    /// Whether `address` lies below the region.
    #[inline(always)]
    pub fn starts_above(&self, address: *const u8) -> bool {
        address < self.base.load(Relaxed).cast_const()
    }

    /// The offset of `address`, if the region holds it and the `len` bytes from it.
    #[inline(always)]
    pub fn offset_of(&self, address: *const u8, len: usize) -> Option<usize> {
        Some(self.distance_to(address, len)? + self.start.load(Relaxed))
    }

    /// The same, counted from the region's first byte.
    #[inline(always)]
    fn distance_to(&self, address: *const u8, len: usize) -> Option<usize> {
        let distance = address.addr().wrapping_sub(self.base.load(Relaxed).addr());
        (distance.checked_add(len.max(1))? <= self.len.load(Relaxed)).then_some(distance)
    }

    /// The bytes from `address` to the region's end, if the region holds it.
    pub fn room_at(&self, address: *const u8) -> Option<usize> {
        Some(self.len.load(Relaxed) - self.distance_to(address, 1)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ranges_wholly_inside_translate() {
        let (region, at) = (Region::new(), ptr::without_provenance_mut::<u8>);
        assert_eq!(region.offset_of(at(0), 0), None);
        region.set(at(1000), 100, 5000);
        assert_eq!(region.offset_of(at(1010), 90), Some(5010));
        assert_eq!(region.room_at(at(1010)), Some(90));
        for (address, len) in [(999, 2), (1010, 91), (1100, 1), (1001, usize::MAX)] {
            assert_eq!(region.offset_of(at(address), len), None);
        }
    }
}
