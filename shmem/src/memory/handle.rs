//! Handles on parts of a symmetric array. They are `Copy`, and borrow the array.

use super::{Dest, Source};
use bytemuck::Pod;
use memheap::{GRANULE, UNMAPPED};
use spml::copy;
use std::hint;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

/// A range of a [`SymArray`](super::SymArray)'s elements, on whichever PE a call names. Its own methods
/// work on this PE's copy.
pub struct SymSlice<'a, T> {
    /// The symmetric offset.
    pub(crate) at: usize,
    pub(crate) local: *mut T,
    len: usize,
    borrow: PhantomData<&'a ()>,
}

/// One element of a [`SymArray`](super::SymArray), on whichever PE a call names. Its own methods work on
/// this PE's copy.
pub struct SymCell<'a, T> {
    pub(crate) slice: SymSlice<'a, T>,
}

// SAFETY: the memory is only ever reached by copies and atomics that may race.
unsafe impl<T> Send for SymSlice<'_, T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for SymSlice<'_, T> {}

impl<T> Copy for SymSlice<'_, T> {}
impl<T> Clone for SymSlice<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for SymCell<'_, T> {}
impl<T> Clone for SymCell<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<'a, T: Pod> SymSlice<'a, T> {
    /// # Safety
    /// Every PE must have `len` aligned elements at offset `at` for `'a`, and this one at `local`.
    pub(crate) unsafe fn new(at: usize, local: *mut T, len: usize) -> Self {
        SymSlice { at, local, len, borrow: PhantomData }
    }

    /// The number of elements.
    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    fn part(self, start: usize, len: usize) -> Self {
        SymSlice { at: self.at + start * size_of::<T>(), local: self.local.wrapping_add(start), len, ..self }
    }

    /// A handle on a range of its elements. It panics if they are out of bounds.
    #[inline(always)]
    #[track_caller]
    pub fn slice(self, range: impl RangeBounds<usize>) -> Self {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len,
        };
        if start > end || end > self.len {
            bad_range(start, end, self.len);
        }
        self.part(start, end - start)
    }

    /// A handle on one element. It panics if that is out of bounds.
    #[inline(always)]
    #[track_caller]
    pub fn at(self, index: usize) -> SymCell<'a, T> {
        if index >= self.len {
            bad_index(index, self.len);
        }
        SymCell { slice: self.part(index, 1) }
    }

    /// The contents of this PE's copy.
    pub fn to_vec(self) -> Vec<T> {
        let mut values = bytemuck::zeroed_vec(self.len);
        self.copy_to(&mut values);
        values
    }

    /// Copies this PE's elements to `dest`. It panics if the lengths differ.
    #[inline]
    #[track_caller]
    pub fn copy_to(self, dest: impl Dest<T>) {
        copy_all("copy_to", dest, self);
    }

    /// Overwrites this PE's elements. It panics if the lengths differ.
    #[inline]
    #[track_caller]
    pub fn copy_from(self, source: impl Source<T>) {
        copy_all("copy_from", self, source);
    }
}

impl<T: Pod> SymCell<'_, T> {
    /// The symmetric offset, with what the compiler may assume of it, which spares a transfer two tests.
    #[inline(always)]
    pub(crate) fn offset(self) -> usize {
        let (at, align) = (self.slice.at, GRANULE.min(1 << size_of::<T>().trailing_zeros()));
        // SAFETY: the element is a whole number of elements into a block of the heap.
        unsafe { hint::assert_unchecked(at < UNMAPPED && at.is_multiple_of(align)) };
        at
    }

    /// The value in this PE's copy.
    #[inline]
    pub fn read(self) -> T {
        // SAFETY: the handle keeps the element allocated, and not lent.
        unsafe { copy::load(self.slice.local) }
    }

    /// Overwrites the value in this PE's copy.
    #[inline]
    pub fn write(self, value: T) {
        // SAFETY: as for `read`.
        unsafe { copy::store(self.slice.local, value) };
    }
}

impl<'a, T> From<SymCell<'a, T>> for SymSlice<'a, T> {
    #[inline(always)]
    fn from(cell: SymCell<'a, T>) -> Self {
        cell.slice
    }
}

#[inline(always)]
#[track_caller]
fn copy_all<T: Pod>(call: &str, mut dest: impl Dest<T>, source: impl Source<T>) {
    let (dest, source) = (dest.buffer_mut(), source.buffer());
    // SAFETY: both are valid for that many bytes.
    unsafe { copy::bytes(dest.data, source.data, dest.matching(call, source.count)) };
}

#[cold]
#[track_caller]
fn bad_index(index: usize, len: usize) -> ! {
    panic!(
        "index {index} is out of bounds for {len} symmetric elements; use one below {len}, or allocate more"
    )
}

#[cold]
#[track_caller]
fn bad_range(start: usize, end: usize, len: usize) -> ! {
    panic!(
        "range {start}..{end} is out of bounds for {len} symmetric elements; use one within 0..{len}, or allocate more"
    )
}
