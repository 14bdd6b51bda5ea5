//! What the job tests in `tests/` share. `docs/testing.md` says how to run them.

pub mod c;
mod layout;
mod noise;
pub mod process;

pub use layout::Layout;
pub use noise::{assert_same, noise};
