//! Non-blocking calls, in a scope that keeps their buffers borrowed.
//!
//! The unsafe calls here rest on the facts given in `transfer`, and on every buffer and handle outliving
//! the scope's quiet.

use super::{Context, QuietOnDrop, Signal};
use crate::raw::{self, Mode};
use crate::{Dest, Source, SymCell, SymSlice};
use bytemuck::Pod;
use std::cell::Cell;
use std::marker::PhantomData;

/// Starts operations that are complete when [`Context::nonblocking`] returns. None of its calls is
/// collective. Their buffers stay borrowed for `'env`, which outlasts the scope.
pub struct NonBlocking<'ctx, 'env> {
    pub(super) raw: &'ctx raw::Context,
    /// Invariant, and not `Sync`, as the context may be private.
    env: PhantomData<Cell<&'env ()>>,
}

impl<K> Context<K> {
    /// Runs `work`, which starts non-blocking operations and may compute meanwhile, and then quiets.
    ///
    /// ```
    /// let world = shmem::init()?;
    /// let array = world.alloc::<u8>(2)?;
    /// array.copy_from(&[1, 2]);
    /// let (mut first, mut second) = ([0], [0]);
    /// world.nonblocking(|scope| {
    ///     scope.get(&mut first, array.at(0), 0);
    ///     scope.get(&mut second, array.at(1), 0);
    /// });
    /// assert_eq!((first, second), ([1], [2]));
    /// # Ok::<(), shmem::Error>(())
    /// ```
    #[inline]
    pub fn nonblocking<'env, R>(&self, work: impl FnOnce(&NonBlocking<'_, 'env>) -> R) -> R {
        let _quiet = QuietOnDrop(&self.raw);
        work(&NonBlocking { raw: &self.raw, env: PhantomData })
    }
}

impl<'env> NonBlocking<'_, 'env> {
    /// Starts a [`Context::put`].
    #[doc(alias = "shmem_put_nbi")]
    #[inline(always)]
    #[track_caller]
    pub fn put<T: Pod>(&self, dest: impl Into<SymSlice<'env, T>>, source: impl Source<T> + 'env, pe: usize) {
        let (call, dest, source) = ("put (non-blocking)", dest.into(), source.buffer());
        let len = dest.buffer().matching(call, source.count);
        // SAFETY: see the module's documentation.
        unsafe { self.raw.put(call, dest.at, source.data, len, pe, Mode::NonBlocking) };
    }

    /// Starts a [`Context::get`].
    #[doc(alias = "shmem_get_nbi")]
    #[inline(always)]
    #[track_caller]
    pub fn get<T: Pod>(
        &self,
        mut dest: impl Dest<T> + 'env,
        source: impl Into<SymSlice<'env, T>>,
        pe: usize,
    ) {
        let (call, dest, source) = ("get (non-blocking)", dest.buffer_mut(), source.into());
        // SAFETY: see the module's documentation.
        unsafe {
            self.raw.get(call, dest.data, source.at, dest.matching(call, source.len()), pe, Mode::NonBlocking)
        };
    }

    /// Starts a [`Context::put_signal`].
    #[doc(alias = "shmem_put_signal_nbi")]
    #[inline(always)]
    #[track_caller]
    pub fn put_signal<T: Pod>(
        &self,
        dest: impl Into<SymSlice<'env, T>>,
        source: impl Source<T> + 'env,
        word: SymCell<'env, u64>,
        signal: Signal,
        pe: usize,
    ) {
        let (call, dest, source) = ("put_signal (non-blocking)", dest.into(), source.buffer());
        let len = dest.buffer().matching(call, source.count);
        // SAFETY: see the module's documentation.
        unsafe {
            self.raw.put_signal(call, dest.at, source.data, len, signal.on(word), pe, Mode::NonBlocking)
        };
    }
}
