//! Copies to and from memory that others may be using at the same time.
//!
//! # Why a racing copy is sound
//!
//! A data race is undefined behaviour because the compiler may assume that there is none: it may read a
//! location twice and expect one value, or carry a value past a store that it cannot see. Here it gets no
//! such chance. A word moves by a volatile access, which happens exactly once. Anything else is copied
//! between two `asm!` blocks that hide where the pointers came from and may have changed any memory, so
//! the compiler knows nothing of the bytes before or after, as with a call into a foreign library. What
//! remains is the machine's behaviour: each byte read is one that somebody wrote. Elements are
//! [`Pod`], so any mixture of bytes is a value.

use crate::Strides;
use bytemuck::Pod;
use std::arch::asm;
use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Hides a pointer's origin, and everything known about memory.
#[inline(always)]
fn opaque(mut pointer: *mut u8) -> *mut u8 {
    // SAFETY: the block holds no instruction.
    unsafe { asm!("/* {0} */", inout(reg) pointer, options(nostack, preserves_flags)) };
    pointer
}

/// Whether one instruction can move a `T` at any address that suits `T`.
const fn is_word<T>() -> bool {
    size_of::<T>() <= size_of::<usize>() && size_of::<T>() == align_of::<T>()
}

/// Reads a value.
///
/// # Safety
/// `source` must be aligned and valid for reads.
#[inline(always)]
pub unsafe fn load<T: Pod>(source: *const T) -> T {
    // SAFETY: the caller's promise.
    unsafe {
        if is_word::<T>() {
            return source.read_volatile();
        } else if size_of::<T>() == 8 {
            return bytemuck::cast(read_word::<u64>(source.cast()));
        }
        let mut value = T::zeroed();
        bytes((&raw mut value).cast(), source.cast(), size_of::<T>());
        value
    }
}

/// Writes a value.
///
/// # Safety
/// `dest` must be aligned and valid for writes.
#[inline(always)]
pub unsafe fn store<T: Pod>(dest: *mut T, value: T) {
    // SAFETY: the caller's promise.
    unsafe {
        if is_word::<T>() {
            dest.write_volatile(value);
        } else if size_of::<T>() == 8 {
            write_word::<u64>(dest.cast(), bytemuck::cast(value));
        } else {
            bytes(dest.cast(), (&raw const value).cast(), size_of::<T>());
        }
    }
}

/// Copies `len` bytes, which may overlap. PEs wait on words, so an aligned word of 2, 4 or 8 bytes is
/// read in one piece and written in one piece.
///
/// # Safety
/// Unless `len` is zero, `source` must be valid for reads and `dest` for writes of `len` bytes.
#[inline(always)]
pub unsafe fn bytes(dest: *mut u8, source: *const u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match len {
            9..=PIECE => any(dest, source, len),
            8 => word::<u64>(dest, source),
            4 => word::<u32>(dest, source),
            2 => word::<u16>(dest, source),
            1 => word::<u8>(dest, source),
            0 => {}
            3 | 5..=7 => any(dest, source, len),
            _ => in_pieces(dest, source, len),
        }
    }
}

#[inline(always)]
unsafe fn any(dest: *mut u8, source: *const u8, len: usize) {
    // The 32-bit C library never uses string moves, which are the fastest from about this size.
    #[cfg(target_arch = "x86")]
    if len >= 2048 && dest.addr().abs_diff(source.addr()) >= len {
        // SAFETY: the caller vouches for the bytes. The compiler reserves `esi`, so it is swapped in and out.
        return unsafe {
            asm!(
                "xchg esi, {source}", "rep movsb", "mov esi, {source}",
                source = inout(reg) source => _, inout("edi") dest => _, inout("ecx") len => _,
                options(nostack, preserves_flags),
            )
        };
    }
    // SAFETY: the caller vouches for the bytes.
    unsafe { ptr::copy(opaque(source.cast_mut()), opaque(dest), len) };
    opaque(dest);
}

/// The C library copies a piece of this size with string moves, which overwrite a cache line without
/// fetching it first. For a larger one it may change to loops that are up to three times slower when
/// another core has the lines.
const PIECE: usize = 256 << 10;

#[inline(never)]
unsafe fn in_pieces(dest: *mut u8, source: *const u8, len: usize) {
    let piece = if dest.addr().abs_diff(source.addr()) < len { len } else { PIECE };
    // SAFETY: the caller vouches for the bytes, and overlapping ones go in one piece.
    (0..len).step_by(piece).for_each(|at| unsafe { any(dest.add(at), source.add(at), piece.min(len - at)) });
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Unaligned<T>(T);

/// Reads 1, 2, 4 or 8 bytes, in one piece if they are aligned. A 32-bit host needs an atomic for 8.
#[inline(always)]
unsafe fn read_word<T: Pod>(source: *const T) -> T {
    // SAFETY: the caller vouches for the bytes, and each access has the alignment that it needs.
    unsafe {
        match source.addr().is_multiple_of(size_of::<T>()) {
            true if size_of::<T>() > size_of::<usize>() => {
                bytemuck::cast((*source.cast::<AtomicU64>()).load(Relaxed))
            }
            true => source.read_volatile(),
            false => source.cast::<Unaligned<T>>().read_volatile().0,
        }
    }
}

/// Writes as [`read_word`] reads.
#[inline(always)]
unsafe fn write_word<T: Pod>(dest: *mut T, value: T) {
    // SAFETY: as for `read_word`.
    unsafe {
        match dest.addr().is_multiple_of(size_of::<T>()) {
            true if size_of::<T>() > size_of::<usize>() => {
                (*dest.cast::<AtomicU64>()).store(bytemuck::cast(value), Relaxed)
            }
            true => dest.write_volatile(value),
            false => dest.cast::<Unaligned<T>>().write_volatile(Unaligned(value)),
        }
    }
}

#[inline(always)]
unsafe fn word<T: Pod>(dest: *mut u8, source: *const u8) {
    // SAFETY: the caller vouches for the bytes.
    unsafe { write_word::<T>(dest.cast(), read_word(source.cast())) };
}

/// Asks the CPU to fetch the cache line at `address`, which need not be valid, for writing.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    macro_rules! hint {
        ($($architecture:literal => $instruction:literal,)*) => {$(
            #[cfg(target_arch = $architecture)]
            // SAFETY: a prefetch changes no memory, and never faults.
            unsafe { asm!($instruction, in(reg) address.addr(), options(nostack, preserves_flags, readonly)) };
        )*};
    }
    hint! {
        "x86_64" => "prefetchw [{}]",
        "x86" => "prefetcht0 [{}]",
        "aarch64" => "prfm pstl1keep, [{}]",
        "arm" => "pld [{}]",
        "powerpc64" => "dcbtst 0, {}",
    }
}

/// Copies the blocks that `strides` describes.
///
/// # Safety
/// Each block must be valid as for [`bytes`].
pub unsafe fn strided(dest: *mut u8, source: *const u8, strides: Strides) {
    // Each arm is the same loop, compiled for one size of block.
    #[inline(always)]
    unsafe fn blocks(dest: *mut u8, source: *const u8, strides: Strides, block: usize) {
        for index in 0..strides.count {
            // SAFETY: the promise made to `strided`.
            unsafe { ptr::copy(source.add(index * strides.source), dest.add(index * strides.dest), block) };
        }
    }
    let (dest, source) = (opaque(dest), opaque(source.cast_mut()));
    // SAFETY: the caller's promise.
    unsafe {
        match strides.block {
            0 => {}
            block if block == strides.dest && block == strides.source => {
                bytes(dest, source, block * strides.count)
            }
            1 => blocks(dest, source, strides, 1),
            2 => blocks(dest, source, strides, 2),
            4 => blocks(dest, source, strides, 4),
            8 => blocks(dest, source, strides, 8),
            16 => blocks(dest, source, strides, 16),
            block => blocks(dest, source, strides, block),
        }
    }
    opaque(dest);
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), cases: 2000, ..Default::default() })]

        #[test]
        fn blocks_arrive_and_their_surroundings_stay(
            block in 0..20usize, count in 0..6usize, gaps in [0..3usize, 0..3], starts in [0..9usize, 0..9],
        ) {
            let strides = Strides { dest: block + gaps[0], source: block + gaps[1], block, count };
            let source: Vec<u8> = (1..=128).collect();
            let (mut actual, mut expected) = ([0; 128], [0; 128]);
            for index in 0..count {
                let from = &source[starts[1] + index * strides.source..][..block];
                expected[starts[0] + index * strides.dest..][..block].copy_from_slice(from);
            }
            // SAFETY: the loop above indexed the same blocks.
            unsafe { strided(actual[starts[0]..].as_mut_ptr(), source[starts[1]..].as_ptr(), strides) };
            prop_assert_eq!(actual, expected);
        }
    }
}
