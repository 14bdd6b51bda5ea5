//! Waiting: spin briefly, then yield, then sleep.
//!
//! Stores and RDMA writes wake nobody, so every sleep is short and timed. A wait that reaches the
//! sleeping stage describes itself, which lets the job say what each PE is waiting for.

use crate::activity;
use crate::net::Transport;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity, sched_yield};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{hint, thread};

pub use pmi::WaitKind;

/// Looks at memory before the first yield: a few microseconds, several times what a yield costs.
const SPINS: u32 = 200;
/// How long a wait yields before it starts to sleep.
const YIELDING: Duration = Duration::from_millis(2);
/// A sleep lasts this fraction of the wait so far, which bounds what oversleeping can add.
const OVERSLEEP: u32 = 32;
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

/// A yield that lasts this long gave a whole time slice to something that does not yield back. PEs that
/// went on yielding would never run at the same time, and each wait would cost a slice.
const COSTLY_YIELD: Duration = Duration::from_micros(500);
/// So for this long afterwards, waits do not yield.
const CROWDED_FOR: Duration = Duration::from_millis(100);
/// They spin for this long and then sleep, for which the scheduler does not penalise them.
const CROWDED_SPINNING: Duration = Duration::from_micros(100);

thread_local! {
    static CROWDED_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
}

static SPIN_LIMIT: AtomicU32 = AtomicU32::new(0);
static HOME_CORE: OnceLock<usize> = OnceLock::new();
static NETWORK: OnceLock<&'static dyn Transport> = OnceLock::new();
static SLEEPERS: Mutex<Vec<Sleeper>> = Mutex::new(Vec::new());

/// A thread that has been waiting for a while.
#[derive(Clone, Debug)]
pub struct Sleeper {
    /// Differs for each wait.
    pub id: u64,
    /// How often it has looked since it began to sleep.
    pub polls: u64,
    /// What can end the wait. `None` if it ends without another PE's program doing anything.
    pub kind: Option<WaitKind>,
    /// The call, for people.
    pub text: String,
}

/// The waits of this PE that have lasted long enough to sleep.
pub fn sleepers() -> MutexGuard<'static, Vec<Sleeper>> {
    SLEEPERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// With more PEs than cores, the awaited PE may need this very core, so waits yield at once. This PE
/// then has a `home_core`, which deals the PEs out evenly.
pub(crate) fn configure(home_core: Option<usize>, network: Option<&'static dyn Transport>) {
    SPIN_LIMIT.store(if home_core.is_some() { 0 } else { SPINS }, Relaxed);
    if let Some(core) = home_core {
        HOME_CORE.get_or_init(|| core);
    }
    if let Some(network) = network {
        NETWORK.get_or_init(|| network);
    }
}

/// Lets go of what sessions hold back, and serves the network once. Returns whether anything happened.
#[inline]
pub fn progress() -> bool {
    crate::context::flush_all();
    NETWORK.get().is_some_and(|network| network.progress())
}

/// One turn of a wait that the program loops round by itself, as with `test`.
pub fn relax() {
    if !progress() && SPIN_LIMIT.load(Relaxed) == 0 {
        thread::yield_now();
    }
}

/// Spins until `done`, for a few microseconds at most, even with more PEs than cores.
#[inline]
pub fn spin_briefly(mut done: impl FnMut() -> bool) {
    (0..SPINS).take_while(|_| !done()).for_each(|_| hint::spin_loop());
}

/// Whether a wait has no network to serve and no time to record, so that it may take a short cut.
#[inline(always)]
fn has_no_duties() -> bool {
    NETWORK.get().is_none() && !activity::is_observed()
}

/// Lets the PEs that share this core have one turn, which usually ends a wait for them. A context switch makes
/// every return and every page dear, so this is much cheaper than the first yield of [`described`].
#[inline(always)]
pub fn give_turn() {
    if let Some(&core) = HOME_CORE.get().filter(|_| has_no_duties()) {
        sched_yield();
        drift_home(core);
    }
}

/// Waits until the network has made `done` true.
#[inline]
pub fn until(done: impl FnMut() -> bool) {
    described(None, &|| "waiting for the network".to_owned(), done);
}

/// Waits until `done`, serving the network meanwhile. `describe` is called only if that takes long.
#[inline(always)]
pub fn described(kind: Option<WaitKind>, describe: &dyn Fn() -> String, mut done: impl FnMut() -> bool) {
    if done() {
        return;
    }
    if has_no_duties() {
        for _ in 0..SPIN_LIMIT.load(Relaxed) {
            hint::spin_loop();
            if done() {
                return;
            }
        }
    }
    wait_long(kind, describe, &mut done);
}

#[inline(never)]
fn wait_long(kind: Option<WaitKind>, describe: &dyn Fn() -> String, done: &mut dyn FnMut() -> bool) {
    let start = activity::is_observed().then(Instant::now);
    // A turn that polls the network takes about as long as twenty that do not.
    let spins = NETWORK.get().map_or(0, |_| SPIN_LIMIT.load(Relaxed) / 20);
    let (mut turns, mut idle_turns, mut idle_since, mut listing) = (0u32, 0u32, None, None);
    loop {
        if progress() {
            (idle_turns, idle_since) = (0, None);
        }
        if done() {
            break;
        }
        (turns, idle_turns) = (turns.wrapping_add(1), idle_turns.saturating_add(1));
        let sleep = if idle_turns > spins { give_way(&mut idle_since) } else { None };
        // A PE that peers keep busy never sleeps, and must still be seen to wait.
        if sleep.is_some() || turns.is_multiple_of(1 << 12) {
            listing.get_or_insert_with(|| Listing::new(kind)).update(describe());
        }
        if let Some(duration) = sleep {
            thread::sleep(duration);
        }
    }
    if let Some(start) = start {
        activity::waited_since(start);
    }
}

/// Yields, spins, or says how long to sleep, in a wait on which nothing has happened since `idle_since`.
#[inline]
fn give_way(idle_since: &mut Option<Instant>) -> Option<Duration> {
    let now = Instant::now();
    let (idle, crowded) =
        (now - *idle_since.get_or_insert(now), CROWDED_UNTIL.get().is_some_and(|until| now < until));
    if idle > if crowded { CROWDED_SPINNING } else { YIELDING } {
        return Some((idle / OVERSLEEP).min(LONGEST_SLEEP));
    }
    if !crowded {
        thread::yield_now();
        // With more PEs than cores, a long yield is only the others taking their turns.
        match HOME_CORE.get() {
            Some(&core) => drift_home(core),
            None if now.elapsed() > COSTLY_YIELD => CROWDED_UNTIL.set(Some(Instant::now() + CROWDED_FOR)),
            None => {}
        }
    }
    None
}

/// The scheduler is slow to spread threads that keep yielding, and a barrier takes as long as the fullest
/// core does. So a thread that yields often moves to its PE's core. It is not bound there, and can still
/// be moved while it computes.
fn drift_home(core: usize) {
    thread_local!(static YIELDS: Cell<u8> = const { Cell::new(0) });
    YIELDS.set(YIELDS.get().wrapping_add(1));
    if YIELDS.get() == 0
        // SAFETY: the call has no preconditions.
        && usize::try_from(unsafe { libc::sched_getcpu() }).is_ok_and(|current| current != core)
        && let Ok(allowed) = sched_getaffinity(None)
        && allowed.is_set(core)
    {
        let mut home = CpuSet::new();
        home.set(core);
        // It is only a hint, so a refusal does not matter.
        let _ = sched_setaffinity(None, &home).and_then(|()| sched_setaffinity(None, &allowed));
    }
}

/// A wait's entry in [`SLEEPERS`], by id.
struct Listing(u64);

impl Listing {
    fn new(kind: Option<WaitKind>) -> Listing {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Relaxed);
        sleepers().push(Sleeper { id, polls: 0, kind, text: String::new() });
        Listing(id)
    }

    fn update(&self, text: String) {
        if let Some(sleeper) = sleepers().iter_mut().find(|sleeper| sleeper.id == self.0) {
            (sleeper.polls, sleeper.text) = (sleeper.polls + 1, text);
        }
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        sleepers().retain(|sleeper| sleeper.id != self.0);
    }
}
