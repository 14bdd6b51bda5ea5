//! Which operator applies to which type, and what it does to two elements.

use std::hint::select_unpredictable;

use bytemuck::Pod;
use num_complex::Complex;

use super::LongDouble;

/// Keeps a program's own code in [`Custom`], where reductions can tell it apart.
pub trait Sealed {}

/// A way to reduce two elements to one. Reductions assume that it is associative and commutative.
pub trait Operator<T: Pod>: Sealed {
    /// The operator's name in messages, such as `"sum"`.
    const NAME: &'static str;

    /// Reduces `a` and `b`.
    fn apply(&self, a: T, b: T) -> T;
}

/// A user's operator: a function of two elements.
#[derive(Clone, Copy, Debug)]
pub struct Custom<F>(pub F);

impl<F> Sealed for Custom<F> {}

impl<T: Pod, F: Fn(T, T) -> T> Operator<T> for Custom<F> {
    const NAME: &'static str = "custom";

    #[inline(always)]
    fn apply(&self, a: T, b: T) -> T {
        self.0(a, b)
    }
}

macro_rules! operators {
    ($($(#[$doc:meta])* $op:ident $name:literal { $($types:tt => $rule:expr,)+ })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $op;
        impl Sealed for $op {}
        $(operators!(@row $op $name $types $rule);)+
    )+};
    (@row $op:ident $name:literal integers $rule:expr) => {
        operators!(@row $op $name [i8, i16, i32, i64, isize, u8, u16, u32, u64, usize] $rule);
    };
    (@row $op:ident $name:literal [$($type:ty),+] $rule:expr) => {$(
        impl Operator<$type> for $op {
            const NAME: &'static str = $name;

            #[inline(always)]
            fn apply(&self, a: $type, b: $type) -> $type {
                apply($rule, a, b)
            }
        }
    )+};
}

/// Gives a rule's arguments their type.
#[inline(always)]
fn apply<T>(rule: impl Fn(T, T) -> T, a: T, b: T) -> T {
    rule(a, b)
}

operators! {
    /// Bitwise and.
    And "and" {
        integers => |a, b| a & b,
    }
    /// Bitwise or.
    Or "or" {
        integers => |a, b| a | b,
    }
    /// Bitwise exclusive or.
    Xor "xor" {
        integers => |a, b| a ^ b,
    }
    /// The lesser element, or NaN if either is NaN.
    Min "min" {
        integers => Ord::min,
        [f32, f64] => |a, b| a.least(b).canonical(),
        [LongDouble] => LongDouble::minimum,
    }
    /// The greater element, or NaN if either is NaN.
    Max "max" {
        integers => Ord::max,
        [f32, f64] => |a, b| (-(-a).least(-b)).canonical(),
        [LongDouble] => LongDouble::maximum,
    }
    /// Addition. Integers wrap.
    Sum "sum" {
        integers => |a, b| a.wrapping_add(b),
        [f32, f64] => |a, b| (a + b).canonical(),
        [Complex<f32>, Complex<f64>] => |a, b| canonical_parts(a + b),
        [LongDouble] => |a, b| a + b,
    }
    /// Multiplication. Integers wrap, and complex numbers use the textbook formula.
    Prod "prod" {
        integers => |a, b| a.wrapping_mul(b),
        [f32, f64] => |a, b| (a * b).canonical(),
        [Complex<f32>, Complex<f64>] => |a, b| canonical_parts(a * b),
        [LongDouble] => |a, b| a * b,
    }
}

/// The steps of the floating-point rules, free of branches so that they vectorise.
pub(super) trait Float: Copy {
    /// Replaces any NaN by one fixed NaN. Which operand's NaN an instruction passes on depends on
    /// their order, and the compiler may order them differently in each loop.
    fn canonical(self) -> Self;

    /// The lesser number, or some NaN if either is one.
    fn least(self, other: Self) -> Self;
}

macro_rules! floats {
    ($($type:ident)+) => {$(
        impl Float for $type {
            #[inline(always)]
            fn canonical(self) -> Self {
                // The choice is between integers, as the compiler may take one NaN for another. With an `if`,
                // it does not vectorise the loop on i686.
                $type::from_bits(select_unpredictable(self.is_nan(), $type::NAN.to_bits(), self.to_bits()))
            }

            #[inline(always)]
            fn least(self, other: Self) -> Self {
                // These two differ only for +0 against -0 and for NaN, where the union of their bits
                // is -0 and a NaN.
                let first = if self < other { self } else { other };
                let second = if other < self { other } else { self };
                $type::from_bits(first.to_bits() | second.to_bits())
            }
        }
    )+};
}

floats!(f32 f64);

#[inline(always)]
fn canonical_parts<F: Float>(z: Complex<F>) -> Complex<F> {
    Complex { re: z.re.canonical(), im: z.im.canonical() }
}
