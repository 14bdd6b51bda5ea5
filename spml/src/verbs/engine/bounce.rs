//! A ring of registered memory, through which unregistered buffers travel.

use super::Stamp;
use crate::verbs::nic::Local;
use std::collections::VecDeque;

/// Buffers start on a cache line.
const ALIGN: usize = 64;

/// A part of the ring that a request is using.
#[derive(Clone, Copy)]
pub struct Loan {
    pub queue: usize,
    pub stamp: Stamp,
    /// Its size, with whatever was skipped at the end of the ring to make it contiguous.
    bytes: usize,
}

pub struct Bounce {
    ring: Local,
    /// The offset of the next buffer.
    next: usize,
    used: usize,
    /// Oldest first.
    loans: VecDeque<Loan>,
}

impl Bounce {
    pub fn new(memory: Local) -> Bounce {
        Bounce { ring: memory.part(0, memory.len / ALIGN * ALIGN), next: 0, used: 0, loans: VecDeque::new() }
    }

    /// The size of the largest buffer. Several fit, so that one is copied while others are on the wire.
    pub fn piece(&self) -> usize {
        self.ring.len / ALIGN / 4 * ALIGN
    }

    /// Lends `len` bytes, at most a [piece](Bounce::piece), until request `stamp` of `queue` completes.
    /// If there is no room, it gives the loan that must end first.
    pub fn lend(&mut self, len: usize, queue: usize, stamp: Stamp) -> Result<Local, Loan> {
        let (size, tail) = (len.next_multiple_of(ALIGN), self.ring.len - self.next);
        let (start, bytes) = if size <= tail { (self.next, size) } else { (0, tail + size) };
        if self.used + bytes > self.ring.len {
            return Err(self.loans[0]);
        }
        self.loans.push_back(Loan { queue, stamp, bytes });
        (self.next, self.used) = (start + size, self.used + bytes);
        Ok(self.ring.part(start, len))
    }

    /// Ends the oldest loans, as far as their queues have `completed`.
    pub fn reclaim(&mut self, completed: impl Fn(usize) -> Stamp) {
        while let Some(loan) = self.loans.front().filter(|loan| completed(loan.queue) >= loan.stamp) {
            self.used -= loan.bytes;
            self.loans.pop_front();
        }
    }
}
