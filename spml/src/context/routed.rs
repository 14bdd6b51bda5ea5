//! The general route: translate the PE, choose memory or network, and report the call.
//!
//! Each method here repeats the contract of the one in `direct` that calls it.

use super::direct::execute_into;
use super::{Context, Stream};
use crate::net::{Lane, Signal};
use crate::{Mode, Strides, activity, copy};
use atomic::{Amo, Executor, Width};
use bytemuck::Pod;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::fence;

/// Who executes an atomic.
enum Route {
    Memory(*mut u8),
    Lane(Executor),
}

impl Context {
    /// The world PE of `pe`.
    ///
    /// # Panics
    /// If `pe` is not a rank in the team.
    #[inline]
    #[track_caller]
    pub fn world_pe(&self, call: &'static str, pe: usize) -> usize {
        let Some(target) = self.members.world_pe(pe) else {
            let (pe, last) = (pe.cast_signed(), self.members.len() - 1);
            panic!("{call}: PE {pe} is out of range; use a PE from 0 to {last}")
        };
        target
    }

    /// Runs an operation of `len` bytes on the world PE of `pe`, unless it is empty.
    #[inline(always)]
    #[track_caller]
    fn transfer(&self, call: &'static str, pe: usize, len: usize, operation: impl FnOnce(usize)) {
        let target = self.world_pe(call, pe);
        activity::during(call, Some(target), len, || (len > 0).then(|| operation(target)));
    }

    #[inline(always)]
    fn flush(&self) {
        if let Some(batch) = self.session() {
            batch.flush();
        }
    }

    /// Starts an operation on the lane.
    #[inline(always)]
    fn post<R>(&self, target: usize, operation: impl FnOnce(&dyn Lane) -> R) -> R {
        let stream = self.pending.stream.as_ref().expect("a job with unmapped memory has a transport");
        let result = operation(&*stream.lane);
        if self.fabric.window(target).is_some() {
            // Pairs with the load in `Stream::quiet`, which must then cover the operation.
            stream.looped.fetch_add(1, Release);
        }
        result
    }

    #[inline(always)]
    fn route(&self, at: usize, width: Width, target: usize) -> Route {
        let word = self.fabric.mapped(at, target);
        // A NIC refuses the 4-aligned 64-bit words of i686, so they go the way of 32-bit ones.
        let width = if at.is_multiple_of(8) { width } else { Width::W32 };
        match (self.domain.executor(width, word.is_some()), word) {
            (Executor::CallerCpu, Some(word)) => Route::Memory(word),
            (by, _) => Route::Lane(by),
        }
    }

    #[inline(never)]
    #[track_caller]
    pub(super) unsafe fn put_routed(
        &self,
        call: &'static str,
        at: usize,
        source: *const u8,
        len: usize,
        pe: usize,
        mode: Mode,
    ) {
        // SAFETY: the caller's promise.
        self.transfer(call, pe, len, |target| unsafe {
            match self.fabric.mapped(at, target) {
                Some(dest) => copy::bytes(dest, source, len),
                None => self.post(target, |lane| lane.put(target, at, source, len, mode)),
            }
        });
    }

    #[inline(never)]
    #[track_caller]
    pub(super) unsafe fn get_routed(
        &self,
        call: &'static str,
        dest: *mut u8,
        at: usize,
        len: usize,
        pe: usize,
        mode: Mode,
    ) {
        // SAFETY: the caller's promise.
        self.transfer(call, pe, len, |target| unsafe {
            match self.fabric.mapped(at, target) {
                Some(source) => copy::bytes(dest, source, len),
                None => self.post(target, |lane| lane.get(target, at, dest, len, mode)),
            }
        });
    }

    // This and the next keep the value's address, and so a stack frame, out of the fast path.
    #[cold]
    #[inline(never)]
    #[track_caller]
    pub(super) unsafe fn store_routed<T: Pod>(&self, call: &'static str, at: usize, value: T, pe: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.put_routed(call, at, (&raw const value).cast(), size_of::<T>(), pe, Mode::Blocking) };
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    pub(super) unsafe fn load_routed<T: Pod>(&self, call: &'static str, at: usize, pe: usize) -> T {
        let mut value = T::zeroed();
        // SAFETY: the caller's promise.
        unsafe { self.get_routed(call, (&raw mut value).cast(), at, size_of::<T>(), pe, Mode::Blocking) };
        value
    }

    #[inline(never)]
    #[track_caller]
    pub(super) unsafe fn put_strided_routed(
        &self,
        call: &'static str,
        at: usize,
        source: *const u8,
        strides: Strides,
        pe: usize,
    ) {
        // SAFETY: the caller's promise.
        self.transfer(call, pe, strides.block * strides.count, |target| unsafe {
            match self.fabric.mapped(at, target) {
                Some(dest) => copy::strided(dest, source, strides),
                None => self.post(target, |lane| lane.put_strided(target, at, source, strides)),
            }
        });
    }

    #[inline(never)]
    #[track_caller]
    pub(super) unsafe fn get_strided_routed(
        &self,
        call: &'static str,
        dest: *mut u8,
        at: usize,
        strides: Strides,
        pe: usize,
    ) {
        // SAFETY: the caller's promise.
        self.transfer(call, pe, strides.block * strides.count, |target| unsafe {
            match self.fabric.mapped(at, target) {
                Some(source) => copy::strided(dest, source, strides),
                None => self.post(target, |lane| lane.get_strided(target, at, dest, strides)),
            }
        });
    }

    #[inline(never)]
    #[track_caller]
    #[allow(clippy::too_many_arguments, reason = "the standard's routine has as many")]
    pub(super) unsafe fn put_signal_routed(
        &self,
        call: &'static str,
        at: usize,
        source: *const u8,
        len: usize,
        (word, amo): (usize, Amo),
        pe: usize,
        mode: Mode,
    ) {
        let target = self.world_pe(call, pe);
        // SAFETY: the caller's promise.
        activity::during(call, Some(target), len + amo.width.bytes(), || unsafe {
            if let (None, Route::Lane(by)) =
                (self.fabric.mapped(at, target), self.route(word, amo.width, target))
            {
                let signal = Signal { at: word, amo, by };
                return self.post(target, |lane| lane.put_signal(target, at, source, len, mode, signal));
            }
            // The data and the signal take different routes.
            self.put_routed(call, at, source, len, pe, mode);
            self.fence(call);
            self.update_routed(call, word, amo, pe, ptr::null_mut());
        });
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    pub(super) unsafe fn fetch_routed(&self, call: &'static str, at: usize, amo: Amo, pe: usize) -> u64 {
        // Nothing requires it, but a program expects a fetch to see its own earlier updates.
        self.flush();
        let target = self.world_pe(call, pe);
        activity::during(call, Some(target), amo.width.bytes(), || match self.route(at, amo.width, target) {
            // SAFETY: the caller's promise.
            Route::Memory(word) => unsafe { amo.execute(word) },
            Route::Lane(by) => self.post(target, |lane| lane.fetch(target, at, amo, by)),
        })
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    pub(super) unsafe fn update_routed(
        &self,
        call: &'static str,
        at: usize,
        amo: Amo,
        pe: usize,
        old: *mut u8,
    ) {
        // SAFETY: the caller's promise.
        self.transfer(call, pe, amo.width.bytes(), |target| unsafe {
            match self.route(at, amo.width, target) {
                Route::Memory(word) => execute_into(amo, word, old),
                Route::Lane(by) => self.post(target, |lane| lane.update(target, at, amo, by, old)),
            }
        });
    }

    #[inline(never)]
    pub(super) fn fence_routed(&self, call: &'static str) {
        self.flush();
        activity::during(call, None, 0, || self.pending.stream.as_ref().map(Stream::fence));
    }

    #[inline(never)]
    pub(super) fn drain_routed(&self, call: &'static str) {
        self.flush();
        activity::during(call, None, 0, || self.pending.stream.as_ref().map(Stream::quiet));
    }
}

impl Stream {
    fn fence(&self) {
        // The loads pair with the releases in `post` and `quiet`.
        if self.looped.load(Acquire) == self.settled.load(Acquire) {
            self.lane.fence();
        } else {
            self.quiet();
        }
        // Earlier stores to a PE of this node must be in memory before a NIC acts there.
        fence(SeqCst);
    }

    fn quiet(&self) {
        // Pairs with the release in `post`.
        let looped = self.looped.load(Acquire);
        self.lane.quiet();
        // Pairs with the load in `fence`.
        self.settled.fetch_max(looped, Release);
    }
}
