//! Batching on a node.
//!
//! An atomic instruction waits for its cache line, so random updates miss the cache one at a time. In a
//! session, an update that fetches nothing is prefetched and queued instead, and executed some dozens of
//! updates later, when its line has arrived. Stores and loads need no help: the CPU overlaps their misses.
//!
//! The queue is a ring. Only the thread that opened the session adds to it, without a lock. Any thread
//! may empty it: in a fence or a quiet, in a wait, or on a timer, so that nothing stays queued for long.

use crate::background;
use atomic::{Amo, Op, Width};
#[cfg(loom)]
use loom::sync::{Mutex as RingMutex, atomic as ring};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
#[cfg(not(loom))]
use std::sync::{Mutex as RingMutex, atomic as ring};
use std::thread;
use std::time::Duration;

const CAPACITY: usize = if cfg!(loom) { 2 } else { 64 };
/// The longest that an update stays queued while its thread computes.
const TICK: Duration = Duration::from_millis(1);
/// The timer ends after this many ticks with no session.
const IDLE_TICKS: u32 = 100;

/// The open sessions, and whether the timer is running.
static OPEN: Mutex<(Vec<Arc<Batch>>, bool)> = Mutex::new((Vec::new(), false));
/// Whether there are any, to check with one load.
static ANY_OPEN: AtomicBool = AtomicBool::new(false);

fn open_sessions() -> MutexGuard<'static, (Vec<Arc<Batch>>, bool)> {
    OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}

#[inline(always)]
pub(super) fn any_open() -> bool {
    // Pairs with the store in `close_any`, so that whoever finds no session also finds all updates done.
    ANY_OPEN.load(Acquire)
}

/// Executes what every session has queued.
#[inline]
pub(crate) fn flush_all() {
    if any_open() {
        open_sessions().0.iter().for_each(|batch| batch.flush());
    }
}

fn run_timer() {
    let mut idle = 0;
    loop {
        thread::sleep(TICK);
        let (sessions, running) = &mut *open_sessions();
        sessions.iter().for_each(|batch| batch.flush());
        idle = if sessions.is_empty() { idle + 1 } else { 0 };
        if idle == IDLE_TICKS || background::are_dismissed() {
            *running = false;
            return;
        }
    }
}

#[inline]
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

#[derive(Default)]
struct Entry {
    word: ring::AtomicPtr<u8>,
    operand: ring::AtomicU64,
    op: ring::AtomicU8,
    wide: ring::AtomicBool,
}

/// A context's queue of updates.
pub(super) struct Batch {
    /// The thread whose session is open, or zero, in which case the queue is empty.
    owner: ring::AtomicUsize,
    /// The updates ever queued. It wraps, and only the owner changes it.
    head: ring::AtomicUsize,
    /// The updates ever executed. It changes under `executing`.
    tail: ring::AtomicUsize,
    executing: RingMutex<()>,
    entries: [Entry; CAPACITY],
}

impl Batch {
    pub fn new() -> Arc<Batch> {
        let [owner, head, tail] = [0; 3].map(ring::AtomicUsize::new);
        Arc::new(Batch {
            owner,
            head,
            tail,
            executing: RingMutex::new(()),
            entries: std::array::from_fn(|_| Entry::default()),
        })
    }

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        // Pairs with the store in `close`, so that whoever finds no session also finds its updates done.
        self.owner.load(Acquire) != 0
    }

    /// Opens a session for this thread, unless there is one. Without a timer, updates are not queued.
    pub fn open(self: &Arc<Self>) {
        let (sessions, running) = &mut *open_sessions();
        *running = *running || background::spawn("shmem-batch", run_timer, || ()).is_ok();
        if *running && !self.is_open() {
            self.owner.store(this_thread(), Relaxed);
            sessions.push(self.clone());
            ANY_OPEN.store(true, Relaxed);
        }
    }

    /// Ends this thread's session. Another thread's may be adding to the queue, so it goes on.
    pub fn close(self: &Arc<Self>) {
        if self.owner.load(Relaxed) == this_thread() {
            self.close_any();
        }
    }

    /// Ends the session, which its thread must have stopped using.
    pub fn close_any(self: &Arc<Self>) {
        if self.is_open() {
            let sessions = &mut open_sessions().0;
            self.flush();
            self.owner.store(0, Release);
            sessions.retain(|batch| !Arc::ptr_eq(batch, self));
            ANY_OPEN.store(!sessions.is_empty(), Release);
        }
    }

    /// Queues `amo`, or executes it if the session is another thread's.
    ///
    /// # Safety
    /// `word` must suit [`Amo::execute`] until the next flush. The operation must compare nothing.
    #[inline(never)]
    pub unsafe fn defer(&self, word: *mut u8, op: Op, width: Width, operand: u64) {
        if self.owner.load(Relaxed) == this_thread() {
            atomic::prefetch(word);
            self.push(word, Amo::new(op, width, operand), execute);
        } else {
            execute(word, Amo::new(op, width, operand));
        }
    }

    /// Executes everything that is queued.
    #[inline(never)]
    pub fn flush(&self) {
        self.pop(CAPACITY, execute);
    }

    #[inline(always)]
    fn push(&self, word: *mut u8, amo: Amo, execute: impl FnMut(*mut u8, Amo)) {
        let head = self.head.load(Relaxed);
        // Pairs with the store in `pop`: the entry has been read.
        if head.wrapping_sub(self.tail.load(Acquire)) == CAPACITY {
            self.pop(CAPACITY / 2, execute);
        }
        let entry = &self.entries[head % CAPACITY];
        entry.word.store(word, Relaxed);
        entry.operand.store(amo.operand, Relaxed);
        entry.op.store(amo.op as u8, Relaxed);
        entry.wide.store(amo.width == Width::W64, Relaxed);
        // Pairs with the load in `pop`.
        self.head.store(head.wrapping_add(1), Release);
    }

    /// Executes up to `most` of the oldest updates.
    #[inline(never)]
    fn pop(&self, most: usize, mut execute: impl FnMut(*mut u8, Amo)) {
        let _executing = self.executing.lock().unwrap_or_else(PoisonError::into_inner);
        let tail = self.tail.load(Relaxed);
        let count = self.head.load(Acquire).wrapping_sub(tail).min(most);
        for entry in (0..count).map(|index| &self.entries[tail.wrapping_add(index) % CAPACITY]) {
            let width = if entry.wide.load(Relaxed) { Width::W64 } else { Width::W32 };
            execute(
                entry.word.load(Relaxed),
                Amo::new(Op::ALL[usize::from(entry.op.load(Relaxed))], width, entry.operand.load(Relaxed)),
            );
        }
        self.tail.store(tail.wrapping_add(count), Release);
    }
}

#[inline(always)]
fn execute(word: *mut u8, amo: Amo) {
    // SAFETY: every word here came from `defer`, whose caller vouched for it.
    unsafe { amo.update(word) };
}

#[cfg(all(test, loom))]
mod models {
    use super::*;

    #[test]
    fn each_update_is_executed_once_and_in_order_whoever_empties_the_ring() {
        loom::model(|| {
            let (batch, done) = (Batch::new(), Arc::new(Mutex::new(Vec::new())));
            let record =
                |done: Arc<Mutex<Vec<u64>>>| move |_, amo: Amo| done.lock().unwrap().push(amo.operand);
            let (theirs, timer) = (batch.clone(), record(done.clone()));
            let other = loom::thread::spawn(move || theirs.pop(CAPACITY, timer));
            for operand in 1..=4 {
                batch.push(
                    std::ptr::null_mut(),
                    Amo::new(Op::Add, Width::W64, operand),
                    record(done.clone()),
                );
            }
            batch.pop(CAPACITY, record(done.clone()));
            assert_eq!(*done.lock().unwrap(), [1, 2, 3, 4]);
            other.join().unwrap();
        });
    }
}
