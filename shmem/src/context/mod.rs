//! Contexts: streams of one-sided operations.

mod atomics;
pub mod kind;
mod nonblocking;
mod transfer;
mod wait;

pub use atomics::{Atomic, AtomicInt};
pub use nonblocking::NonBlocking;
pub use transfer::Signal;
pub(crate) use transfer::checked as checked_strides;
pub use wait::{Condition, Waitable};

use crate::{SymSlice, raw};
use kind::{Private, Shared};
use std::marker::PhantomData;

/// A stream of one-sided operations on the PEs of a team, which it numbers from zero. None of its calls
/// is collective, and each panics if it is given a PE that the team does not have.
///
/// A put or a non-fetching atomic may return before it lands. [`Context::fence`] orders them, and
/// [`Context::quiet`] completes them. The [`kind`] says which threads and arrays may use the context.
#[doc(alias = "shmem_ctx_t")]
#[repr(transparent)]
pub struct Context<K = kind::Global> {
    pub(crate) raw: raw::Context,
    kind: PhantomData<K>,
}

impl<K> Context<K> {
    #[inline(always)]
    pub(crate) fn of(raw: &raw::Context) -> &Context<K> {
        // SAFETY: the type is transparent.
        unsafe { &*std::ptr::from_ref(raw).cast() }
    }

    /// This PE's number.
    #[doc(alias = "shmem_my_pe", alias = "shmem_team_my_pe")]
    #[inline(always)]
    pub fn my_pe(&self) -> usize {
        self.raw.rank()
    }

    /// The number of PEs.
    #[doc(alias = "shmem_n_pes", alias = "shmem_team_n_pes")]
    #[inline(always)]
    pub fn n_pes(&self) -> usize {
        self.raw.members().len()
    }

    /// Makes each PE see this context's earlier puts and atomics before its later ones.
    #[doc(alias = "shmem_fence")]
    #[inline(always)]
    pub fn fence(&self) {
        self.raw.fence("fence");
    }

    /// Completes this context's operations, and makes them visible to every PE.
    #[doc(alias = "shmem_quiet")]
    #[inline(always)]
    pub fn quiet(&self) {
        self.raw.quiet("quiet");
    }

    /// Completes at least this context's operations on `pes`.
    #[doc(alias = "shmem_pe_quiet")]
    #[track_caller]
    pub fn pe_quiet(&self, pes: &[usize]) {
        for &pe in pes {
            self.raw.world_pe("pe_quiet", pe);
        }
        if !pes.is_empty() {
            self.raw.quiet("pe_quiet");
        }
    }

    /// Runs `work` in a session: small puts and atomics may be held back for a moment, and go together.
    /// It changes no rule of ordering or completion, and does not end in a quiet.
    #[doc(alias = "shmem_ctx_session_start", alias = "SHMEM_CTX_SESSION_BATCH")]
    pub fn batch<R>(&self, work: impl FnOnce() -> R) -> R {
        self.raw.set_batching(true);
        let result = work();
        self.raw.set_batching(false);
        result
    }

    /// The address of `pe`'s copy of `slice`, if `pe` shares memory with this PE.
    #[doc(alias = "shmem_ptr", alias = "shmem_team_ptr")]
    #[track_caller]
    pub fn ptr<'a, T>(&self, slice: impl Into<SymSlice<'a, T>>, pe: usize) -> Option<*mut T> {
        self.raw.fabric().mapped(slice.into().at, self.raw.world_pe("ptr", pe)).map(<*mut u8>::cast)
    }
}

impl Context {
    /// Runs `work` with a new context for this thread alone, and then quiets it.
    ///
    /// ```
    /// let world = shmem::init()?;
    /// let (counter, default) = (world.alloc::<u64>(1)?, world.context());
    /// std::thread::scope(|threads| {
    ///     for _ in 0..4 {
    ///         threads.spawn(|| default.with_private(|context| context.atomic_inc(counter.at(0), 0)));
    ///     }
    /// });
    /// assert_eq!(counter.at(0).read(), 4);
    /// # Ok::<(), shmem::Error>(())
    /// ```
    #[doc(alias = "shmem_ctx_create", alias = "shmem_team_create_ctx")]
    pub fn with_private<'env, R>(&self, work: impl FnOnce(&Context<Private<'env>>) -> R) -> R {
        self.with_new(true, work)
    }

    /// Runs `work` with a new context that threads can share, and then quiets it.
    pub fn with_shared<'env, R>(&self, work: impl FnOnce(&Context<Shared<'env>>) -> R) -> R {
        self.with_new(false, work)
    }

    fn with_new<K, R>(&self, exclusive: bool, work: impl FnOnce(&Context<K>) -> R) -> R {
        // Rust programs have one atomicity domain, so that any two atomics on a word are atomic.
        // SAFETY: it ends with this call, and the kind of an exclusive context is not `Sync`.
        let raw = unsafe { self.raw.fork(exclusive, false) };
        let _quiet = QuietOnDrop(&raw);
        work(Context::of(&raw))
    }
}

/// Ends a scope in a quiet, even by unwinding, so that what the scope borrowed is free again.
struct QuietOnDrop<'a>(&'a raw::Context);

impl Drop for QuietOnDrop<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.quiet("quiet");
    }
}
