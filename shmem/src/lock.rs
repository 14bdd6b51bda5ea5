//! Locks across PEs.

use crate::raw::{self, Site, Width};
use crate::{Context, Result, SymArray, World};

/// A lock that all PEs and their threads share. Waiters get it in the order in which they asked.
///
/// ```
/// let world = shmem::init()?;
/// let (lock, total) = (world.new_lock()?, world.alloc::<f64>(1)?);
/// let guard = lock.lock();
/// world.p(total.at(0), world.g(total.at(0), 0) + 0.5, 0);
/// drop(guard);
/// world.barrier_all();
/// assert_eq!(world.g(total.at(0), 0), 0.5 * world.n_pes() as f64);
/// # Ok::<(), shmem::Error>(())
/// ```
pub struct Lock<'w> {
    word: SymArray<'w, u64>,
    context: &'w Context,
}

/// Holds a [`Lock`]. Dropping it completes the default context's operations, and then releases the lock.
#[doc(alias = "shmem_clear_lock")]
#[must_use = "the lock is released when the guard is dropped"]
pub struct LockGuard<'a>(&'a Lock<'a>);

impl World {
    /// Allocates a lock. Collective.
    ///
    /// # Errors
    /// As for [`World::alloc`].
    #[track_caller]
    pub fn new_lock(&self) -> Result<Lock<'_>> {
        Ok(Lock { word: self.alloc(1)?, context: self.context() })
    }
}

impl Lock<'_> {
    #[inline(always)]
    fn at(&self) -> usize {
        self.word.at(0).slice.at
    }

    /// Waits for the lock, and takes it.
    #[doc(alias = "shmem_set_lock")]
    #[inline]
    #[track_caller]
    pub fn lock(&self) -> LockGuard<'_> {
        // SAFETY: the word was zero, and only this type touches it.
        unsafe { raw::lock::set(&self.context.raw, Site::here("lock"), self.at(), Width::W64) };
        LockGuard(self)
    }

    /// Takes the lock if it is free.
    #[doc(alias = "shmem_test_lock")]
    pub fn try_lock(&self) -> Option<LockGuard<'_>> {
        // SAFETY: as for `lock`.
        unsafe { raw::lock::test(&self.context.raw, "try_lock", self.at(), Width::W64) }
            .then(|| LockGuard(self))
    }
}

impl Drop for LockGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: as for `Lock::lock`.
        unsafe { raw::lock::clear(&self.0.context.raw, "unlock", self.0.at(), Width::W64) };
    }
}
