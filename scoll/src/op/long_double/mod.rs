//! C's `long double`. Each format's module has a `Raw` type with the same five functions.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, Mul};

use bytemuck::{Pod, Zeroable};

#[cfg_attr(any(target_arch = "x86", target_arch = "x86_64"), path = "x87.rs")]
#[cfg_attr(target_arch = "aarch64", path = "binary128.rs")]
#[cfg_attr(target_arch = "arm", path = "binary64.rs")]
#[cfg_attr(target_arch = "powerpc64", path = "double_double.rs")]
mod format;

#[cfg(not(any(
    target_arch = "x86",
    target_arch = "x86_64",
    target_arch = "aarch64",
    target_arch = "arm",
    target_arch = "powerpc64"
)))]
compile_error!("oxshmem knows the format of `long double` only on x86, ARM and 64-bit POWER");

/// A number with the size, alignment and format of the target's C `long double`.
///
/// | Target | Format | Bytes |
/// |---|---|---|
/// | x86-64, i686 | x87 extended precision | 16, 12 |
/// | aarch64 | IEEE binary128 | 16 |
/// | armv7 | IEEE binary64 | 8 |
/// | powerpc64 | IBM double-double | 16 |
///
/// It matches C in memory only: C passes a `long double` argument in other registers.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct LongDouble(format::Raw);

impl LongDouble {
    /// The same number, exactly.
    #[inline]
    pub fn from_f64(value: f64) -> Self {
        Self(format::Raw::from_f64(value))
    }

    /// The nearest `f64`.
    #[inline]
    pub fn to_f64(self) -> f64 {
        self.0.to_f64()
    }

    #[inline]
    pub(super) fn minimum(self, other: Self) -> Self {
        self.extreme(other, Ordering::Less)
    }

    #[inline]
    pub(super) fn maximum(self, other: Self) -> Self {
        self.extreme(other, Ordering::Greater)
    }

    /// Whichever lies to that `side` of the other, with -0 below +0, or NaN.
    #[inline]
    fn extreme(self, other: Self, side: Ordering) -> Self {
        let Some(order) = self.partial_cmp(&other) else { return Self::from_f64(f64::NAN) };
        if order.then_with(|| self.to_f64().total_cmp(&other.to_f64())) == side { self } else { other }
    }
}

impl Add for LongDouble {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0.sum(other.0))
    }
}

impl Mul for LongDouble {
    type Output = Self;

    #[inline]
    fn mul(self, other: Self) -> Self {
        Self(self.0.product(other.0))
    }
}

impl PartialEq for LongDouble {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for LongDouble {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.0.compare(other.0)
    }
}

/// Shows the nearest `f64`.
impl fmt::Debug for LongDouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_f64().fmt(f)
    }
}
