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

#[cfg(all(target_arch = "x86", target_feature = "sse2"))]
pub(crate) mod joined;
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
mod x86;

use crate::Strides;
use bytemuck::Pod;
use std::arch::asm;
use std::mem::MaybeUninit;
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
        }
        match size_of::<T>() {
            8 => bytemuck::cast(read_word::<u64>(source.cast())),
            4 => bytemuck::cast(read_word::<u32>(source.cast())),
            2 => bytemuck::cast(read_word::<u16>(source.cast())),
            _ => {
                let value = opaque(source.cast_mut().cast()).cast::<T>().read();
                opaque(source.cast_mut().cast());
                value
            }
        }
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
            return dest.write_volatile(value);
        }
        match size_of::<T>() {
            8 => write_word::<u64>(dest.cast(), bytemuck::cast(value)),
            4 => write_word::<u32>(dest.cast(), bytemuck::cast(value)),
            2 => write_word::<u16>(dest.cast(), bytemuck::cast(value)),
            _ => {
                opaque(dest.cast()).cast::<T>().write(value);
                opaque(dest.cast());
            }
        }
    }
}

/// Copies `len` bytes, which may overlap. PEs wait on words, so if they are one aligned word of 2, 4 or 8
/// bytes, that is read once and written once, whole. A longer copy may write a byte twice, as the C library's does.
///
/// # Safety
/// Unless `len` is zero, `source` must be valid for reads and `dest` for writes of `len` bytes.
#[inline(always)]
pub unsafe fn bytes(dest: *mut u8, source: *const u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match len {
            9..=PIECE => any(dest, source, len),
            #[cfg(all(target_arch = "x86", target_feature = "sse2"))]
            8 => joined::Joined::load(source).store(dest),
            #[cfg(not(all(target_arch = "x86", target_feature = "sse2")))]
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

/// As [`bytes`], close behind another core that is writing `source`.
///
/// # Safety
/// The same, and the two must not overlap.
pub unsafe fn following(dest: *mut u8, source: *const u8, len: usize) {
    // SAFETY: the caller's promise, and the CPU has the vectors.
    unsafe {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        if x86::follows_by_vectors(len) {
            x86::by_vectors(opaque(dest), opaque(source.cast_mut()), len);
            opaque(dest);
            return;
        }
        bytes(dest, source, len);
    }
}

/// Whether [`bytes`] would do no better than the C library.
#[inline(always)]
#[allow(unused_variables, reason = "the addresses matter only on x86")]
pub fn is_plain(dest: *mut u8, source: *const u8, len: usize) -> bool {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    if x86::is_better(dest, source, len) {
        return false;
    }
    (9..=PIECE).contains(&len)
}

#[inline(always)]
unsafe fn any(dest: *mut u8, source: *const u8, len: usize) {
    // SAFETY: the caller vouches for the bytes.
    unsafe { unshared(opaque(dest), opaque(source.cast_mut()), len) };
    opaque(dest);
}

/// Sixteen bytes. On x86 the compiler would pass an array through the stack.
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
type Vector = x86::__m128i;
#[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
type Vector = [u64; 2];

/// As [`ptr::copy`], for memory that nobody else is using. The usual small sizes need no call.
///
/// # Safety
/// The same.
#[inline(always)]
pub unsafe fn unshared(dest: *mut u8, source: *const u8, len: usize) {
    /// Copies from `N` to `2 * N` `T`s' worth, as `N` at each end.
    #[inline(always)]
    unsafe fn ends<T: Copy, const N: usize>(dest: *mut u8, source: *const u8, len: usize) {
        let places = [0, len - size_of::<[T; N]>()];
        let [mut first, mut last] = [[MaybeUninit::<T>::uninit(); N]; 2];
        // SAFETY: all lie within the bytes, and are read before any is written.
        unsafe {
            let [from_first, from_last] = places.map(|at| source.add(at).cast::<MaybeUninit<T>>());
            let [to_first, to_last] = places.map(|at| dest.add(at).cast::<MaybeUninit<T>>());
            for i in 0..N {
                (first[i], last[i]) = (from_first.add(i).read_unaligned(), from_last.add(i).read_unaligned());
            }
            for i in 0..N {
                to_first.add(i).write_unaligned(first[i]);
                to_last.add(i).write_unaligned(last[i]);
            }
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        match len {
            33..=64 => ends::<Vector, 2>(dest, source, len),
            16..=32 => ends::<Vector, 1>(dest, source, len),
            8..16 => ends::<u64, 1>(dest, source, len),
            4..8 => ends::<u32, 1>(dest, source, len),
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            _ if x86::is_better(dest, source, len) => x86::copy(dest, source, len),
            _ => ptr::copy(source, dest, len),
        }
    }
}

/// A piece of this size is usually copied with string moves, which overwrite a cache line without
/// fetching it first. For a larger one the C library may change to loops that are up to three times slower when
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

/// Copies the blocks that `strides` describes.
///
/// # Safety
/// Each block must be valid as for [`bytes`].
#[inline(always)]
pub unsafe fn strided(dest: *mut u8, source: *const u8, strides: Strides) {
    // Each arm is the same loop, compiled for one size of block.
    #[inline(always)]
    unsafe fn blocks(dest: *mut u8, source: *const u8, strides: Strides, copy: impl Fn(*mut u8, *const u8)) {
        for index in 0..strides.count {
            // SAFETY: the promise made to `strided`.
            unsafe { copy(dest.add(index * strides.dest), source.add(index * strides.source)) };
        }
    }
    let (dest, source) = (opaque(dest), opaque(source.cast_mut()));
    // SAFETY: the caller's promise.
    unsafe {
        let fixed = |block| move |dest, source| ptr::copy(source, dest, block);
        match strides.block {
            0 => {}
            block if block == strides.dest && block == strides.source => {
                bytes(dest, source, block * strides.count)
            }
            1 => blocks(dest, source, strides, fixed(1)),
            2 => blocks(dest, source, strides, fixed(2)),
            4 => blocks(dest, source, strides, fixed(4)),
            8 => blocks(dest, source, strides, fixed(8)),
            16 => blocks(dest, source, strides, fixed(16)),
            block => blocks(
                dest,
                source,
                strides,
                #[inline(always)]
                |dest, source| unshared(dest, source, block),
            ),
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
        fn bytes_arrive_however_they_overlap(
            len in prop_oneof![0..70usize, 70..3000usize], from in 0..80usize,
            to in prop_oneof![0..80usize, 3000..3100usize, 4096..4200usize],
        ) {
            let mut actual: Vec<u8> = (0..=250).cycle().take(7200).collect();
            let (mut expected, data) = (actual.clone(), actual.as_mut_ptr());
            expected.copy_within(from..from + len, to);
            // SAFETY: the line above indexed the same bytes.
            unsafe { bytes(data.add(to), data.add(from), len) };
            prop_assert!(actual == expected);
        }

        #[test]
        fn blocks_arrive_and_their_surroundings_stay(
            block in 0..40usize, count in 0..4usize, gaps in [0..3usize, 0..3], starts in [0..9usize, 0..9],
        ) {
            let strides = Strides { dest: block + gaps[0], source: block + gaps[1], block, count };
            let source: Vec<u8> = (1..=160).collect();
            let (mut actual, mut expected) = ([0; 160], [0; 160]);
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
