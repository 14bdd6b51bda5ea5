//! 64-bit atomics. A NIC has fetch-add and compare-swap, and the other operators retry a compare-swap.

use super::{Engine, Stamp, Then};
use crate::copy;
use crate::verbs::nic::{Local, Nic, Remote, Verb};
use atomic::{Amo, Op, Width};

/// The most atomics that can be under way. Each has a registered cell for its old value.
const CELLS: usize = 64;
pub const CELL_BYTES: usize = CELLS * 8;

#[derive(Clone, Copy)]
struct Atomic {
    /// The stamp of its first request.
    id: Stamp,
    queue: usize,
    word: Remote,
    amo: Amo,
    /// The value that a retried operator takes the word to have.
    guess: u64,
    cell: usize,
    old: *mut u8,
    /// Whether a caller polls until it is done.
    awaited: bool,
    /// Whether its last guess was wrong, and the next has yet to be posted.
    stalled: bool,
}

/// Whether the NIC lacks the operator.
fn is_retried(op: Op) -> bool {
    !matches!(op, Op::Fetch | Op::Add | Op::CompareSwap)
}

impl Atomic {
    fn verb(&self) -> Verb {
        match self.amo.op {
            Op::Fetch => Verb::FetchAdd(0),
            Op::Add => Verb::FetchAdd(self.amo.operand),
            Op::CompareSwap => Verb::CompareSwap { expected: self.amo.compare, new: self.amo.operand },
            _ => Verb::CompareSwap { expected: self.guess, new: self.amo.apply(self.guess) },
        }
    }
}

pub struct Atomics {
    cells: Local,
    free: Vec<usize>,
    /// Oldest first.
    active: Vec<Atomic>,
    /// The queue and word of the last atomic to finish, and the value that it left: the next first guess.
    latest: (usize, Remote, u64),
}

impl Atomics {
    pub fn new(cells: Local) -> Atomics {
        Atomics {
            cells,
            free: (0..CELLS).collect(),
            active: Vec::with_capacity(CELLS),
            latest: Default::default(),
        }
    }

    fn retried(&self) -> impl Iterator<Item = &Atomic> {
        self.active.iter().filter(|atomic| is_retried(atomic.amo.op))
    }

    /// Whether an atomic that began by `stamp`, on `queue` or on any, may still need another request.
    #[inline]
    pub fn may_retry(&self, queue: Option<usize>, stamp: Stamp) -> bool {
        self.retried().any(|atomic| atomic.id <= stamp && queue.is_none_or(|queue| queue == atomic.queue))
    }

    #[inline]
    pub fn any_unattended(&self) -> bool {
        self.retried().any(|atomic| !atomic.awaited)
    }
}

impl<N: Nic> Engine<N> {
    /// Starts an atomic, and gives its id for [`Engine::atomic_done`].
    ///
    /// # Safety
    /// Unless `old` is null, it must be valid for writing 8 bytes until the atomic is done.
    pub unsafe fn atomic(
        &mut self,
        pe: usize,
        at: usize,
        amo: Amo,
        old: *mut u8,
        awaited: bool,
    ) -> Option<Stamp> {
        debug_assert_eq!(amo.width, Width::W64);
        let (queue, word, _) = self.reach(pe, at)?;
        // Two of our own on one word would spoil each other's guesses, and could finish out of order.
        if self.atomics.retried().any(|earlier| (earlier.queue, earlier.word) == (queue, word)) {
            return None;
        }
        self.admit(queue, true, true)?;
        let cell = self.atomics.free.pop()?;
        let (latest_queue, latest_word, value) = self.atomics.latest;
        let guess = if (latest_queue, latest_word) == (queue, word) { value } else { 0 };
        let atomic =
            Atomic { id: self.clock + 1, queue, word, amo, guess, cell, old, awaited, stalled: false };
        self.atomics.active.push(atomic);
        Some(self.attempt(atomic))
    }

    pub fn atomic_done(&self, id: Stamp) -> Option<()> {
        self.atomics.active.iter().all(|atomic| atomic.id != id).then_some(())
    }

    fn attempt(&mut self, atomic: Atomic) -> Stamp {
        let (cell, then) = (self.atomics.cells.part(atomic.cell * 8, 8), Then::Atomic { cell: atomic.cell });
        self.push(atomic.queue, atomic.verb(), cell, atomic.word, Some(then))
    }

    /// Finishes the atomic whose old value has arrived in `cell`, or readies it for a retry.
    pub(super) fn answered(&mut self, cell: usize) {
        let Atomics { cells, free, active, latest } = &mut self.atomics;
        let index =
            active.iter().position(|atomic| atomic.cell == cell).expect("a cell in use has an atomic");
        let atomic = &mut active[index];
        // SAFETY: the cell is aligned, and the NIC has written it.
        let old = unsafe { copy::load(cells.part(cell * 8, 8).address.cast::<u64>()) };
        let new = atomic.amo.apply(old);
        // A wrong guess does not matter if the operator would have left the word as it is.
        if is_retried(atomic.amo.op) && old != atomic.guess && new != old {
            (atomic.guess, atomic.stalled) = (old, true);
            return;
        }
        if !atomic.old.is_null() {
            // SAFETY: the promise made to `atomic`.
            unsafe { Width::W64.write(atomic.old, old) };
        }
        *latest = (atomic.queue, atomic.word, new);
        free.push(cell);
        active.remove(index);
    }

    pub(super) fn retry_atomics(&mut self) {
        for index in 0..self.atomics.active.len() {
            let atomic = self.atomics.active[index];
            if atomic.stalled && self.admit(atomic.queue, true, true).is_some() {
                self.atomics.active[index].stalled = false;
                let stamp = self.attempt(atomic);
                if atomic.id <= self.fence {
                    self.queues[atomic.queue].fenced = stamp;
                }
            }
        }
    }
}
