//! IBM's pair of doubles, with the arithmetic of Dekker and Knuth: about 106 bits.

use std::cmp::Ordering;

use bytemuck::{Pod, Zeroable};

use crate::op::table::Float;

/// The number is `high + low`, and `high` is the double nearest to it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Raw {
    high: f64,
    low: f64,
}

impl Raw {
    #[inline]
    pub fn sum(self, other: Self) -> Self {
        let rough = self.high + other.high;
        let other_share = rough - self.high;
        let lost = (self.high - (rough - other_share)) + (other.high - other_share);
        Self::corrected(rough, lost + self.low + other.low)
    }

    #[inline]
    pub fn product(self, other: Self) -> Self {
        let rough = self.high * other.high;
        let lost = self.high.mul_add(other.high, -rough);
        Self::corrected(rough, lost + self.high.mul_add(other.low, self.low * other.high))
    }

    /// The pair for `rough + correction`. Zeros keep their sign, and only finite numbers have a low part.
    #[inline]
    fn corrected(rough: f64, correction: f64) -> Self {
        if correction == 0.0 || !rough.is_finite() {
            return Self::from_f64(rough.canonical());
        }
        let high = (rough + correction).canonical();
        Self { high, low: if high.is_finite() { (rough - high) + correction } else { 0.0 } }
    }

    #[inline]
    pub fn from_f64(value: f64) -> Self {
        Self { high: value, low: 0.0 }
    }

    #[inline]
    pub fn to_f64(self) -> f64 {
        self.high
    }

    #[inline]
    pub fn compare(self, other: Self) -> Option<Ordering> {
        (self.high, self.low).partial_cmp(&(other.high, other.low))
    }
}
