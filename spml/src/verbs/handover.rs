//! State that its owner uses without a lock, except while it has left work for other threads.

use crossbeam_utils::CachePadded;
#[cfg(loom)]
use loom::sync::{Mutex as Gate, atomic::AtomicU8};
use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, MutexGuard, PoisonError};
#[cfg(not(loom))]
use std::sync::{Mutex as Gate, atomic::AtomicU8};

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
    lock: Gate<()>,
    state: UnsafeCell<T>,
}

// SAFETY: one thread at a time is inside the state.
unsafe impl<T: Send> Sync for Handover<T> {}

impl<T: Work> Handover<T> {
    pub fn new(state: T) -> Handover<T> {
        Handover { access: AtomicU8::new(PRIVATE).into(), lock: Gate::new(()), state: UnsafeCell::new(state) }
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
        let _guard = (!alone || self.access() >= OPEN).then(|| self.lock.lock());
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
    #[cfg(all(test, not(loom)))]
    pub fn block(&self) -> MutexGuard<'_, ()> {
        lock(&self.lock)
    }
}

#[cfg(all(test, loom))]
mod models {
    use super::*;
    use loom::cell::Cell;
    use loom::sync::Arc;

    /// loom reports any access to these cells that is not ordered after the last.
    struct Chores {
        left: Cell<u8>,
        done: Cell<u8>,
    }

    impl Work for Chores {
        fn is_unfinished(&self) -> bool {
            self.left.get() > 0
        }

        fn is_in_flight(&self) -> bool {
            self.done.get() == 1
        }
    }

    fn finish(chores: &mut Chores) -> bool {
        chores.done.set(chores.done.get() + chores.left.replace(0));
        true
    }

    #[test]
    fn loom_finds_no_race_between_an_owner_and_a_helper() {
        loom::model(|| {
            let chores = Arc::new(Handover::new(Chores { left: Cell::new(0), done: Cell::new(0) }));
            let helper = loom::thread::spawn({
                let chores = chores.clone();
                move || (chores.help(finish), chores.is_idle(finish))
            });
            // SAFETY: this is the only owner.
            let own = |alone, work: fn(&mut Chores) -> bool| unsafe { chores.own(alone, work) }.0;
            own(true, |chores| chores.left.replace(1) == 0);
            own(true, finish);
            own(false, finish);
            own(true, |chores| chores.left.replace(1) == 0);
            helper.join().unwrap();
            chores.help(finish);
            assert!(own(true, |chores| chores.done.get() == 2));
        });
    }
}
