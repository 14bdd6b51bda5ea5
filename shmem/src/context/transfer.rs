//! Put and get.
//!
//! The unsafe calls here rest on the same facts. A handle's elements exist on every PE and are not lent
//! while it lives, a buffer is valid while the value that gave it lives, and the sizes were checked.

use super::Context;
use super::kind::Writes;
use crate::raw::{self, Amo, Mode, Op, Strides, Width};
use crate::{Dest, Source, SymCell, SymSlice};
use bytemuck::Pod;

/// An update of a signal word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// Stores the value.
    Set(u64),
    /// Adds the value.
    Add(u64),
}

impl Signal {
    #[inline(always)]
    pub(super) fn on(self, word: SymCell<u64>) -> (usize, Amo) {
        let amo = match self {
            Signal::Set(value) => Amo::new(Op::Set, Width::W64, value),
            Signal::Add(value) => Amo::new(Op::Add, Width::W64, value),
        };
        (word.slice.at, amo)
    }
}

impl<K> Context<K> {
    /// Copies `source` to `dest` on `pe`. On return `source` is free, though the data may not have landed.
    /// It panics if the lengths differ.
    ///
    /// ```
    /// let world = shmem::init()?;
    /// let array = world.alloc::<i32>(4)?;
    /// world.put(array.slice(2..), &[7, 8], 0);
    /// world.quiet();
    /// let mut back = [0; 4];
    /// world.get(&mut back, &array, 0);
    /// assert_eq!(back, [0, 0, 7, 8]);
    /// # Ok::<(), shmem::Error>(())
    /// ```
    #[doc(alias = "shmem_put", alias = "shmem_putmem")]
    #[inline(always)]
    #[track_caller]
    pub fn put<'a, T: Pod>(&self, dest: impl Into<SymSlice<'a, T>>, source: impl Source<T>, pe: usize)
    where
        K: Writes<'a>,
    {
        let (dest, source) = (dest.into(), source.buffer());
        let len = dest.buffer().matching("put", source.count);
        // SAFETY: see the module's documentation.
        unsafe { self.raw.put("put", dest.at, source.data, len, pe, Mode::Blocking) };
    }

    /// Copies `source` on `pe` to `dest`. It panics if the lengths differ.
    #[doc(alias = "shmem_get", alias = "shmem_getmem")]
    #[inline(always)]
    #[track_caller]
    pub fn get<'a, T: Pod>(&self, mut dest: impl Dest<T>, source: impl Into<SymSlice<'a, T>>, pe: usize) {
        let (dest, source) = (dest.buffer_mut(), source.into());
        // SAFETY: see the module's documentation.
        unsafe {
            self.raw.get("get", dest.data, source.at, dest.matching("get", source.len()), pe, Mode::Blocking)
        };
    }

    /// Writes one element on `pe`.
    #[doc(alias = "shmem_p")]
    #[inline(always)]
    #[track_caller]
    pub fn p<'a, T: Pod>(&self, dest: SymCell<'a, T>, value: T, pe: usize)
    where
        K: Writes<'a>,
    {
        // SAFETY: see the module's documentation.
        unsafe { self.raw.store("p", dest.offset(), value, pe) };
    }

    /// Reads one element on `pe`.
    #[doc(alias = "shmem_g")]
    #[inline(always)]
    #[track_caller]
    pub fn g<T: Pod>(&self, source: SymCell<T>, pe: usize) -> T {
        // SAFETY: see the module's documentation.
        unsafe { self.raw.load("g", source.offset(), pe) }
    }

    /// Puts `source[i * source_stride]` in `dest[i * dest_stride]`, for `i` below `count`. It panics if a
    /// stride is zero, or an element is out of bounds.
    #[doc(alias = "shmem_iput")]
    #[inline]
    #[track_caller]
    pub fn iput<'a, T: Pod>(
        &self,
        dest: impl Into<SymSlice<'a, T>>,
        source: impl Source<T>,
        dest_stride: usize,
        source_stride: usize,
        count: usize,
        pe: usize,
    ) where
        K: Writes<'a>,
    {
        self.ibput(dest, source, dest_stride, source_stride, 1, count, pe);
    }

    /// As [`Context::iput`], from `pe`.
    #[doc(alias = "shmem_iget")]
    #[inline]
    #[track_caller]
    pub fn iget<'a, T: Pod>(
        &self,
        dest: impl Dest<T>,
        source: impl Into<SymSlice<'a, T>>,
        dest_stride: usize,
        source_stride: usize,
        count: usize,
        pe: usize,
    ) {
        self.ibget(dest, source, dest_stride, source_stride, 1, count, pe);
    }

    /// As [`Context::iput`], for `count` blocks of `block` elements. A stride runs from one block's start
    /// to the next, and must be at least `block`.
    #[doc(alias = "shmem_ibput")]
    #[inline]
    #[track_caller]
    #[allow(clippy::too_many_arguments, reason = "the standard's routine has as many")]
    pub fn ibput<'a, T: Pod>(
        &self,
        dest: impl Into<SymSlice<'a, T>>,
        source: impl Source<T>,
        dest_stride: usize,
        source_stride: usize,
        block: usize,
        count: usize,
        pe: usize,
    ) where
        K: Writes<'a>,
    {
        let (dest, source) = (dest.into(), source.buffer());
        let strides = checked::<T>(
            "strided put",
            [(dest.len(), dest_stride), (source.count, source_stride)],
            block,
            count,
        );
        // SAFETY: see the module's documentation.
        unsafe { self.raw.put_strided("strided put", dest.at, source.data, strides, pe) };
    }

    /// As [`Context::ibput`], from `pe`.
    #[doc(alias = "shmem_ibget")]
    #[inline]
    #[track_caller]
    #[allow(clippy::too_many_arguments, reason = "the standard's routine has as many")]
    pub fn ibget<'a, T: Pod>(
        &self,
        mut dest: impl Dest<T>,
        source: impl Into<SymSlice<'a, T>>,
        dest_stride: usize,
        source_stride: usize,
        block: usize,
        count: usize,
        pe: usize,
    ) {
        let (dest, source) = (dest.buffer_mut(), source.into());
        let strides = checked::<T>(
            "strided get",
            [(dest.count, dest_stride), (source.len(), source_stride)],
            block,
            count,
        );
        // SAFETY: see the module's documentation.
        unsafe { self.raw.get_strided("strided get", dest.data, source.at, strides, pe) };
    }

    /// As [`Context::put`], and then applies `signal` to `word` on `pe`. Whoever sees the signal sees the data.
    ///
    /// ```
    /// use shmem::{Cmp, Signal};
    /// let world = shmem::init()?;
    /// let (data, ready) = (world.alloc::<f64>(2)?, world.alloc::<u64>(1)?);
    /// world.put_signal(&data, &[0.5, 1.5], ready.at(0), Signal::Set(1), world.my_pe());
    /// world.wait_until(ready.at(0), Cmp::Eq, 1);
    /// assert_eq!(data.to_vec(), [0.5, 1.5]);
    /// # Ok::<(), shmem::Error>(())
    /// ```
    #[doc(alias = "shmem_put_signal")]
    #[inline(always)]
    #[track_caller]
    pub fn put_signal<'a, T: Pod>(
        &self,
        dest: impl Into<SymSlice<'a, T>>,
        source: impl Source<T>,
        word: SymCell<'a, u64>,
        signal: Signal,
        pe: usize,
    ) where
        K: Writes<'a>,
    {
        let (dest, source) = (dest.into(), source.buffer());
        let len = dest.buffer().matching("put_signal", source.count);
        // SAFETY: see the module's documentation.
        unsafe {
            self.raw.put_signal("put_signal", dest.at, source.data, len, signal.on(word), pe, Mode::Blocking)
        };
    }

    /// Applies `signal` to `word` on `pe`.
    #[doc(alias = "shmem_signal_set", alias = "shmem_signal_add")]
    #[inline(always)]
    #[track_caller]
    pub fn signal<'a>(&self, word: SymCell<'a, u64>, signal: Signal, pe: usize)
    where
        K: Writes<'a>,
    {
        let (at, amo) = signal.on(word);
        // SAFETY: see the module's documentation.
        unsafe { self.raw.update("signal", at, amo, pe, std::ptr::null_mut()) };
    }
}

/// The shape of a strided call, given the length and the stride of its dest and of its source.
#[inline(always)]
#[track_caller]
pub(crate) fn checked<T>(
    call: &'static str,
    sides: [(usize, usize); 2],
    block: usize,
    count: usize,
) -> Strides {
    let [dest, source] = sides.map(|(_, stride)| stride.cast_signed());
    let strides = raw::byte_strides(call, dest, source, block, count, size_of::<T>());
    for ((len, stride), (name, bytes)) in
        sides.into_iter().zip([("dest", strides.dest), ("source", strides.source)])
    {
        assert!(
            strides.span(bytes).is_some_and(|span| span <= len * size_of::<T>()),
            "{call}: {count} blocks of {block} at stride {stride} run past the {len} elements of {name}; pass a longer one"
        );
    }
    strides
}
