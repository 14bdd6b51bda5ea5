//! The atomic operations of oxshmem, and the rule for who executes them.
//!
//! An [`Amo`] describes one operation. Whoever [`Domain::executor`] names carries it out: a CPU with
//! [`Amo::execute`], or a NIC with fetch-add or with compare-swap retries around [`Amo::apply`].

#[cfg(not(target_has_atomic = "64"))]
compile_error!(
    "oxshmem needs 64-bit atomic instructions, which this target lacks: \
     a lock-based substitute is not atomic across processes"
);

mod executor;
mod operation;
mod prefetch;
#[cfg(target_arch = "x86")]
mod x86;

pub use executor::{Domain, Executor, NicAtomics};
pub use operation::{Amo, Op, Width};
pub use prefetch::prefetch;
