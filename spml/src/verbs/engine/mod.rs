//! The flow control and ordering of one lane's RDMA operations, with no I/O in it.
//!
//! No method waits. One that cannot go on returns `None`, and is called again after [`Engine::poll`].
//!
//! What a reliable queue pair promises, and so all that is relied on:
//!
//! - It executes writes in order, and a read or an atomic after the writes before it. The bytes of one
//!   write land in any order.
//! - A write or an atomic may pass an earlier read or atomic, unless it is fenced.
//! - Completions come in order. That of a write or an atomic does not prove that the target's CPU can
//!   see the result. That of a later, non-empty read does.

mod atomics;
mod bounce;
mod queue;
mod transfer;

use super::nic::{Limits, Local, Nic, Remote, Verb, WorkRequest};
use atomics::Atomics;
use bounce::Bounce;
use queue::{Queue, Then};
pub use transfer::Transfer;

/// Numbers an engine's work requests in the order in which they were made, from 1.
pub type Stamp = u64;

/// The most requests that are held back to be posted together.
const CHAIN: usize = 32;

/// A request that has not been posted yet.
struct Held {
    queue: usize,
    stamp: Stamp,
    request: WorkRequest,
}

pub struct Engine<N> {
    pub nic: N,
    limits: Limits,
    /// For each PE, one more than the number of its queue, or zero. Pages of zeros take no memory.
    queue_of: Vec<usize>,
    queues: Vec<Queue>,
    /// The queues with requests that are not known to be visible.
    dirty: Vec<usize>,
    /// The newest request.
    clock: Stamp,
    /// The newest request before the last fence.
    fence: Stamp,
    /// The free entries of the completion queue. Each signalled request holds one.
    credits: usize,
    held: Vec<Held>,
    /// The bytes of held inline writes: `limits.inline` of them for each place in `held`.
    inline: Vec<u8>,
    /// Where a flush puts the byte that it reads.
    sink: Local,
    atomics: Atomics,
    bounce: Bounce,
}

// SAFETY: its pointers lead to its own memory, or to buffers that were lent to it whichever thread runs it.
unsafe impl<N: Send> Send for Engine<N> {}

impl<N: Nic> Engine<N> {
    pub fn new(nic: N, n_pes: usize) -> Engine<N> {
        let (limits, scratch) = (nic.limits(), nic.scratch());
        let ring = scratch.len - atomics::CELL_BYTES - 8;
        Engine {
            nic,
            limits,
            queue_of: vec![0; n_pes],
            queues: Vec::new(),
            dirty: Vec::new(),
            clock: 0,
            fence: 0,
            credits: limits.completions,
            held: Vec::with_capacity(CHAIN),
            inline: vec![0; CHAIN * limits.inline],
            bounce: Bounce::new(scratch.part(0, ring)),
            atomics: Atomics::new(scratch.part(ring, atomics::CELL_BYTES)),
            sink: scratch.part(scratch.len - 1, 1),
        }
    }

    /// The queue to `pe`, once it is connected and the last fence lets a new operation start on it.
    #[inline]
    fn route(&mut self, pe: usize) -> Option<usize> {
        if self.queue_of[pe] == 0 {
            self.nic.open(pe);
            self.queues.push(Queue::new());
            self.dirty.reserve(self.queues.len());
            self.queue_of[pe] = self.queues.len();
        }
        let queue = self.queue_of[pe] - 1;
        if self.queues[queue].most_fetches == 0 {
            self.queues[queue].most_fetches = self.nic.connect(queue)?;
        }
        (!self.atomics.may_retry(Some(queue), self.fence)).then_some(queue)
    }

    /// The queue to `pe`, where `pe` has offset `at`, and the bytes from there to the end of its segment.
    #[inline]
    fn reach(&mut self, pe: usize, at: usize) -> Option<(usize, Remote, usize)> {
        let segment = self.nic.segments().find(at).expect("callers check that an offset is symmetric");
        // Both are tried first, so that a connection and a key are asked for together.
        let (queue, key) = (self.route(pe), self.nic.remote_key(pe, segment.index));
        let remote = key.map(|key| Remote { address: key.base + (at - segment.start) as u64, key: key.rkey });
        Some((queue?, remote?, segment.end() - at))
    }

    /// If `queue` can take one more request, says whether that must be signalled.
    #[inline]
    fn admit(&mut self, queue: usize, fetches: bool, signal: bool) -> Option<bool> {
        if self.held.len() == CHAIN {
            self.release();
        }
        let queue = &self.queues[queue];
        let signalled = signal || fetches || queue.unsignalled + 1 >= self.limits.depth / 2;
        let full = queue.used == self.limits.depth || (fetches && queue.fetches == queue.most_fetches);
        (!full && (!signalled || self.credits > 0)).then_some(signalled)
    }

    /// Adds a request that was just admitted. It is signalled if something is to follow its completion.
    #[inline]
    fn push(&mut self, queue: usize, verb: Verb, local: Local, remote: Remote, then: Option<Then>) -> Stamp {
        let state = &mut self.queues[queue];
        if !std::mem::replace(&mut state.listed, true) {
            self.dirty.push(queue);
        }
        self.clock += 1;
        let (stamp, signalled) = (self.clock, then.is_some());
        let fenced = state.cross(self.fence);
        state.record(stamp, verb, remote, then);
        self.credits -= usize::from(signalled);
        self.held.push(Held {
            queue,
            stamp,
            request: WorkRequest { verb, local, remote, signalled, fenced },
        });
        stamp
    }

    /// Posts the held requests, in one chain for each queue.
    #[inline]
    pub fn release(&mut self) {
        if self.held.len() > 1 {
            self.held.sort_unstable_by_key(|held| (held.queue, held.stamp));
        }
        for chain in self.held.chunk_by(|a, b| a.queue == b.queue) {
            // SAFETY: the memory is the engine's own, or was lent by the caller of an unsafe method.
            unsafe { self.nic.post(chain[0].queue, chain.iter().map(|held| held.request)) };
        }
        self.held.clear();
    }

    /// Posts what is held, handles completions and retries atomics. Returns whether any completed.
    pub fn poll(&mut self) -> bool {
        self.release();
        let mut queues = [0; 16];
        let count = self.nic.poll(&mut queues);
        for &queue in &queues[..count] {
            self.credits += 1;
            match self.queues[queue].complete() {
                Then::Nothing => {}
                // SAFETY: the read has filled `from`, and the caller of `get` lent `dest`.
                Then::Deliver { dest, from, strides } => unsafe { crate::copy::strided(dest, from, strides) },
                Then::Atomic { cell } => self.answered(cell),
            }
        }
        self.bounce.reclaim(|queue| self.queues[queue].completed);
        self.retry_atomics();
        self.release();
        count > 0
    }

    /// Whether something will stall unless the engine is polled, although no caller is waiting for it.
    #[inline]
    pub fn needs_polling(&self) -> bool {
        !self.held.is_empty() || self.atomics.any_unattended()
    }

    /// Whether some request is not known to be visible.
    #[inline]
    pub fn is_dirty(&self) -> bool {
        !self.dirty.is_empty()
    }

    /// Works towards having every request visible, and returns whether that is so.
    pub fn drain(&mut self) -> bool {
        self.poll();
        self.finish_retries(self.clock).and_then(|stamp| self.settle(stamp));
        self.release();
        !self.is_dirty()
    }

    pub fn now(&self) -> Stamp {
        self.clock
    }

    /// Orders earlier operations before later ones on each queue. The later ones pay for it, if need be.
    pub fn fence(&mut self) {
        self.fence = self.clock;
    }

    /// Reads one byte, so that the completion proves all of the queue's earlier requests visible.
    fn flush(&mut self, queue: usize) {
        if self.admit(queue, true, true).is_some() {
            self.push(queue, Verb::Read, self.sink, self.queues[queue].touched, Some(Then::Nothing));
        }
    }

    /// Whether the queue's requests up to `stamp` are visible. If no read will tell, this starts one.
    fn make_visible(&mut self, queue: usize, stamp: Stamp) -> bool {
        let state = &self.queues[queue];
        let stamp = stamp.min(state.last);
        if state.last_read < stamp {
            self.flush(queue);
        }
        self.queues[queue].visible >= stamp
    }

    /// The first step of a quiet that began at `start`. Once the atomics until then need no more retries,
    /// it gives the stamp for [`Engine::settle`].
    pub fn finish_retries(&self, start: Stamp) -> Option<Stamp> {
        (!self.atomics.may_retry(None, start)).then_some(self.clock)
    }

    /// Succeeds once every request up to `stamp` is complete and visible.
    pub fn settle(&mut self, stamp: Stamp) -> Option<()> {
        let mut settled = true;
        for index in (0..self.dirty.len()).rev() {
            let queue = self.dirty[index];
            settled &= self.make_visible(queue, stamp);
            let state = &mut self.queues[queue];
            if state.visible == state.last {
                state.listed = false;
                self.dirty.swap_remove(index);
            }
        }
        settled.then_some(())
    }

    /// Succeeds once `pe`'s CPU can see what came before the last fence.
    pub fn settle_fenced(&mut self, pe: usize) -> Option<()> {
        let Some(queue) = self.queue_of[pe].checked_sub(1) else { return Some(()) };
        let before = self.queues[queue].last_before(self.fence);
        (!self.atomics.may_retry(Some(queue), self.fence) && self.make_visible(queue, before)).then_some(())
    }
}
