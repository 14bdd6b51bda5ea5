//! The runtime on pointers and bytes, for the safe API and for language bindings.
//!
//! A binding turns a symmetric pointer into an offset with [`locate`], and passes that to a
//! [`Context`]. Misuse panics with the routine's name, and the runtime's panic hook ends the job.

mod address;
pub(crate) mod exit;
mod heap;
pub mod lock;
mod runtime;
pub(crate) mod status;
mod team;
mod watch;
mod word;

pub use crate::aggregate::engine::{Engine as Aggregator, Handler, Round};
pub use address::{byte_len, byte_strides, locate, locate_aligned, locate_strided, try_locate};
pub use atomic::{Amo, Op, Width};
pub use pmi::job::{exit_all, fail};
pub use runtime::{
    Language, Runtime, context, context_unchecked, finalize, init, is_initialized, runtime, try_context,
};
pub use scoll::{Call, Element, Kind, Reduction, Scan, Site, Team as Collectives};
pub use spml::{Context, Fabric, Members, Mode, Strides, activity, copy, full_fence};
pub use team::Team;
pub use watch::{Cmp, Watch, load_acquire, test, wait_until};
pub use word::{from_bits, to_bits};
