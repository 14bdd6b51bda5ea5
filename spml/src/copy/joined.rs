//! 64-bit words on 32-bit x86.

use std::arch::asm;

/// Eight bytes in a vector register, from which 32-bit x86 can write them in one piece. Putting them there
/// before the address is worked out frees two of its few other registers for that.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(crate) struct Joined(f64);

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
