//! Test data, and what programs do with it between calls.

use shmem::op::LongDouble;
use shmem::{Complex, Pod, SymSlice};
use std::hint::black_box;

const LINE: usize = 64;

/// A type that cases can make small values of.
pub trait Element: Pod + PartialEq {
    fn of(value: u8) -> Self;

    /// The `k`th value of a pattern. It is never zero, and differs from the last batch's.
    fn nth(nonce: u64, k: usize) -> Self {
        Self::of(((nonce + k as u64) % 127) as u8 + 1)
    }
}

macro_rules! elements {
    ($($($type:ty),+ => $make:expr;)+) => {$($(
        impl Element for $type {
            fn of(value: u8) -> Self {
                $make(value)
            }
        }
    )+)+};
}

elements! {
    i8 => u8::cast_signed;
    i16, i32, i64, u8, u16, u32, u64, f32, f64 => Self::from;
    LongDouble => |value| Self::from_f64(f64::from(value));
    Complex<f32>, Complex<f64> => |value: u8| Self::new(value.into(), (value / 2).into());
}

/// The number of 8-byte words that hold `bytes`.
pub fn words(bytes: usize) -> usize {
    bytes.div_ceil(size_of::<u64>())
}

/// Counts up from `first` in this PE's copy.
pub fn fill<'a>(array: impl Into<SymSlice<'a, u64>>, first: u64) {
    let array = array.into();
    (0..array.len()).for_each(|k| array.at(k).write(first + k as u64));
}

/// Whether [`fill`] would change nothing.
pub fn filled<'a>(array: impl Into<SymSlice<'a, u64>>, first: u64) -> bool {
    let array = array.into();
    (0..array.len()).all(|k| array.at(k).read() == first + k as u64)
}

/// Writes each cache line, as a program that computes a call's source does.
#[inline(always)]
pub fn rewrite<T: Pod>(array: SymSlice<T>) {
    each_line::<T>(array.len(), |k| array.at(k).write(array.at(k).read()));
}

/// Reads each cache line, as a program that uses a call's result does.
#[inline(always)]
pub fn consume<T: Pod>(array: SymSlice<T>) {
    each_line::<T>(array.len(), |k| _ = black_box(array.at(k).read()));
}

#[inline(always)]
pub fn each_line<T>(len: usize, mut visit: impl FnMut(usize)) {
    let mut k = 0;
    while k < len {
        visit(k);
        k += LINE / size_of::<T>();
    }
}
