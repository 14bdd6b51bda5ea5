//! Copies on 32-bit x86, whose C library uses neither string moves nor wide vectors.

use std::arch::asm;
use std::arch::x86::__m256i;
use std::ptr;

/// String moves are the fastest from about this size.
const STRINGS_FROM: usize = 2048;

/// As [`ptr::copy_nonoverlapping`], for at least 64 bytes.
#[inline]
pub(super) unsafe fn copy(dest: *mut u8, source: *const u8, len: usize) {
    // SAFETY: the caller vouches for the bytes. The compiler reserves `esi`, so it is swapped in and out.
    unsafe {
        if len >= STRINGS_FROM {
            asm!(
                "xchg esi, {source}", "rep movsb", "mov esi, {source}",
                source = inout(reg) source => _, inout("edi") dest => _, inout("ecx") len => _,
                options(nostack, preserves_flags),
            );
        } else if is_x86_feature_detected!("avx2") {
            by_vectors(dest, source, len);
        } else {
            ptr::copy_nonoverlapping(source, dest, len);
        }
    }
}

#[target_feature(enable = "avx2")]
unsafe fn by_vectors(dest: *mut u8, source: *const u8, len: usize) {
    type Line = [__m256i; 2];
    // SAFETY: the caller vouches for the bytes, and each line lies within them.
    let line = |at| unsafe {
        dest.add(at).cast::<Line>().write_unaligned(source.add(at).cast::<Line>().read_unaligned())
    };
    let last = len - size_of::<Line>();
    (0..last).step_by(size_of::<Line>()).for_each(line);
    line(last);
}

/// Eight bytes in a vector register, from which 32-bit x86 can write them in one piece. Putting them there
/// before the address is worked out frees two of its few other registers for that.
#[cfg(target_feature = "sse2")]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(crate) struct Joined(f64);

#[cfg(target_feature = "sse2")]
impl Joined {
    #[inline(always)]
    pub fn new(bits: u64) -> Joined {
        let mut value = f64::from_bits(bits);
        // SAFETY: the block holds no instruction.
        unsafe { asm!("/* {0} */", inout(xmm_reg) value, options(pure, nomem, nostack, preserves_flags)) };
        Joined(value)
    }

    /// As [`super::load`], at any alignment.
    #[inline(always)]
    pub unsafe fn load(source: *const u8) -> Joined {
        let value;
        // SAFETY: the caller's promise.
        unsafe {
            asm!("movq {}, [{}]", out(xmm_reg) value, in(reg) source, options(nostack, preserves_flags))
        };
        Joined(value)
    }

    /// As [`super::store`], at any alignment.
    #[inline(always)]
    pub unsafe fn store(self, dest: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { asm!("movq [{}], {}", in(reg) dest, in(xmm_reg) self.0, options(nostack, preserves_flags)) };
    }
}
