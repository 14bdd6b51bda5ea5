//! The reduction operators, and [`combine`], which applies one to whole arrays.
//!
//! | Types | Operators |
//! |---|---|
//! | Integers | [`And`], [`Or`], [`Xor`], [`Min`], [`Max`], [`Sum`], [`Prod`] |
//! | `f32`, `f64`, [`LongDouble`] | [`Min`], [`Max`], [`Sum`], [`Prod`] |
//! | `Complex<f32>`, `Complex<f64>` | [`Sum`], [`Prod`] |
//! | Any plain data | [`Custom`] |
//!
//! Integers wrap. [`Min`] and [`Max`] are IEEE 754's `minimum` and `maximum`: a NaN operand gives NaN,
//! and -0 is less than +0. The bits of a result depend on the operands alone, not on the vector
//! instructions that the CPU has or on the element's place in its array, so all PEs agree on them.
//!
//! ```
//! use oxshmem_scoll::op::{Sum, combine};
//!
//! let mut total = [1u8, 2, 255];
//! let dest = total.as_mut_ptr();
//! // SAFETY: both arrays have three elements, and `dest` may be an operand.
//! unsafe { combine(&Sum, dest, dest, [10, 20, 2].as_ptr(), 3) };
//! assert_eq!(total, [11, 22, 1]);
//! ```

mod kernel;
mod long_double;
mod table;
#[cfg(test)]
mod tests;

pub use kernel::combine;
pub use long_double::LongDouble;
pub use table::{And, Custom, Max, Min, Operator, Or, Prod, Sum, Xor};
