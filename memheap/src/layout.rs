//! The symmetric address space: what lies at which offset, and how large it can be.

use rustix::mm::{self, MapFlags, ProtFlags};
use std::ptr;

/// Every part of a window starts on a multiple of this, a huge page.
pub const STEP: usize = 2 << 20;

/// Windows are aligned to this, so it is the largest alignment that a block can have.
pub const MAX_ALIGN: usize = if usize::BITS == 64 { 64 << 20 } else { STEP };

/// Marks the offset of a C global that only its owner can address, because it could not be moved into
/// the window.
pub const UNMAPPED: usize = 1 << (usize::BITS - 1);

/// The sizes of the parts of one PE's window, in the order in which they lie. All PEs share one layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The most that the symmetric heap can grow to.
    pub heap: usize,
    /// Team scratch, which only PEs of the same node touch.
    pub arena: usize,
    /// A C program's `.data` and `.bss`.
    pub globals: usize,
}

impl Layout {
    /// The layout with a heap of at least `heap` bytes, and room for `globals`. `None` if no window
    /// can be that large.
    pub fn new(heap: usize, globals: usize) -> Option<Layout> {
        // Where addresses are plentiful, teams may use as much memory as the heap may.
        let arena = if usize::BITS == 64 { heap.max(128 * STEP) } else { (heap / 16).max(4 * STEP) };
        let [heap, arena, globals] =
            [heap.max(1), arena, globals].map(|len| len.checked_next_multiple_of(STEP));
        let layout = Layout { heap: heap?, arena: arena?, globals: globals? };
        let total = layout.heap.checked_add(layout.arena)?.checked_add(layout.globals)?;
        (total < UNMAPPED - MAX_ALIGN).then_some(layout)
    }

    /// The layout with the largest heap, up to `heap` bytes, for which this process can map `pes` windows
    /// and keep `spare` bytes of addresses for everything else.
    pub fn largest(heap: u64, globals: usize, pes: usize, spare: usize) -> Option<Layout> {
        let fitting = |steps: usize| {
            let layout = Layout::new(steps * STEP, globals)?;
            let windows = layout.stride().checked_mul(pes)?.checked_add(MAX_ALIGN)?;
            let (_windows, _spare) = (Probe::reserve(windows)?, Probe::reserve(spare.max(1))?);
            Some(layout)
        };
        let wanted = usize::try_from(heap).unwrap_or(usize::MAX).clamp(1, UNMAPPED).div_ceil(STEP);
        fitting(wanted).or_else(|| {
            let (mut best, mut low, mut high) = (None, 0, wanted);
            while high - low > 1 {
                let middle = low.midpoint(high);
                match fitting(middle) {
                    Some(layout) => (best, low) = (Some(layout), middle),
                    None => high = middle,
                }
            }
            best
        })
    }

    /// The offset of the arena.
    #[inline]
    pub fn arena_start(&self) -> usize {
        self.heap
    }

    /// The offset of the globals.
    pub fn globals_start(&self) -> usize {
        self.heap + self.arena
    }

    /// The distance from one window to the next.
    pub fn stride(&self) -> usize {
        (self.globals_start() + self.globals).next_multiple_of(MAX_ALIGN)
    }
}

/// Addresses that are held only to learn whether they can be had.
struct Probe(*mut libc::c_void, usize);

impl Probe {
    fn reserve(len: usize) -> Option<Probe> {
        reserve(len).ok().map(|start| Probe(start, len))
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        // SAFETY: the range is this probe's own.
        let _ = unsafe { mm::munmap(self.0, self.1) };
    }
}

/// Reserves `len` bytes of addresses, with no memory behind them.
pub(crate) fn reserve(len: usize) -> rustix::io::Result<*mut libc::c_void> {
    // SAFETY: the kernel chooses the address, so nothing is replaced.
    unsafe {
        mm::mmap_anonymous(ptr::null_mut(), len, ProtFlags::empty(), MapFlags::PRIVATE | MapFlags::NORESERVE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heap_that_fits_is_rounded_up_and_one_that_does_not_is_cut() {
        assert_eq!(
            Layout::largest(3 << 20, 1, 2, 0).map(|layout| (layout.heap, layout.globals)),
            Some((2 * STEP, STEP))
        );
        assert_eq!(Layout::largest(1, 0, usize::MAX / STEP, 0), None);
        assert_eq!(Layout::new(usize::MAX, 0), None);
    }
}
