//! Waiting for, and testing, this PE's own symmetric words.

use crate::Name;
use crate::constants::{SHMEM_CMP_EQ, SHMEM_CMP_GE, SHMEM_CMP_GT, SHMEM_CMP_LE, SHMEM_CMP_LT, SHMEM_CMP_NE};
use crate::route::locate_words;
use bytemuck::Pod;
use shmem::raw::{self, Cmp, Site, Watch};
use std::ffi::c_int;
use std::fmt::Display;

/// An array of words, its length, and null or a nonzero status for each word to leave out.
type Words<T> = (*mut T, usize, *const c_int);

/// What an array is compared with: one value, or one for each word.
pub trait Values<T>: Copy {
    unsafe fn at(self, index: usize) -> T;
}

impl<T: Copy> Values<T> for T {
    #[inline(always)]
    unsafe fn at(self, _: usize) -> T {
        self
    }
}

impl<T: Copy> Values<T> for *const T {
    #[inline(always)]
    unsafe fn at(self, index: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { *self.add(index) }
    }
}

/// Checks the words, and decodes the comparison.
#[inline(always)]
fn check<T>(name: Name, words: *const T, count: usize, cmp: c_int) -> Cmp {
    locate_words(name, words, count);
    match cmp {
        SHMEM_CMP_EQ => Cmp::Eq,
        SHMEM_CMP_NE => Cmp::Ne,
        SHMEM_CMP_GT => Cmp::Gt,
        SHMEM_CMP_GE => Cmp::Ge,
        SHMEM_CMP_LT => Cmp::Lt,
        SHMEM_CMP_LE => Cmp::Le,
        _ => panic!("{name}: {cmp} is not a comparison; use SHMEM_CMP_EQ, _NE, _GT, _GE, _LT or _LE"),
    }
}

pub fn read(name: Name, word: *const u64) -> u64 {
    locate_words(name, word, 1);
    // SAFETY: the word is symmetric and aligned.
    unsafe { raw::load_acquire(word) }
}

#[inline(never)]
pub fn until<T: Pod + Ord + Display>(name: Name, word: *mut T, cmp: c_int, value: T) -> T {
    // SAFETY: `check` makes sure that the word is symmetric and aligned.
    unsafe { raw::wait_until(Site::named(name), word, check(name, word, 1, cmp), value) }
}

#[inline(never)]
pub fn test<T: Pod + Ord>(name: Name, word: *mut T, cmp: c_int, value: T) -> c_int {
    // SAFETY: `check` makes sure that the word is symmetric and aligned.
    unsafe { raw::test(word, check(name, word, 1, cmp), value) }.into()
}

#[inline(always)]
unsafe fn watch<T: Pod + Ord>(
    name: Name,
    (words, count, status): Words<T>,
    cmp: c_int,
    values: impl Values<T>,
) -> Watch<T, impl Fn(usize) -> Option<T>> {
    // SAFETY: the caller's promise covers `count` statuses and values, and `check` covers the words.
    unsafe {
        let value = move |index| (status.is_null() || *status.add(index) == 0).then(|| values.at(index));
        Watch::new(words, count, check(name, words, count, cmp), value)
    }
}

#[inline(never)]
pub unsafe fn all<T: Pod + Ord>(name: Name, words: Words<T>, cmp: c_int, values: impl Values<T>) {
    // SAFETY: the caller's promise.
    unsafe { watch(name, words, cmp, values) }.wait_all(Site::named(name));
}

#[inline(never)]
pub unsafe fn any<T: Pod + Ord>(name: Name, words: Words<T>, cmp: c_int, values: impl Values<T>) -> usize {
    // SAFETY: the caller's promise.
    unsafe { watch(name, words, cmp, values) }.wait_any(Site::named(name)).unwrap_or(usize::MAX)
}

#[inline(never)]
pub unsafe fn some<T: Pod + Ord>(
    name: Name,
    words: Words<T>,
    cmp: c_int,
    values: impl Values<T>,
    indices: *mut usize,
) -> usize {
    // SAFETY: the caller's promise.
    unsafe {
        watch(name, words, cmp, values)
            .wait_some(Site::named(name), |place, index| *indices.add(place) = index)
    }
}

#[inline(never)]
pub unsafe fn test_all<T: Pod + Ord>(
    name: Name,
    words: Words<T>,
    cmp: c_int,
    values: impl Values<T>,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { watch(name, words, cmp, values) }.test_all().into()
}

#[inline(never)]
pub unsafe fn test_any<T: Pod + Ord>(
    name: Name,
    words: Words<T>,
    cmp: c_int,
    values: impl Values<T>,
) -> usize {
    // SAFETY: the caller's promise.
    unsafe { watch(name, words, cmp, values) }.test_any().unwrap_or(usize::MAX)
}

#[inline(never)]
pub unsafe fn test_some<T: Pod + Ord>(
    name: Name,
    words: Words<T>,
    cmp: c_int,
    values: impl Values<T>,
    indices: *mut usize,
) -> usize {
    // SAFETY: the caller's promise.
    unsafe { watch(name, words, cmp, values).test_some(|place, index| *indices.add(place) = index) }
}
