//! The copies that the C library does badly on x86. In 32-bit programs it uses neither string moves nor wide
//! vectors. In 64-bit ones it uses string moves even where they stall.

#[cfg(target_arch = "x86")]
pub(super) use std::arch::x86::{__m128i, __m256i};
#[cfg(target_arch = "x86_64")]
pub(super) use std::arch::x86_64::{__m128i, __m256i};
use std::ptr;

/// String moves are the fastest from about this size, and the C library uses none below it.
const STRINGS_FROM: usize = 2048;

/// Zen 3's string moves take 14 to 27 times as long if `dest` is 1 to 31 bytes further into its page than `source`.
#[inline(always)]
fn strings_stall(dest: *mut u8, source: *const u8) -> bool {
    (1..32).contains(&(dest.addr().wrapping_sub(source.addr()) % 4096))
}

/// Whether [`copy`] beats the C library.
#[inline(always)]
pub(super) fn is_better(dest: *mut u8, source: *const u8, len: usize) -> bool {
    let is_quicker =
        if cfg!(target_arch = "x86") { len > 64 } else { len >= STRINGS_FROM && strings_stall(dest, source) };
    is_quicker && dest.addr().abs_diff(source.addr()) >= len
}

/// As [`ptr::copy_nonoverlapping`], where [`is_better`] holds.
#[inline]
pub(super) unsafe fn copy(dest: *mut u8, source: *const u8, len: usize) {
    // SAFETY: the caller vouches for the bytes. The compiler reserves `esi`, so it is swapped in and out.
    unsafe {
        #[cfg(target_arch = "x86")]
        if len >= STRINGS_FROM && !strings_stall(dest, source) {
            return std::arch::asm!(
                "xchg esi, {source}", "rep movsb", "mov esi, {source}",
                source = inout(reg) source => _, inout("edi") dest => _, inout("ecx") len => _,
                options(nostack, preserves_flags),
            );
        }
        if is_x86_feature_detected!("avx2") {
            by_vectors(dest, source, len);
        } else {
            ptr::copy_nonoverlapping(source, dest, len);
        }
    }
}

/// Whether [`by_vectors`] can and should read `len` bytes that another core has just written. On Zen 3, string
/// moves can halve that core's speed if the two share a cache. Zen 5, which has AVX-512, does well with them.
#[inline]
pub(super) fn follows_by_vectors(len: usize) -> bool {
    len >= STRINGS_FROM && is_x86_feature_detected!("avx2") && !is_x86_feature_detected!("avx512f")
}

/// As [`ptr::copy_nonoverlapping`], for at least 64 bytes.
#[target_feature(enable = "avx2")]
pub(super) unsafe fn by_vectors(dest: *mut u8, source: *const u8, len: usize) {
    type Line = [__m256i; 2];
    // SAFETY: the caller vouches for the bytes, and each line lies within them.
    let line = |at| unsafe {
        dest.add(at).cast::<Line>().write_unaligned(source.add(at).cast::<Line>().read_unaligned())
    };
    let last = len - size_of::<Line>();
    (0..last).step_by(size_of::<Line>()).for_each(line);
    line(last);
}
