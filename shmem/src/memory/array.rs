//! Allocating, lending and reclaiming symmetric arrays.

use super::intersection::take_intersection;
use super::{SymCell, SymSlice};
use crate::raw::{self, Call, Element, Kind, Site};
use crate::{Result, Source, World};
use bytemuck::Pod;
use spml::activity;
use std::ops::RangeBounds;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{mem, slice};

/// The offsets of the arrays that this PE has dropped, and some other may still have.
static DROPPED: Mutex<Vec<usize>> = Mutex::new(Vec::new());

fn dropped() -> MutexGuard<'static, Vec<usize>> {
    DROPPED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// After the heap has been emptied.
pub(crate) fn forget_dropped() {
    dropped().clear();
}

/// An array of which every PE has a copy. [`World::alloc`] makes one.
///
/// Other PEs may write it at any time, so it hands out no references. Its methods copy values in and out
/// of this PE's copy, and [`World::lend`] gives a real slice.
///
/// Dropping it does not communicate. The memory returns to the heap at a later allocation, once every PE
/// has dropped it.
pub struct SymArray<'w, T> {
    all: SymSlice<'w, T>,
}

impl<T: Pod> SymArray<'_, T> {
    /// The number of elements in each copy.
    #[inline]
    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// A handle on a range of elements. It panics if they are out of bounds.
    #[inline(always)]
    #[track_caller]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> SymSlice<'_, T> {
        self.all.slice(range)
    }

    /// A handle on one element. It panics if that is out of bounds.
    #[inline(always)]
    #[track_caller]
    pub fn at(&self, index: usize) -> SymCell<'_, T> {
        self.all.at(index)
    }

    /// The contents of this PE's copy.
    pub fn to_vec(&self) -> Vec<T> {
        self.all.to_vec()
    }

    /// Overwrites this PE's copy. It panics if the lengths differ.
    #[track_caller]
    pub fn copy_from(&self, source: impl Source<T>) {
        self.all.copy_from(source);
    }
}

impl<'a, T> From<&'a SymArray<'_, T>> for SymSlice<'a, T> {
    #[inline(always)]
    fn from(array: &'a SymArray<'_, T>) -> SymSlice<'a, T> {
        array.all
    }
}

impl<T> Drop for SymArray<'_, T> {
    fn drop(&mut self) {
        dropped().push(self.all.at);
    }
}

impl World {
    /// Allocates a zeroed array of `len` elements on every PE. Collective.
    ///
    /// # Errors
    /// If the heap has no room, or cannot grow.
    #[doc(alias = "shmem_malloc", alias = "shmem_calloc")]
    #[track_caller]
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<SymArray<'_, T>> {
        self.alloc_aligned(len, align_of::<T>())
    }

    /// As [`World::alloc`], at a multiple of `align` bytes, a power of two. Collective.
    #[doc(alias = "shmem_align")]
    #[track_caller]
    pub fn alloc_aligned<T: Pod>(&self, len: usize, align: usize) -> Result<SymArray<'_, T>> {
        const { assert!(size_of::<T>() > 0, "an element must have a size") };
        let (site, bytes) = (Site::here("alloc"), len.saturating_mul(size_of::<T>()));
        let (element, align) =
            (Element::of::<T>(), if align.is_power_of_two() { align.max(align_of::<T>()) } else { align });
        let local = activity::during(site.name, None, 0, || {
            self.reclaim(Call::new(site, Kind::Allocate, bytes, align as u64).of(element));
            // SAFETY: only this thread has the world.
            unsafe { self.runtime.allocate(site, element, bytes, align, true) }
        })?;
        let at = local.addr() - self.runtime.fabric().own_window().addr();
        // SAFETY: every PE has that block, and keeps it until all have dropped their arrays.
        Ok(SymArray { all: unsafe { SymSlice::new(at, local.cast(), len) } })
    }

    /// Gives `array` a new length, keeping the elements that fit and zeroing the rest. Collective.
    ///
    /// # Errors
    /// As for [`World::alloc`]. The array is then unchanged.
    #[doc(alias = "shmem_realloc")]
    #[track_caller]
    pub fn realloc<'w, T: Pod>(&'w self, array: &mut SymArray<'w, T>, len: usize) -> Result<()> {
        let (mut resized, kept) = (self.alloc(len)?, len.min(array.len()));
        self.lend(&mut resized, |resized| array.slice(..kept).copy_to(&mut resized[..kept]));
        *array = resized;
        Ok(())
    }

    /// Frees the arrays that every PE has dropped.
    fn reclaim(&self, call: Call) {
        // Puts to an array were all started before it was dropped, so the list must come before the quiet.
        let (team, mut mine) = (self.raw(), mem::take(&mut *dropped()));
        team.context().quiet(call.name());
        mine.sort_unstable();
        // SAFETY: only this thread has the world, and no PE has a handle or a put under way.
        take_intersection(team, call, &mut mine, |at| unsafe { self.runtime.reclaim(at) });
        if !mine.is_empty() {
            dropped().append(&mut mine);
        }
    }

    /// Lends this PE's copy of `array` to `work` as a plain slice. Collective, with a barrier at each end.
    ///
    /// Every PE must lend the same array. That proves that none can touch it meanwhile.
    ///
    /// ```
    /// let world = shmem::init()?;
    /// let mut squares = world.alloc::<usize>(4)?;
    /// world.lend(&mut squares, |mine| mine.iter_mut().enumerate().for_each(|(i, square)| *square = i * i));
    /// assert_eq!(world.g(squares.at(3), 0), 9);
    /// # Ok::<(), shmem::Error>(())
    /// ```
    #[track_caller]
    pub fn lend<T: Pod, R>(&self, array: &mut SymArray<'_, T>, work: impl FnOnce(&mut [T]) -> R) -> R {
        /// A PE that unwound out of the scope could put into a slice that another still holds.
        struct Unwinding;
        impl Drop for Unwinding {
            fn drop(&mut self) {
                raw::exit::unwound();
            }
        }

        let (site, all) = (Site::here("lend"), array.all);
        self.raw().barrier(Call::new(site, Kind::Lend, 0, all.at as u64));
        let unwinding = Unwinding;
        // SAFETY: every PE holds its `&mut` of the array until the second barrier, and has completed its
        // puts: those of the default context just now, and any other context's before its borrow ended.
        let result = work(unsafe { slice::from_raw_parts_mut(all.local, all.len()) });
        mem::forget(unwinding);
        self.raw().sync(Call::new(site, Kind::Return, 0, all.at as u64));
        result
    }
}
