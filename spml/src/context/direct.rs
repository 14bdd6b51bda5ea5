//! The fast route: an operation on a PE of this node is a table look-up, an add and a copy or an atomic
//! instruction, inlined into the caller. Whatever the table does not cover goes to `routed`.

use super::Context;
use crate::{Mode, Strides, copy};
use atomic::{Amo, Op, Width};
use bytemuck::Pod;

#[allow(clippy::missing_safety_doc, reason = "the type's documentation has it")]
impl Context {
    /// Copies `len` bytes to `pe`.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn put(
        &self,
        call: &'static str,
        at: usize,
        source: *const u8,
        len: usize,
        pe: usize,
        mode: Mode,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.near(at, pe) {
                Some(dest) => copy::bytes(dest, source, len),
                None => self.put_routed(call, at, source, len, pe, mode),
            }
        }
    }

    /// Copies `len` bytes from `pe`.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn get(
        &self,
        call: &'static str,
        dest: *mut u8,
        at: usize,
        len: usize,
        pe: usize,
        mode: Mode,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.near(at, pe) {
                Some(source) => copy::bytes(dest, source, len),
                None => self.get_routed(call, dest, at, len, pe, mode),
            }
        }
    }

    /// Writes one value.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn store<T: Pod>(&self, call: &'static str, at: usize, value: T, pe: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            #[cfg(all(target_arch = "x86", target_feature = "sse2"))]
            if size_of::<T>() == 8 {
                let value = copy::joined::Joined::new(bytemuck::cast(value));
                return match self.near(at, pe) {
                    Some(dest) => value.store(dest),
                    None => self.store_routed(call, at, value, pe),
                };
            }
            match self.near(at, pe) {
                Some(dest) => copy::store(dest.cast(), value),
                None => self.store_routed(call, at, value, pe),
            }
        }
    }

    /// Reads one value.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn load<T: Pod>(&self, call: &'static str, at: usize, pe: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe {
            match self.near(at, pe) {
                Some(source) => copy::load(source.cast()),
                None => self.load_routed(call, at, pe),
            }
        }
    }

    /// Copies blocks to `pe`.
    #[inline]
    #[track_caller]
    pub unsafe fn put_strided(
        &self,
        call: &'static str,
        at: usize,
        source: *const u8,
        strides: Strides,
        pe: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.near(at, pe) {
                Some(dest) => copy::strided(dest, source, strides),
                None => self.put_strided_routed(call, at, source, strides, pe),
            }
        }
    }

    /// Copies blocks from `pe`.
    #[inline]
    #[track_caller]
    pub unsafe fn get_strided(
        &self,
        call: &'static str,
        dest: *mut u8,
        at: usize,
        strides: Strides,
        pe: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.near(at, pe) {
                Some(source) => copy::strided(dest, source, strides),
                None => self.get_strided_routed(call, dest, at, strides, pe),
            }
        }
    }

    /// Copies `len` bytes to `pe`, and then applies `signal` to the 64-bit word at its offset.
    #[inline(always)]
    #[track_caller]
    #[allow(clippy::too_many_arguments, reason = "the standard's routine has as many")]
    pub unsafe fn put_signal(
        &self,
        call: &'static str,
        at: usize,
        source: *const u8,
        len: usize,
        signal: (usize, Amo),
        pe: usize,
        mode: Mode,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.near(at, pe).zip(self.near_word(signal.0, Width::W64, pe)) {
                Some((dest, word)) => {
                    copy::bytes(dest, source, len);
                    signal.1.update(word);
                }
                None => {
                    self.put_signal_routed(call, at, source, len, (signal.0, signal.1.spilled()), pe, mode)
                }
            }
        }
    }

    /// Executes an atomic, and waits for the old value.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn fetch(&self, call: &'static str, at: usize, amo: Amo, pe: usize) -> u64 {
        // SAFETY: the caller's promise.
        unsafe {
            match self.near_word(at, amo.width, pe) {
                Some(word) if self.session().is_none() => amo.execute(word),
                _ => self.fetch_routed(call, at, amo.spilled(), pe),
            }
        }
    }

    /// Starts an atomic. Unless `old` is null, the old value is there after the next quiet.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn update(&self, call: &'static str, at: usize, amo: Amo, pe: usize, old: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe {
            let Some(word) = self.near_word(at, amo.width, pe) else {
                return self.update_routed(call, at, amo.spilled(), pe, old);
            };
            if old.is_null()
                && amo.op != Op::CompareSwap
                && let Some(batch) = self.session()
            {
                batch.defer(word, amo.op, amo.width, amo.operand);
            } else {
                execute_into(amo, word, old);
            }
        }
    }
}

#[inline(always)]
pub(super) unsafe fn execute_into(amo: Amo, word: *mut u8, old: *mut u8) {
    // SAFETY: the promise made to `update`.
    unsafe { if old.is_null() { amo.update(word) } else { amo.width.write(old, amo.execute(word)) } }
}
