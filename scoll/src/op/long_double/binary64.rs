//! A `long double` that is a `double`.

use std::cmp::Ordering;

use bytemuck::{Pod, Zeroable};

use crate::op::table::Float;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Raw(f64);

impl Raw {
    #[inline]
    pub fn sum(self, other: Self) -> Self {
        Self((self.0 + other.0).canonical())
    }

    #[inline]
    pub fn product(self, other: Self) -> Self {
        Self((self.0 * other.0).canonical())
    }

    #[inline]
    pub fn from_f64(value: f64) -> Self {
        Self(value)
    }

    #[inline]
    pub fn to_f64(self) -> f64 {
        self.0
    }

    #[inline]
    pub fn compare(self, other: Self) -> Option<Ordering> {
        self.0.partial_cmp(&other.0)
    }
}
