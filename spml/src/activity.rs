//! Reports of what this PE does, for statistics and traces.
//!
//! Fast paths never look here. Once there is an observer, contexts are built with no direct routes, so
//! every operation takes the slow path, which does.

use std::cell::Cell;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// One finished call.
#[derive(Clone, Copy, Debug)]
pub struct Activity {
    /// The routine.
    pub name: &'static str,
    /// The target in the world team, for a call that has one.
    pub peer: Option<usize>,
    /// The bytes moved.
    pub bytes: usize,
    /// When it began.
    pub start: Instant,
    /// How much of it was spent waiting.
    pub waited: Duration,
}

static OBSERVER: OnceLock<fn(Activity)> = OnceLock::new();

thread_local! {
    /// The waiting time of the call that this thread is in, if it is in one.
    static WAITED: Cell<Option<Duration>> = const { Cell::new(None) };
}

/// Sends every later call to `observer`. Contexts that exist already go unseen.
pub fn observe(observer: fn(Activity)) {
    OBSERVER.get_or_init(|| observer);
}

/// Whether there is an observer.
#[inline]
pub fn is_observed() -> bool {
    OBSERVER.get().is_some()
}

/// Runs `call` and reports it, unless it is a step of another call.
#[inline(always)]
pub fn during<R>(name: &'static str, peer: Option<usize>, bytes: usize, call: impl FnOnce() -> R) -> R {
    let start = if is_observed() { begin() } else { None };
    let result = call();
    if let Some(start) = start {
        end(name, peer, bytes, start);
    }
    result
}

#[cold]
fn begin() -> Option<Instant> {
    WAITED.get().is_none().then(|| {
        WAITED.set(Some(Duration::ZERO));
        Instant::now()
    })
}

#[cold]
fn end(name: &'static str, peer: Option<usize>, bytes: usize, start: Instant) {
    if let (Some(observer), Some(waited)) = (OBSERVER.get(), WAITED.take()) {
        observer(Activity { name, peer, bytes, start, waited });
    }
}

/// Counts the time from `start` until now as waiting.
#[cold]
pub(crate) fn waited_since(start: Instant) {
    WAITED.set(WAITED.get().map(|waited| waited + start.elapsed()));
}
