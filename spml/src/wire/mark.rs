//! Points in a stream that a thread can wait for without holding the endpoint.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A count that only the endpoint raises. Its `Release` stores pair with the `Acquire` load in
/// [`Mark::is_reached`], so a thread that sees its mark reached may use the buffers that it had lent.
#[derive(Default)]
pub(super) struct Counter(Arc<AtomicU64>);

impl Counter {
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub fn add(&mut self, amount: u64) {
        self.0.store(self.get() + amount, Release);
    }

    pub fn mark(&self, value: u64) -> Mark {
        Mark { counter: self.0.clone(), value }
    }
}

/// Something that an endpoint will have done.
#[derive(Clone)]
pub struct Mark {
    counter: Arc<AtomicU64>,
    value: u64,
}

impl Mark {
    /// Whether it has been done.
    #[inline]
    pub fn is_reached(&self) -> bool {
        self.counter.load(Acquire) >= self.value
    }
}
