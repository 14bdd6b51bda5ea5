//! Waiting for, and testing, this PE's copy of symmetric words.

use super::Context;
use crate::raw::{self, Cmp, Site, Watch};
use crate::sealed::Sealed;
use crate::{SymCell, SymSlice};
use bytemuck::Pod;
use std::fmt::Display;

/// A type that can be waited on: an integer of 16, 32 or 64 bits.
pub trait Waitable: Pod + Ord + Display + Sealed {}

impl Sealed for i16 {}
impl Sealed for u16 {}

macro_rules! waitable {
    ($($int:ty),*) => { $(impl Waitable for $int {})* };
}

waitable!(i16, i32, i64, isize, u16, u32, u64, usize);

/// What each word of an array is compared with.
pub trait Condition<T> {
    /// The value for the word at `index`, or `None` to leave that word out.
    fn value(&self, index: usize) -> Option<T>;
}

/// One value for all words.
impl<T: Waitable> Condition<T> for T {
    #[inline(always)]
    fn value(&self, _: usize) -> Option<T> {
        Some(*self)
    }
}

/// A value for each word, as in the standard's `_vector` routines. It panics if there are too few.
impl<T: Waitable> Condition<T> for &[T] {
    #[inline(always)]
    fn value(&self, index: usize) -> Option<T> {
        Some(self[index])
    }
}

/// A value for each word that takes part, as with the standard's `status`. It panics if there are too few.
impl<T: Waitable> Condition<T> for &[Option<T>] {
    #[inline(always)]
    fn value(&self, index: usize) -> Option<T> {
        self[index]
    }
}

#[inline(always)]
fn watch<T: Waitable>(
    words: SymSlice<T>,
    cmp: Cmp,
    with: impl Condition<T>,
) -> Watch<T, impl Fn(usize) -> Option<T>> {
    // SAFETY: each caller uses the watch only while it holds the handle.
    unsafe { Watch::new(words.local, words.len(), cmp, move |index| with.value(index)) }
}

/// These look at this PE's own copy. Once one reports a condition met, what the writer ordered before its
/// update is visible.
impl<K> Context<K> {
    /// Waits until `word cmp value`, and returns what the word held then.
    #[doc(alias = "shmem_wait_until", alias = "shmem_signal_wait_until")]
    #[inline]
    #[track_caller]
    pub fn wait_until<T: Waitable>(&self, word: SymCell<T>, cmp: Cmp, value: T) -> T {
        // SAFETY: the handle's element is aligned, and is not lent.
        unsafe { raw::wait_until(Site::here("wait_until"), word.slice.local, cmp, value) }
    }

    /// Whether `word cmp value`.
    #[doc(alias = "shmem_test")]
    #[inline]
    pub fn test<T: Waitable>(&self, word: SymCell<T>, cmp: Cmp, value: T) -> bool {
        // SAFETY: as for `wait_until`.
        unsafe { raw::test(word.slice.local, cmp, value) }
    }

    /// The value of a signal word.
    #[doc(alias = "shmem_signal_fetch")]
    #[inline]
    pub fn signal_fetch(&self, word: SymCell<u64>) -> u64 {
        // SAFETY: as for `wait_until`.
        unsafe { raw::load_acquire(word.slice.local) }
    }

    /// Waits until every word has met its condition.
    #[doc(alias = "shmem_wait_until_all")]
    #[inline]
    #[track_caller]
    pub fn wait_until_all<'a, T: Waitable>(
        &self,
        words: impl Into<SymSlice<'a, T>>,
        cmp: Cmp,
        with: impl Condition<T>,
    ) {
        watch(words.into(), cmp, with).wait_all(Site::here("wait_until_all"));
    }

    /// Waits until some word meets its condition, and returns its index; `None` if all are left out.
    /// Repeated calls come to each such word sooner or later.
    #[doc(alias = "shmem_wait_until_any")]
    #[inline]
    #[track_caller]
    pub fn wait_until_any<'a, T: Waitable>(
        &self,
        words: impl Into<SymSlice<'a, T>>,
        cmp: Cmp,
        with: impl Condition<T>,
    ) -> Option<usize> {
        watch(words.into(), cmp, with).wait_any(Site::here("wait_until_any"))
    }

    /// Waits until some word meets its condition, and returns the indices of all that do.
    #[doc(alias = "shmem_wait_until_some")]
    #[inline]
    #[track_caller]
    pub fn wait_until_some<'a, T: Waitable>(
        &self,
        words: impl Into<SymSlice<'a, T>>,
        cmp: Cmp,
        with: impl Condition<T>,
    ) -> Vec<usize> {
        let mut found = Vec::new();
        watch(words.into(), cmp, with).wait_some(Site::here("wait_until_some"), |_, index| found.push(index));
        found
    }

    /// Whether every word meets its condition.
    #[doc(alias = "shmem_test_all")]
    #[inline]
    pub fn test_all<'a, T: Waitable>(
        &self,
        words: impl Into<SymSlice<'a, T>>,
        cmp: Cmp,
        with: impl Condition<T>,
    ) -> bool {
        watch(words.into(), cmp, with).test_all()
    }

    /// The index of some word that meets its condition.
    #[doc(alias = "shmem_test_any")]
    #[inline]
    pub fn test_any<'a, T: Waitable>(
        &self,
        words: impl Into<SymSlice<'a, T>>,
        cmp: Cmp,
        with: impl Condition<T>,
    ) -> Option<usize> {
        watch(words.into(), cmp, with).test_any()
    }

    /// The indices of the words that meet their conditions.
    #[doc(alias = "shmem_test_some")]
    #[inline]
    pub fn test_some<'a, T: Waitable>(
        &self,
        words: impl Into<SymSlice<'a, T>>,
        cmp: Cmp,
        with: impl Condition<T>,
    ) -> Vec<usize> {
        let mut found = Vec::new();
        watch(words.into(), cmp, with).test_some(|_, index| found.push(index));
        found
    }
}
