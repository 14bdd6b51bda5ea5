//! What this PE answers when the job asks what it is doing.

use super::runtime;
use pmi::{Status, WaitKind, Waiting};
use spml::wait;
use std::fs;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// The threads that never run the program's code.
static BYSTANDERS: AtomicUsize = AtomicUsize::new(0);

fn threads() -> Option<usize> {
    Some(fs::read_dir("/proc/self/task").ok()?.count())
}

/// Runs `start`, and notes the threads that it started as the library's.
pub(super) fn starting_threads<R>(start: impl FnOnce() -> R) -> R {
    let (before, result) = (threads(), start());
    add_bystanders(threads().zip(before).map_or(0, |(after, before)| after.saturating_sub(before)));
    result
}

pub(crate) fn add_bystanders(count: usize) {
    BYSTANDERS.fetch_add(count, Relaxed);
}

pub(super) fn report() -> Status {
    let sleepers = wait::sleepers().clone();
    let texts: Vec<_> = sleepers.iter().map(|sleeper| &*sleeper.text).collect();
    let text = if texts.is_empty() { "computing".to_owned() } else { texts.join(" and ") };

    // The PE is stuck only if nothing of it can still act: no thread, and no operation on its way.
    let waiting = || {
        let kinds = sleepers.iter().map(|sleeper| sleeper.kind).collect::<Option<Vec<_>>>()?;
        let kind = [WaitKind::Leaving, WaitKind::Memory, WaitKind::Collective]
            .into_iter()
            .find(|kind| kinds.contains(kind))?;
        let all_wait = kind == WaitKind::Leaving || threads()? <= sleepers.len() + BYSTANDERS.load(Relaxed);
        let (id, polls) =
            (sleepers.iter().map(|sleeper| sleeper.id), sleepers.iter().map(|sleeper| sleeper.polls));
        (all_wait && runtime::fabric()?.is_idle()).then_some(Waiting {
            id: id.max()?,
            polls: polls.min()?,
            kind,
        })
    };
    Status { text, waiting: waiting() }
}
