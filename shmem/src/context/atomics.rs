//! Atomic operations.

use super::kind::Writes;
use super::{Context, NonBlocking};
use crate::SymCell;
use crate::raw::{Amo, Op, Width, from_bits, to_bits};
use crate::sealed::Sealed;
use bytemuck::Pod;
use std::ptr;

/// A type that can be fetched, set and swapped atomically: an integer or a float of 32 or 64 bits.
pub trait Atomic: Pod + Sealed {}

/// A type with all the atomic operations: an integer of 32 or 64 bits.
pub trait AtomicInt: Atomic {}

macro_rules! atomic_types {
    (floats: $($float:ty),*; integers: $($int:ty),*) => {
        $(impl Sealed for $float {} impl Atomic for $float {})*
        $(impl Sealed for $int {} impl Atomic for $int {} impl AtomicInt for $int {})*
    };
}

atomic_types!(floats: f32, f64; integers: i32, i64, isize, u32, u64, usize);

/// For each row: a method that returns the old value, and its non-blocking twin.
/// The expressions are the operand and the value to compare with.
macro_rules! fetches {
    ($(
        #[doc = $doc:literal]
        $bound:ident: $fetching:ident($($arg:ident),*) = $op:ident($operand:expr, $compare:expr);
    )*) => {$(
        impl<K> Context<K> {
            #[doc = concat!($doc, " Returns the value that it had.")]
            #[inline(always)]
            #[track_caller]
            pub fn $fetching<T: $bound>(&self, word: SymCell<T>, $($arg: T,)* pe: usize) -> T {
                let amo = Amo { op: Op::$op, width: Width::of::<T>(), operand: $operand, compare: $compare };
                // SAFETY: the handle's element is aligned, exists on every PE, and is not lent.
                from_bits(unsafe { self.raw.fetch(stringify!($fetching), word.slice.at, amo, pe) })
            }
        }

        impl<'env> NonBlocking<'_, 'env> {
            #[doc = concat!($doc, " The value that it had is in `old` when the scope ends.")]
            #[inline(always)]
            #[track_caller]
            pub fn $fetching<T: $bound>(&self, old: &'env mut T, word: SymCell<'env, T>, $($arg: T,)* pe: usize) {
                let amo = Amo { op: Op::$op, width: Width::of::<T>(), operand: $operand, compare: $compare };
                let call = concat!(stringify!($fetching), " (non-blocking)");
                // SAFETY: as for the blocking form, and `old` stays borrowed until the scope's quiet.
                unsafe { self.raw.update(call, word.slice.at, amo, pe, ptr::from_mut(old).cast()) };
            }
        }
    )*};
}

/// The forms that fetch nothing, and so need not wait.
macro_rules! updates {
    ($(#[doc = $doc:literal] $bound:ident: $name:ident($($arg:ident),*) = $op:ident($operand:expr);)*) => {
        impl<K> Context<K> {$(
            #[doc = concat!($doc, " Like a put, it may return before it lands.")]
            #[inline(always)]
            #[track_caller]
            pub fn $name<'a, T: $bound>(&self, word: SymCell<'a, T>, $($arg: T,)* pe: usize)
            where
                K: Writes<'a>,
            {
                let amo = Amo::new(Op::$op, Width::of::<T>(), $operand);
                // SAFETY: the handle's element is aligned, exists on every PE, and is not lent.
                unsafe { self.raw.update(stringify!($name), word.slice.at, amo, pe, ptr::null_mut()) };
            }
        )*}
    };
}

fetches! {
    /// Atomically reads `word` on `pe`.
    Atomic: atomic_fetch() = Fetch(0, 0);
    /// Atomically stores `value` in `word` on `pe`.
    Atomic: atomic_swap(value) = Swap(to_bits(value), 0);
    /// Atomically stores `value` in `word` on `pe`, if that equals `expected`.
    AtomicInt: atomic_compare_swap(expected, value) = CompareSwap(to_bits(value), to_bits(expected));
    /// Atomically adds one to `word` on `pe`, wrapping.
    AtomicInt: atomic_fetch_inc() = Add(1, 0);
    /// Atomically adds `value` to `word` on `pe`, wrapping.
    AtomicInt: atomic_fetch_add(value) = Add(to_bits(value), 0);
    /// Atomically ands `value` into `word` on `pe`.
    AtomicInt: atomic_fetch_and(value) = And(to_bits(value), 0);
    /// Atomically ors `value` into `word` on `pe`.
    AtomicInt: atomic_fetch_or(value) = Or(to_bits(value), 0);
    /// Atomically xors `value` into `word` on `pe`.
    AtomicInt: atomic_fetch_xor(value) = Xor(to_bits(value), 0);
}

updates! {
    /// Atomically stores `value` in `word` on `pe`.
    Atomic: atomic_set(value) = Set(to_bits(value));
    /// Atomically adds one to `word` on `pe`, wrapping.
    AtomicInt: atomic_inc() = Add(1);
    /// Atomically adds `value` to `word` on `pe`, wrapping.
    AtomicInt: atomic_add(value) = Add(to_bits(value));
    /// Atomically ands `value` into `word` on `pe`.
    AtomicInt: atomic_and(value) = And(to_bits(value));
    /// Atomically ors `value` into `word` on `pe`.
    AtomicInt: atomic_or(value) = Or(to_bits(value));
    /// Atomically xors `value` into `word` on `pe`.
    AtomicInt: atomic_xor(value) = Xor(to_bits(value));
}
