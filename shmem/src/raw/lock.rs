//! First-come locks, each inside one word of 32 or 64 bits.
//!
//! The word that counts is the copy on the lock's *home* PE. Its lower half is the next ticket to draw
//! and its upper half the ticket being served. Tickets count modulo half the range of their half. That
//! leaves a spare bit, so a draw never carries into the upper half, and a release is one blind add.

use super::address;
use super::watch::relax_unless;
use atomic::{Amo, Op, Width};
use scoll::Site;
use spml::wait::{self, WaitKind};
use spml::{Context, activity};
use std::ptr;
use std::time::{Duration, Instant};

/// The arithmetic of a lock's word. `word` applies an atomic to it, and returns the old value.
#[derive(Clone, Copy)]
struct Tickets(Width);

impl Tickets {
    fn half(self) -> usize {
        4 * self.0.bytes()
    }

    /// Tickets are equal modulo this. It must exceed the number of waiters.
    fn period(self) -> u64 {
        1 << (self.half() - 1)
    }

    /// How many will hold the lock before the owner of the ticket in the lower half of `drawn`.
    fn ahead(self, drawn: u64, now: u64) -> u64 {
        drawn.wrapping_sub(now >> self.half()) % self.period()
    }

    fn add(self, operand: u64) -> Amo {
        Amo::new(Op::Add, self.0, operand)
    }

    fn read(self) -> Amo {
        Amo::new(Op::Fetch, self.0, 0)
    }

    /// Whoever draws the period's last ticket clears the spare bit that this set.
    fn wrap(self, drawn: u64, word: impl Fn(Amo) -> u64) {
        if drawn % (2 * self.period()) == self.period() - 1 {
            word(self.add(self.period().wrapping_neg()));
        }
    }

    /// `wait` gets a function that says how many are still ahead, and returns when none is.
    #[inline(always)]
    fn acquire(self, word: impl Fn(Amo) -> u64, wait: impl FnOnce(&dyn Fn() -> u64)) {
        let drawn = word(self.add(1));
        self.wrap(drawn, &word);
        if self.ahead(drawn, drawn) > 0 {
            wait(&|| self.ahead(drawn, word(self.read())));
        }
    }

    fn try_acquire(self, word: impl Fn(Amo) -> u64) -> bool {
        let seen = word(self.read());
        let draw = Amo { op: Op::CompareSwap, width: self.0, operand: seen + 1, compare: seen };
        let acquired = self.ahead(seen, seen) == 0 && word(draw) == seen;
        if acquired {
            self.wrap(seen, word);
        }
        acquired
    }

    fn release(self) -> Amo {
        self.add(1 << self.half())
    }
}

/// The least time in which a lock passes from one holder to the next over a network.
const HANDOVER: Duration = Duration::from_micros(2);

/// Deals the words of symmetric memory round the PEs, so that an array of locks has no hot spot.
#[inline(always)]
fn home(context: &Context, at: usize, width: Width) -> usize {
    ((at / width.bytes()) as u32 % context.members().len() as u32) as usize
}

/// Takes the lock at offset `at`, after those who asked earlier.
///
/// # Safety
/// `context` must be the default one. The word must be symmetric and aligned, and must have been zero
/// on all PEs before these routines first used it.
///
/// # Panics
/// If the word is too narrow to count the job's PEs.
#[inline(always)]
pub unsafe fn set(context: &Context, site: Site, at: usize, width: Width) {
    let (tickets, pe) = (Tickets(width), home(context, at, width));
    let limit = tickets.period() - 1;
    assert!(
        (context.members().len() as u64) < limit,
        "{}: a lock of this width serves fewer than {limit} PEs",
        site.name
    );
    // SAFETY: the caller's promise.
    let word = |amo| unsafe { context.fetch(site.name, at, amo, pe) };
    let describe = || format!("{} on {}{}", site.name, address::describe(context.fabric(), at), site.place());
    activity::during(site.name, Some(pe), width.bytes(), || {
        tickets.acquire(word, |ahead| {
            // A waiter far back in the queue asks a distant home seldom, so that thousands do not swamp it.
            let (distant, mut quiet_until) = (context.fabric().window(pe).is_none(), None);
            wait::described(Some(WaitKind::Collective), &describe, || {
                if quiet_until.is_some_and(|time| Instant::now() < time) {
                    return false;
                }
                let ahead = ahead() as u32;
                quiet_until = (distant && ahead > 1).then(|| Instant::now() + HANDOVER * ahead);
                ahead == 0
            });
        });
    });
}

/// Takes the lock if it is free, and returns whether it did.
///
/// # Safety
/// As for [`set`].
#[inline]
pub unsafe fn test(context: &Context, call: &'static str, at: usize, width: Width) -> bool {
    let pe = home(context, at, width);
    // SAFETY: the caller's promise.
    let word = |amo| unsafe { context.fetch(call, at, amo, pe) };
    relax_unless(activity::during(call, Some(pe), width.bytes(), || Tickets(width).try_acquire(word)))
}

/// Completes the default context's operations, and releases the lock.
///
/// # Safety
/// As for [`set`].
#[inline(always)]
pub unsafe fn clear(context: &Context, call: &'static str, at: usize, width: Width) {
    let pe = home(context, at, width);
    activity::during(call, Some(pe), width.bytes(), || {
        context.drain(call);
        // Earlier stores must be in memory before a NIC releases the lock for this PE.
        context.fence(call);
        // SAFETY: the caller's promise.
        unsafe { context.update(call, at, Tickets(width).release(), pe, ptr::null_mut()) };
    });
    if context.near_word(at, width, pe).is_none() {
        // A transport may hold the update until the next wait, and the caller may be about to compute.
        wait::progress();
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use std::cell::Cell;
    use std::collections::VecDeque;

    #[test]
    fn waiters_are_served_in_order_across_many_wraps() {
        let (tickets, state, mut queue) = (Tickets(Width::W32), Cell::new(0), VecDeque::new());
        let word = |amo: Amo| state.replace(amo.apply(state.get()));
        for turn in 0..200_000 {
            assert!(tickets.try_acquire(word));
            for _ in 0..turn % 4 {
                queue.push_back(state.get());
                tickets.acquire(word, |ahead| assert_eq!(ahead(), queue.len() as u64));
            }
            while let Some(drawn) = queue.pop_front() {
                assert_eq!(tickets.ahead(drawn, state.get()), 1);
                word(tickets.release());
                assert_eq!(tickets.ahead(drawn, state.get()), 0);
                assert!(!tickets.try_acquire(word));
            }
            word(tickets.release());
        }
    }
}

#[cfg(all(test, loom))]
mod models {
    use super::*;
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;
    use loom::sync::atomic::AtomicU32;

    /// The word starts on the period's last ticket, so one of the two has to wrap it.
    #[test]
    fn the_lock_excludes_and_orders_its_holders() {
        loom::model(|| {
            let shared = Arc::new((AtomicU32::new(0x7fff_7fff), UnsafeCell::new(0)));
            let hold = |(lock, count): &(AtomicU32, UnsafeCell<u32>)| {
                let (tickets, word) = (Tickets(Width::W32), |amo: Amo| amo.execute_in_model(lock));
                if !tickets.try_acquire(word) {
                    tickets.acquire(word, |ahead| {
                        while ahead() > 0 {
                            loom::thread::yield_now();
                        }
                    });
                }
                // SAFETY: loom fails the test if this races.
                count.with_mut(|count| unsafe { *count += 1 });
                word(tickets.release());
            };
            let theirs = shared.clone();
            let other = loom::thread::spawn(move || hold(&theirs));
            hold(&shared);
            other.join().unwrap();
            // SAFETY: the other thread has ended.
            assert_eq!(shared.1.with(|count| unsafe { *count }), 2);
        });
    }
}
