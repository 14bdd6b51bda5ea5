//! The threads that work for this PE in the background. They end before the process does, because leak
//! checkers report a thread that runs at exit.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

/// A thread, and what wakes it from a long sleep.
type Thread = (JoinHandle<()>, Box<dyn Fn() + Send>);

static DISMISSED: AtomicBool = AtomicBool::new(false);

fn threads() -> MutexGuard<'static, Vec<Thread>> {
    static THREADS: Mutex<Vec<Thread>> = Mutex::new(Vec::new());
    THREADS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts a thread, which must return soon after it finds that it [is dismissed](are_dismissed).
pub(crate) fn spawn(
    name: &str,
    body: impl FnOnce() + Send + 'static,
    wake: impl Fn() + Send + 'static,
) -> io::Result<()> {
    let mut threads = threads();
    threads.retain(|(thread, _)| !thread.is_finished());
    threads.push((pmi::spawn_quiet(name, body)?, Box::new(wake)));
    Ok(())
}

pub(crate) fn are_dismissed() -> bool {
    DISMISSED.load(Relaxed)
}

/// Ends the background threads, in a PE that has finalized and is exiting.
pub fn end_background_threads() {
    DISMISSED.store(true, Relaxed);
    let running = std::mem::take(&mut *threads());
    for (thread, wake) in running {
        wake();
        // A panic in the thread has been reported already.
        let _ = thread.join();
    }
}
