//! Ending and pausing the job. Any thread may call these at any time, even in a process with no job.
//!
//! In a forked child of a PE they act on that child alone.

use std::sync::mpsc;
use std::time::Duration;

use crate::control::ending::{self, Ending};
use crate::control::process::{self, Command, Process};
use crate::hotline::Hotline;
use crate::{JoinOptions, Joining, launcher_present, sys};

/// How long a PE that fails before it has joined waits for the others to join.
const LATE_JOIN: Duration = Duration::from_secs(2);

/// Ends the job with `status`, after every PE has flushed its C and Rust streams. Not collective.
///
/// No `atexit` handler runs: other threads may be anywhere.
pub fn exit_all(status: i32) -> ! {
    end(Ending { status, text: String::new() })
}

/// Ends the job with status 1 and one message, however many PEs call it. Not collective.
pub fn fail(message: &str) -> ! {
    fail_with(1, message)
}

/// Ends the job with `status` and one message, which names this PE and its host. Not collective.
pub fn fail_with(status: i32, message: &str) -> ! {
    let pe = process::rank().map_or(String::new(), |rank| format!("PE {rank} on {}: ", sys::host_name()));
    end(Ending { status, text: format!("{pe}{message}") })
}

/// Under another launcher, only the tree can end the other PEs and keep their messages to one.
fn join_to_end() {
    let (joining, joined) = mpsc::channel::<()>();
    let join = move || drop((Joining::join(&JoinOptions::default()), joining));
    if sys::spawn_quiet("oxshmem-join", join).is_ok() {
        let _ = joined.recv_timeout(LATE_JOIN);
    }
}

fn end(ending: Ending) -> ! {
    if !process::is_claimed() && Hotline::inherited().is_none() && launcher_present() {
        join_to_end();
    }
    let Some(process) = Process::current() else { ending::end_alone(ending) };
    process.tell(Command::End(ending));
    if process.start_thread().is_ok() {
        // Only this thread can flush a stream that it has locked. The control thread exits regardless.
        ending::flush_rust();
        loop {
            std::thread::park();
        }
    }
    loop {
        process.serve();
    }
}

/// Reports that a transport lost `pe`, and returns. The job ends soon after, with the launcher's account
/// of the cause if it has one. It does nothing from the start of [`pause`] until [`resume`].
pub fn lost(pe: usize, why: &str) {
    if let Some(process) = served() {
        process.tell(Command::Lost(pe, why.into()));
    }
}

/// Collective: waits for every PE. After it, a PE may exit without ending the job.
pub fn pause() {
    if let Some(process) = served() {
        process.request(Command::Pause);
    }
}

/// Collective, without waiting: undoes [`pause`]. A PE that has exited meanwhile now ends the job.
pub fn resume() {
    if let Some(process) = served() {
        process.tell(Command::Resume);
    }
}

/// This PE, with its control thread running.
fn served() -> Option<&'static Process> {
    let process = Process::current()?;
    if let Err(error) = process.start_thread() {
        fail(&format!("cannot start the control thread: {error}"));
    }
    Some(process)
}
