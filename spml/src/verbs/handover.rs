//! State that its owner uses without a lock, except while it has left work for other threads.

use crossbeam_utils::CachePadded;
use std::cell::UnsafeCell;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// State that can have work left in it.
pub trait Work {
    /// Whether some work needs a thread.
    fn is_unfinished(&self) -> bool;

    /// Whether some work may be going on by itself.
    fn is_in_flight(&self) -> bool;
}

/// Only a lone owner may enter, and it takes no lock.
const PRIVATE: u8 = 0;
/// The same, with work in flight.
const PRIVATE_IN_FLIGHT: u8 = 1;
/// Anyone may enter, under the lock.
const OPEN: u8 = 2;
/// The same, with work that needs a thread.
const HANDED: u8 = 3;

pub struct Handover<T> {
    /// Each store is a `Release` by the thread that is leaving the state, and pairs with the `Acquire`
    /// load of the next to enter. Only an owner moves it to or from the private values.
    access: CachePadded<AtomicU8>,
    lock: Mutex<()>,
    state: UnsafeCell<T>,
}

// SAFETY: one thread at a time is inside the state.
unsafe impl<T: Send> Sync for Handover<T> {}

impl<T: Work> Handover<T> {
    pub fn new(state: T) -> Handover<T> {
        Handover {
            access: AtomicU8::new(PRIVATE).into(),
            lock: Mutex::new(()),
            state: UnsafeCell::new(state),
        }
    }

    #[inline]
    fn access(&self) -> u8 {
        self.access.load(Acquire)
    }

    #[inline]
    pub fn is_handed(&self) -> bool {
        self.access() == HANDED
    }

    /// Runs `work` as an owner. Also returns whether that has left work where there was none.
    ///
    /// # Safety
    /// If `alone`, no other call of this method may be running.
    #[inline]
    pub unsafe fn own<R>(&self, alone: bool, work: impl FnOnce(&mut T) -> R) -> (R, bool) {
        let _guard = (!alone || self.access() >= OPEN).then(|| lock(&self.lock));
        let before = self.access();
        // SAFETY: we hold the lock, or else there is no other owner and helpers are shut out.
        let state = unsafe { &mut *self.state.get() };
        let result = work(state);
        let after = match alone {
            _ if state.is_unfinished() => HANDED,
            true if state.is_in_flight() => PRIVATE_IN_FLIGHT,
            true => PRIVATE,
            false => OPEN,
        };
        if after != before {
            self.access.store(after, Release);
        }
        (result, after == HANDED && before != HANDED)
    }

    fn visit<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        let _guard = self.lock.try_lock().ok().filter(|_| self.access() >= OPEN)?;
        // SAFETY: we hold the lock, and owners take it while the state is open.
        let state = unsafe { &mut *self.state.get() };
        let result = work(state);
        self.access.store(if state.is_unfinished() { HANDED } else { OPEN }, Release);
        Some(result)
    }

    /// Runs `work` if there is some left and no other thread is inside.
    #[inline]
    pub fn help<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        if self.is_handed() { self.visit(work) } else { None }
    }

    /// Whether nothing is known to be left or in flight. If the state is open, `check` decides.
    pub fn is_idle(&self, check: impl FnOnce(&mut T) -> bool) -> bool {
        self.access() == PRIVATE || self.visit(check) == Some(true)
    }

    /// Holds the lock, so that a test can show what does not take it.
    #[cfg(test)]
    pub fn block(&self) -> MutexGuard<'_, ()> {
        lock(&self.lock)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Chores {
        left: u64,
        done: u64,
    }

    impl Work for Chores {
        fn is_unfinished(&self) -> bool {
            self.left > 0
        }

        fn is_in_flight(&self) -> bool {
            false
        }
    }

    #[test]
    fn an_owner_and_a_helper_lose_no_update() {
        const ROUNDS: u64 = 200_000;
        let chores = Handover::new(Chores::default());
        let finish = |chores: &mut Chores| chores.done += std::mem::take(&mut chores.left);
        std::thread::scope(|scope| {
            let owner = scope.spawn(|| {
                for round in 0..ROUNDS {
                    // SAFETY: this is the only owner.
                    unsafe {
                        chores.own(
                            true,
                            |chores| if round % 3 == 0 { chores.left += 1 } else { chores.done += 1 },
                        )
                    };
                }
            });
            while !owner.is_finished() {
                chores.help(finish);
            }
        });
        chores.help(finish);
        assert!(chores.help(|_| ()).is_none(), "a helper entered with no work left");
        assert_eq!(chores.state.into_inner().done, ROUNDS);
    }
}
