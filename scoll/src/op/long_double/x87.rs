//! The x87's 80-bit format, computed by the x87.

use std::arch::asm;
use std::cmp::Ordering;

use bytemuck::{Pod, Zeroable};

/// Eight bytes, of a type that moves in one piece. The x87 is slow to load what was just stored in halves.
#[cfg(target_feature = "sse2")]
type Significand = f64;
#[cfg(not(target_feature = "sse2"))]
type Significand = u64;

/// Ten bytes of number, then padding, which is zero in results.
#[derive(Clone, Copy, Pod, Zeroable)]
#[cfg_attr(target_arch = "x86_64", repr(C, align(16)))]
#[cfg_attr(target_arch = "x86", repr(C))]
pub struct Raw {
    significand: Significand,
    /// The low 16 bits hold the sign and the exponent.
    exponent: usize,
}

/// Runs instructions that leave the x87's stack empty, as they find it.
macro_rules! x87 {
    ($($code:tt)+) => {
        asm!(
            $($code)+,
            out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
            out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
            options(nostack),
        )
    };
}

macro_rules! arithmetic {
    ($name:ident, $instruction:literal) => {
        #[inline]
        pub fn $name(self, other: Self) -> Self {
            let mut result = Self::zeroed();
            // SAFETY: reads ten bytes of each operand and writes ten of `result`.
            unsafe {
                x87!(
                    "fld tbyte ptr [{}]", "fld tbyte ptr [{}]", $instruction, "fstp tbyte ptr [{}]",
                    in(reg) &self, in(reg) &other, in(reg) &mut result
                );
            }
            // Loads of the same widths as the x87's stores need not wait for those to reach the cache.
            // SAFETY: both lie within `result`.
            unsafe {
                Self {
                    significand: (&raw const result.significand).read_volatile(),
                    exponent: (&raw const result.exponent).cast::<u16>().read_volatile().into(),
                }
            }
        }
    };
}

impl Raw {
    arithmetic!(sum, "faddp st(1), st");
    arithmetic!(product, "fmulp st(1), st");

    #[inline]
    pub fn from_f64(value: f64) -> Self {
        let mut result = Self::zeroed();
        // SAFETY: reads `value` and writes ten bytes of `result`.
        unsafe { x87!("fld qword ptr [{}]", "fstp tbyte ptr [{}]", in(reg) &value, in(reg) &mut result) };
        result
    }

    #[inline]
    pub fn to_f64(self) -> f64 {
        let mut result = 0.0;
        // SAFETY: reads ten bytes of `self` and writes `result`.
        unsafe { x87!("fld tbyte ptr [{}]", "fstp qword ptr [{}]", in(reg) &self, in(reg) &mut result) };
        result
    }

    #[inline]
    pub fn compare(self, other: Self) -> Option<Ordering> {
        let (above, below, unordered): (u8, u8, u8);
        // SAFETY: reads ten bytes of each operand.
        unsafe {
            x87!(
                "fld tbyte ptr [{}]", "fld tbyte ptr [{}]", "fucomip st, st(1)", "fstp st(0)",
                "seta {}", "setb {}", "setp {}",
                in(reg) &other, in(reg) &self,
                lateout(reg_byte) above, lateout(reg_byte) below, lateout(reg_byte) unordered
            );
        }
        (unordered == 0).then(|| above.cmp(&below))
    }
}
