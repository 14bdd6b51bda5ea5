//! IEEE binary128 on aarch64, computed by the routines that every compiler's runtime library has.

use std::arch::aarch64::uint8x16_t;
use std::arch::asm;
use std::cmp::Ordering;

use bytemuck::{Pod, Zeroable, cast};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Raw(u128);

// These take and return their numbers in vector registers, which a stable signature cannot say, so
// they are called from assembly only.
unsafe extern "C" {
    fn __addtf3();
    fn __multf3();
    fn __extenddftf2();
    fn __trunctfdf2();
}

const SIGN: u128 = 1 << 127;
const INFINITY: u128 = 0x7fff << 112;

macro_rules! arithmetic {
    ($name:ident, $routine:ident) => {
        #[inline]
        pub fn $name(self, other: Self) -> Self {
            let [mut a, b]: [uint8x16_t; 2] = [self, other].map(cast);
            // SAFETY: a call by the C convention, with two binary128 arguments and one result.
            unsafe { asm!("bl {}", sym $routine, inout("v0") a, in("v1") b, clobber_abi("C")) };
            cast(a)
        }
    };
}

impl Raw {
    arithmetic!(sum, __addtf3);
    arithmetic!(product, __multf3);

    #[inline]
    pub fn from_f64(value: f64) -> Self {
        let result: uint8x16_t;
        // SAFETY: a call by the C convention, from a double to a binary128.
        unsafe { asm!("bl {}", sym __extenddftf2, in("v0") value, lateout("v0") result, clobber_abi("C")) };
        cast(result)
    }

    #[inline]
    pub fn to_f64(self) -> f64 {
        let value: uint8x16_t = cast(self);
        let result;
        // SAFETY: a call by the C convention, from a binary128 to a double.
        unsafe { asm!("bl {}", sym __trunctfdf2, in("v0") value, lateout("v0") result, clobber_abi("C")) };
        result
    }

    #[inline]
    pub fn compare(self, other: Self) -> Option<Ordering> {
        Some(self.rank()?.cmp(&other.rank()?))
    }

    /// An integer that sorts as the number does, unless that is NaN.
    #[inline]
    fn rank(self) -> Option<i128> {
        let magnitude = self.0 & !SIGN;
        let sign = if self.0 & SIGN == 0 { 1 } else { -1 };
        (magnitude <= INFINITY).then(|| sign * magnitude.cast_signed())
    }
}
