//! Counting calls as they happen.
//!
//! Each thread writes to a log of its own. A thread that ends leaves its log to the next new one, so
//! there are as many logs as there have been threads at once.

use super::clock;
use super::timeline::{Span, Timeline};
use bytemuck::{Pod, Zeroable};
use spml::activity::{self, Activity};
use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

/// A sum over calls. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Tally {
    pub calls: u64,
    pub bytes: u64,
    pub time: u64,
    pub waited: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Tally) {
        self.calls += other.calls;
        self.bytes += other.bytes;
        self.time += other.time;
        self.waited += other.waited;
    }
}

/// What a thread has done.
#[derive(Clone, Default)]
pub(super) struct Log {
    pub routines: BTreeMap<&'static str, Tally>,
    /// By target.
    pub peers: BTreeMap<usize, Tally>,
    /// Empty without a trace.
    pub timeline: Timeline,
}

struct Recording {
    start: Instant,
    /// The same moment, on the host's clock.
    start_on_clock: i64,
    /// The spans that this PE's timelines may hold between them.
    capacity: Option<usize>,
}

static RECORDING: OnceLock<Recording> = OnceLock::new();
static PAUSED: AtomicBool = AtomicBool::new(false);
static LOGS: Mutex<Logs> = Mutex::new(Logs { all: Vec::new(), spare: Vec::new() });
/// The length of `LOGS.all`, for reading without its lock.
static LOG_COUNT: AtomicUsize = AtomicUsize::new(0);

struct Logs {
    all: Vec<&'static Mutex<Log>>,
    spare: Vec<&'static Mutex<Log>>,
}

/// A thread's hold on a log.
struct Lease(&'static Mutex<Log>);

impl Lease {
    fn new() -> Lease {
        let mut logs = lock(&LOGS);
        Lease(logs.spare.pop().unwrap_or_else(|| {
            let log = &*Box::leak(Box::default());
            logs.all.push(log);
            LOG_COUNT.store(logs.all.len(), Relaxed);
            log
        }))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&LOGS).spare.push(self.0);
    }
}

thread_local!(static LEASE: Lease = Lease::new());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Recording {
    /// The spans that each timeline may hold.
    fn share(&self) -> Option<usize> {
        Some(self.capacity? / LOG_COUNT.load(Relaxed))
    }
}

/// Records every later call. With a `capacity`, it also keeps a timeline of about so many spans.
pub(super) fn start(capacity: Option<usize>) {
    RECORDING.get_or_init(|| Recording { start: Instant::now(), start_on_clock: clock::now(), capacity });
    // The thread that initializes gets the first log.
    LEASE.with(|_| ());
    activity::observe(note);
}

fn note(call: Activity) {
    let Some(recording) = RECORDING.get().filter(|_| !PAUSED.load(Relaxed)) else { return };
    let time = call.start.elapsed().as_nanos() as u64;
    let tally = Tally { calls: 1, bytes: call.bytes as u64, time, waited: call.waited.as_nanos() as u64 };
    let write = |lease: &Lease| {
        let mut log = lock(lease.0);
        *log.routines.entry(call.name).or_default() += tally;
        if let Some(peer) = call.peer {
            *log.peers.entry(peer).or_default() += tally;
        }
        if let Some(share) = recording.share() {
            let start = recording.start_on_clock + (call.start - recording.start).as_nanos() as i64;
            let end = start + time as i64;
            log.timeline.push(Span { name: Some(call.name), peer: call.peer, start, end, tally }, share);
        }
    };
    // Exit handlers run after the thread's own values have been dropped.
    LEASE.try_with(write).unwrap_or_else(|_| write(&Lease::new()));
}

/// A copy of every log, and the nanoseconds since [`start`].
pub(super) fn snapshot() -> (Vec<Log>, u64) {
    let recording = RECORDING.get().expect("recording has started");
    let mut logs: Vec<Log> = lock(&LOGS).all.iter().map(|log| lock(log).clone()).collect();
    if let Some(share) = recording.share() {
        logs.iter_mut().for_each(|log| log.timeline.shrink_to(share));
    }
    (logs, recording.start.elapsed().as_nanos() as u64)
}

/// Runs `work` without recording its calls.
pub(super) fn unseen<R>(work: impl FnOnce() -> R) -> R {
    PAUSED.store(true, Relaxed);
    let result = work();
    PAUSED.store(false, Relaxed);
    result
}
