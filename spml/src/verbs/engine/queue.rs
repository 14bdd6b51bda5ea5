//! The accounts of one send queue.

use super::Stamp;
use crate::Strides;
use crate::verbs::nic::{Remote, Verb};
use std::collections::VecDeque;

/// What follows a request's completion.
#[derive(Clone, Copy)]
pub enum Then {
    Nothing,
    /// Bytes that were read into a bounce buffer go on to the caller's memory.
    Deliver {
        dest: *mut u8,
        from: *const u8,
        strides: Strides,
    },
    /// An atomic's old value has arrived.
    Atomic {
        cell: usize,
    },
}

struct Signalled {
    stamp: Stamp,
    verb: Verb,
    /// The entries that its completion frees: its own and those of the unsignalled requests before it.
    entries: usize,
    then: Then,
}

#[derive(Default)]
pub struct Queue {
    /// The most reads and atomics that may be outstanding, or zero until the queue is connected.
    pub most_fetches: usize,
    /// The reads and atomics that are outstanding.
    pub fetches: usize,
    /// The entries in use.
    pub used: usize,
    /// The requests since the last signalled one.
    pub unsignalled: usize,
    /// The bytes of bounce buffer that those hold.
    pub unsignalled_bytes: usize,
    /// Whether the engine's list of dirty queues has it.
    pub listed: bool,
    /// Where the newest request acts, and so a place that can be read.
    pub touched: Remote,
    /// The newest request.
    pub last: Stamp,
    /// The newest read.
    pub last_read: Stamp,
    /// The newest request that is complete.
    pub completed: Stamp,
    /// The newest read that is complete.
    pub visible: Stamp,
    /// The newest request that belongs before the last fence, once later ones have been made.
    pub fenced: Stamp,
    signalled: VecDeque<Signalled>,
}

impl Queue {
    pub fn new() -> Queue {
        // A run of puts has at most two completions outstanding, and so never allocates.
        Queue { signalled: VecDeque::with_capacity(4), ..Queue::default() }
    }

    /// The newest request that belongs before `fence`.
    pub fn last_before(&self, fence: Stamp) -> Stamp {
        if self.last <= fence { self.last } else { self.fenced }
    }

    /// Whether the next request must be fenced: it is the first after `fence`, and could pass another.
    #[inline]
    pub fn cross(&mut self, fence: Stamp) -> bool {
        self.fenced = self.last_before(fence);
        self.last <= fence && self.fetches > 0
    }

    /// Whether a completion has been asked for that covers request `stamp`.
    pub fn will_complete(&self, stamp: Stamp) -> bool {
        self.signalled.back().map_or(self.completed, |newest| newest.stamp) >= stamp
    }

    #[inline]
    pub fn record(&mut self, stamp: Stamp, verb: Verb, remote: Remote, then: Option<Then>) {
        (self.last, self.touched) = (stamp, remote);
        self.used += 1;
        self.unsignalled += 1;
        self.fetches += usize::from(verb.fetches());
        if verb == Verb::Read {
            self.last_read = stamp;
        }
        if let Some(then) = then {
            self.signalled.push_back(Signalled { stamp, verb, entries: self.unsignalled, then });
            (self.unsignalled, self.unsignalled_bytes) = (0, 0);
        }
    }

    /// Accounts for a completion, which is that of the oldest signalled request.
    pub fn complete(&mut self) -> Then {
        let done = self.signalled.pop_front().expect("only a signalled request completes");
        self.used -= done.entries;
        self.fetches -= usize::from(done.verb.fetches());
        self.completed = done.stamp;
        if done.verb == Verb::Read {
            self.visible = done.stamp;
        }
        done.then
    }
}
