//! A queue with one producer and one consumer, and no lock.

use crossbeam_utils::CachePadded;
#[cfg(loom)]
use loom::sync::{Arc, atomic::AtomicUsize};
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
#[cfg(not(loom))]
use std::sync::{Arc, atomic::AtomicUsize};

#[cfg(loom)]
use loom::cell::UnsafeCell;

/// The standard cell, with the interface of loom's.
#[cfg(not(loom))]
struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

#[cfg(not(loom))]
impl<T> UnsafeCell<T> {
    fn new(value: T) -> Self {
        UnsafeCell(value.into())
    }

    #[inline(always)]
    fn with_mut<R>(&self, visit: impl FnOnce(*mut T) -> R) -> R {
        visit(self.0.get())
    }
}

/// The counts wrap. `N` is a power of two, so the slots follow on when they do.
struct Ring<T, const N: usize> {
    /// Items pushed. The producer's `Release` store pairs with the consumer's `Acquire` load, to hand a slot over.
    pushed: CachePadded<AtomicUsize>,
    /// Items taken. The consumer's `Release` store pairs with the producer's `Acquire` load, to hand slots back.
    taken: CachePadded<AtomicUsize>,
    slots: [UnsafeCell<MaybeUninit<T>>; N],
}

// SAFETY: the counts give each slot to one side at a time.
unsafe impl<T: Send, const N: usize> Sync for Ring<T, N> {}

pub(super) struct Producer<T, const N: usize> {
    ring: Arc<Ring<T, N>>,
    /// The last value seen of `taken`.
    taken: usize,
}

pub(super) struct Consumer<T, const N: usize>(Arc<Ring<T, N>>);

/// The two ends of a ring of `N` slots.
pub(super) fn ring<T: Copy, const N: usize>() -> (Producer<T, N>, Consumer<T, N>) {
    const { assert!(N.is_power_of_two()) };
    let slots = std::array::from_fn(|_| UnsafeCell::new(MaybeUninit::uninit()));
    let ring =
        Arc::new(Ring { pushed: AtomicUsize::new(0).into(), taken: AtomicUsize::new(0).into(), slots });
    (Producer { ring: ring.clone(), taken: 0 }, Consumer(ring))
}

impl<T: Copy, const N: usize> Producer<T, N> {
    /// Adds the item that `make` returns, which lets it be built in its slot. Returns false if the ring is full.
    #[inline(always)]
    pub fn push(&mut self, make: impl FnOnce() -> T) -> bool {
        let pushed = self.ring.pushed.load(Relaxed);
        if pushed.wrapping_sub(self.taken) == N {
            self.taken = self.ring.taken.load(Acquire);
            if pushed.wrapping_sub(self.taken) == N {
                return false;
            }
        }
        // SAFETY: the consumer has handed this slot back, or has never had it.
        self.ring.slots[pushed % N].with_mut(|slot| unsafe { slot.write(MaybeUninit::new(make())) });
        self.ring.pushed.store(pushed.wrapping_add(1), Release);
        true
    }
}

impl<T: Copy, const N: usize> Consumer<T, N> {
    /// Offers `take` the items that are there now, oldest first, until it declines one. That one stays.
    /// Returns whether it took them all.
    #[inline]
    pub fn drain(&mut self, mut take: impl FnMut(&T) -> bool) -> bool {
        let ring = &*self.0;
        let (first, pushed) = (ring.taken.load(Relaxed), ring.pushed.load(Acquire));
        let mut next = first;
        while next != pushed
            // SAFETY: the producer has filled the slots up to `pushed`, and has handed them over.
            && ring.slots[next % N].with_mut(|slot| take(unsafe { (*slot).assume_init_ref() }))
        {
            next = next.wrapping_add(1);
        }
        if next != first {
            ring.taken.store(next, Release);
        }
        next == pushed
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn items_keep_their_order_when_the_counts_wrap() {
        let (mut producer, mut consumer) = ring::<u8, 4>();
        producer.taken = usize::MAX - 1;
        producer.ring.pushed.store(producer.taken, Relaxed);
        producer.ring.taken.store(producer.taken, Relaxed);
        assert_eq!([0, 1, 2, 3, 4].map(|item| producer.push(|| item)), [true, true, true, true, false]);
        assert!(!consumer.drain(|&item| item < 1));
        assert!(producer.push(|| 4));
        let mut rest = Vec::new();
        assert!(consumer.drain(|&item| {
            rest.push(item);
            true
        }));
        assert_eq!(rest, [1, 2, 3, 4]);
    }
}

#[cfg(all(test, loom))]
mod models {
    use super::*;
    use loom::thread;

    #[test]
    fn loom_finds_no_item_lost_repeated_or_raced_for() {
        loom::model(|| {
            let (mut producer, mut consumer) = ring::<u8, 2>();
            let sender = thread::spawn(move || {
                for item in 0..4 {
                    while !producer.push(|| item) {
                        thread::yield_now();
                    }
                }
            });
            let mut seen = Vec::new();
            while seen.len() < 4 {
                consumer.drain(|&item| {
                    seen.push(item);
                    true
                });
                thread::yield_now();
            }
            sender.join().unwrap();
            assert_eq!(seen, [0, 1, 2, 3]);
        });
    }
}
