//! Values of 4 or 8 bytes, as an [`Amo`](super::Amo) holds them.

use atomic::Width;
use bytemuck::{Pod, cast};

/// The operand that stands for `value`.
#[inline(always)]
pub fn to_bits<T: Pod>(value: T) -> u64 {
    match Width::of::<T>() {
        Width::W32 => cast::<T, u32>(value).into(),
        Width::W64 => cast(value),
    }
}

/// The value that a result stands for.
#[inline(always)]
pub fn from_bits<T: Pod>(bits: u64) -> T {
    match Width::of::<T>() {
        Width::W32 => cast(bits as u32),
        Width::W64 => cast(bits),
    }
}
