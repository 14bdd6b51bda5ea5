//! What this PE answers when the job asks what it is doing.

use super::runtime;
use pmi::{Status, WaitKind, Waiting};
use spml::wait::{self, Sleeper};
use std::collections::BTreeSet;
use std::fs;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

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
    // If the threads cannot be counted, any number may be running.
    let others = threads().map(|threads| threads.saturating_sub(sleepers.len() + BYSTANDERS.load(Relaxed)));
    Status { text: describe(&sleepers, others), waiting: blocked(&sleepers, others) }
}

fn describe(sleepers: &[Sleeper], others: Option<usize>) -> String {
    // A wait for the network may be a step of another, which says more.
    let named = sleepers.iter().any(|sleeper| sleeper.kind.is_some());
    let texts =
        sleepers.iter().filter(|sleeper| sleeper.kind.is_some() == named).map(|sleeper| &*sleeper.text);
    let text = Vec::from_iter(BTreeSet::from_iter(texts)).join(" and ");
    match (sleepers, others) {
        ([], _) if runtime::fabric().is_none() => "starting".to_owned(),
        ([], _) if !runtime::is_initialized() => "finalized".to_owned(),
        ([], _) => "computing".to_owned(),
        (_, Some(1..)) => format!("{text}, with other threads running"),
        _ => text,
    }
}

/// The wait of a PE of which nothing can still act: no thread, and no operation on its way.
fn blocked(sleepers: &[Sleeper], others: Option<usize>) -> Option<Waiting> {
    /// The last wait in which the network was seen idle.
    static DRAINED: AtomicU64 = AtomicU64::new(u64::MAX);

    let kinds = sleepers.iter().map(|sleeper| sleeper.kind).collect::<Option<Vec<_>>>()?;
    let ranking = [WaitKind::Leaving, WaitKind::Memory, WaitKind::Collective];
    let kind = ranking.into_iter().find(|kind| kinds.contains(kind))?;
    if kind != WaitKind::Leaving && others != Some(0) {
        return None;
    }
    // Ids only grow, so the newest and the number of waits change with any change to the set.
    let id = sleepers.iter().map(|sleeper| sleeper.id).max()? << 20 | sleepers.len() as u64;
    // After that, the same waits send nothing but the reads that poll a lock.
    if DRAINED.load(Relaxed) != id && !runtime::fabric()?.is_idle() {
        return None;
    }
    DRAINED.store(id, Relaxed);
    Some(Waiting { id, polls: sleepers.iter().map(|sleeper| sleeper.polls).min()?, kind })
}
