//! The local side of a call: ordinary slices, or this PE's copy of symmetric memory.

use super::{SymArray, SymCell, SymSlice};
use crate::sealed::Sealed;
use bytemuck::Pod;

/// Local elements as raw memory, valid while the value that gave them lives.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub(crate) data: *mut u8,
    pub(crate) count: usize,
    pub(crate) bytes: usize,
}

impl Buffer {
    #[inline(always)]
    fn new<T>(data: *const T, count: usize) -> Buffer {
        Buffer { data: data.cast_mut().cast(), count, bytes: count * size_of::<T>() }
    }

    /// The size in bytes of this destination, which must have `count` elements.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn matching(self, call: &str, count: usize) -> usize {
        if self.count != count {
            wrong_length(call, self.count, count);
        }
        self.bytes
    }
}

#[cold]
#[track_caller]
fn wrong_length(call: &str, has: usize, needs: usize) -> ! {
    panic!("{call}: dest has {has} elements, but the source calls for {needs}; slice them to match")
}

/// Elements that a call reads on this PE: a borrowed slice, array or `Vec`, or symmetric memory.
pub trait Source<T>: Sealed {
    #[doc(hidden)]
    fn buffer(&self) -> Buffer;
}

/// Elements that a call writes on this PE: a mutably borrowed slice, array or `Vec`, or symmetric memory.
pub trait Dest<T>: Sealed {
    #[doc(hidden)]
    fn buffer_mut(&mut self) -> Buffer;
}

macro_rules! ordinary {
    ($($type:ty $(where const $n:ident)?),*) => {$(
        impl<T $(, const $n: usize)?> Sealed for &$type {}
        impl<T: Pod $(, const $n: usize)?> Source<T> for &$type {
            #[inline(always)]
            fn buffer(&self) -> Buffer {
                Buffer::new(self.as_ptr(), self.len())
            }
        }

        impl<T $(, const $n: usize)?> Sealed for &mut $type {}
        impl<T: Pod $(, const $n: usize)?> Dest<T> for &mut $type {
            #[inline(always)]
            fn buffer_mut(&mut self) -> Buffer {
                Buffer::new(self.as_mut_ptr(), self.len())
            }
        }
    )*};
}

ordinary!([T], Vec<T>, [T; N] where const N);

macro_rules! symmetric {
    ($($type:ty),*) => {$(
        impl<T> Sealed for $type {}
        impl<T: Pod> Source<T> for $type {
            #[inline(always)]
            fn buffer(&self) -> Buffer {
                let slice = SymSlice::from(*self);
                Buffer::new(slice.local, slice.len())
            }
        }

        impl<T: Pod> Dest<T> for $type {
            #[inline(always)]
            fn buffer_mut(&mut self) -> Buffer {
                self.buffer()
            }
        }
    )*};
}

symmetric!(SymSlice<'_, T>, SymCell<'_, T>, &SymArray<'_, T>);
