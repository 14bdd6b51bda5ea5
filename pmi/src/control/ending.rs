//! Ending a job once: one status, one message, and everybody's output flushed first.
//!
//! A wish to end travels up the tree, and the PE at the top takes the first. Its `End` travels down, each
//! subtree answers when it has flushed, and the top PE then reports and exits. Each PE exits when its
//! parent has, so no launcher sees an exit, and starts killing, before all output is out. Every wait has a
//! deadline, since a PE on the way may be stopped.

use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use super::engine::Neighbours;
use super::link::Message;
use super::process;
use crate::hotline::{Hotline, Note};
use crate::wire::wire_struct;
use crate::{client, sys};

/// How long our launcher gets to report a death. It knows the signal or status, which we do not.
const GRACE: Duration = Duration::from_millis(250);
/// How long a failing job waits for another PE.
const PATIENCE: Duration = Duration::from_millis(700);
/// How long a job that ends on purpose does. Its output matters more than speed.
const LONG_PATIENCE: Duration = Duration::from_secs(5);

/// How often a flush that has not finished is looked at.
const FLUSH_STEP: Duration = Duration::from_millis(100);

/// How a job ends.
#[derive(Clone, Debug, PartialEq)]
pub struct Ending {
    pub status: i32,
    /// Empty when the program asked for the exit.
    pub text: String,
}
wire_struct!(Ending { status, text });

impl Ending {
    fn patience(&self) -> Duration {
        if self.text.is_empty() { LONG_PATIENCE } else { PATIENCE }
    }
}

pub fn loss(pe: usize, host: &str, why: &str) -> Ending {
    Ending { status: 1, text: format!("PE {pe} on {host} is lost: {why}") }
}

/// How far a PE is on its way out.
pub enum Phase {
    Running,
    /// A PE is lost. At the deadline this PE ends its subtree, and reports if it `speaks`.
    Suspecting {
        ending: Ending,
        speaks: bool,
        until: Instant,
    },
    /// The parent has our wish. At the deadline this PE acts on it alone.
    Proposing {
        ending: Ending,
        until: Instant,
    },
    /// Waiting for the children to flush. With a `report` this PE is the top one.
    Flushing {
        status: i32,
        report: Option<Ending>,
        until: Instant,
    },
    /// Waiting for the parent to exit.
    Flushed {
        status: i32,
        until: Instant,
    },
}

impl Phase {
    pub fn is_running(&self) -> bool {
        matches!(self, Self::Running)
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self {
            Self::Running => None,
            Self::Suspecting { until, .. }
            | Self::Proposing { until, .. }
            | Self::Flushing { until, .. }
            | Self::Flushed { until, .. } => Some(*until),
        }
    }

    /// This PE or one below wants the job to end.
    pub fn propose(&mut self, neighbours: &mut Neighbours, ending: Ending) {
        // After a death, other failures are its effects.
        if self.is_running() {
            neighbours.send_up(&Message::Propose(ending.clone()));
            *self = Self::Proposing {
                until: Instant::now() + ending.patience() + wait_for_ancestors(neighbours),
                ending,
            };
        }
    }

    /// This PE or one below has lost a peer. A PE that was cut off from the top never `speaks`, and
    /// lingers, so that the top one has reported before the launcher sees more exits.
    pub fn suspect(&mut self, neighbours: &mut Neighbours, ending: Ending, speaks: bool) {
        if self.is_running() {
            neighbours.send_up(&Message::Suspect(ending.clone()));
            let grace = if Hotline::inherited().is_some() { GRACE } else { Duration::ZERO };
            let wait = match (neighbours.is_top(), speaks) {
                (true, true) => grace,
                (true, false) => grace + GRACE,
                (false, _) => grace + PATIENCE + wait_for_ancestors(neighbours),
            };
            *self = Self::Suspecting { ending, speaks, until: Instant::now() + wait };
        }
    }

    /// The parent has died. Whatever this PE has passed up since is an effect of that.
    pub fn orphan(&mut self, neighbours: &mut Neighbours, loss: Ending, speaks: bool) {
        if matches!(self, Self::Suspecting { .. } | Self::Proposing { .. }) {
            *self = Self::Running;
        }
        self.suspect(neighbours, loss, speaks);
    }

    /// The parent says that the job ends.
    pub fn follow(&mut self, neighbours: &mut Neighbours, status: i32) {
        if !matches!(self, Self::Flushing { .. } | Self::Flushed { .. }) {
            self.flush(neighbours, status, None, LONG_PATIENCE);
        }
    }

    fn flush(
        &mut self,
        neighbours: &mut Neighbours,
        status: i32,
        report: Option<Ending>,
        patience: Duration,
    ) {
        *self = Self::Flushing { status, report, until: Instant::now() + patience };
        neighbours.send_down(&Message::End(status));
        flush_streams(patience);
    }

    /// Takes every step that is due.
    pub fn advance(&mut self, neighbours: &mut Neighbours) {
        let late = |until: &Instant| Instant::now() >= *until;
        let decided = match self {
            Self::Suspecting { ending, speaks, until } if late(until) => {
                // Our launcher prints only the first message, so there it does no harm to add one.
                let heard = *speaks || Hotline::inherited().is_some();
                Some((
                    Ending { text: if heard { ending.text.clone() } else { String::new() }, ..*ending },
                    PATIENCE,
                ))
            }
            Self::Proposing { ending, until } if late(until) || neighbours.is_top() => {
                Some((ending.clone(), ending.patience()))
            }
            _ => None,
        };
        if let Some((ending, patience)) = decided {
            // Another launcher may kill this PE at any moment, so there the message goes first.
            let ending = if Hotline::inherited().is_some() { ending } else { say_now(ending) };
            self.flush(neighbours, ending.status, Some(ending), patience);
        }
        if let Self::Flushing { status, report, until } = self {
            let flushed = neighbours.children.iter().all(|child| child.flushed || !child.is_up());
            if flushed || late(until) || (report.is_none() && neighbours.is_top()) {
                if let Some(ending) = report.take() {
                    // A PE that did not answer is stopped, and only the launcher can end it.
                    conclude(ending, !flushed || !neighbours.is_top());
                }
                neighbours.send_up(&Message::Flushed);
                *self = Self::Flushed { status: *status, until: Instant::now() + LONG_PATIENCE };
            }
        }
        if let Self::Flushed { status, until } = self
            && (neighbours.is_top() || late(until))
        {
            exit(*status);
        }
    }
}

/// Deeper PEs wait longer, so that when the top is stopped the highest running PE acts for all below it.
fn wait_for_ancestors(neighbours: &Neighbours) -> Duration {
    Duration::from_millis(30) * neighbours.parent.as_ref().map_or(0, |parent| crate::tree::depth(parent.pe))
}

/// Prints the message, and returns the ending without it.
fn say_now(ending: Ending) -> Ending {
    if !ending.text.is_empty() {
        print(&ending.text);
    }
    Ending { text: String::new(), ..ending }
}

/// A message as the user sees it.
pub fn line(text: &str) -> String {
    format!("oxshmem: {text}\n")
}

/// One write that takes no lock, since the program may hold any.
pub fn print(text: &str) {
    let _ = rustix::io::write(std::io::stderr(), line(text).as_bytes());
}

/// Reports the end of the job and exits. With `abort`, another launcher is asked to end the other PEs.
fn conclude(ending: Ending, abort: bool) -> ! {
    let status = ending.status;
    match Hotline::inherited() {
        Some(line) if line.send(Note { status: Some(status), text: ending.text.clone() }).is_ok() => {
            // The launcher now kills every PE. An exit that it saw first would pass for the cause.
            std::thread::sleep(LONG_PATIENCE);
        }
        _ => {
            say_now(ending);
            if abort {
                process::part_with_launcher(|client| {
                    // Hydra drops the output that it has not yet passed on when it gets an abort.
                    std::thread::sleep(GRACE);
                    client.abort(status);
                });
            }
        }
    }
    exit(status)
}

/// Ends a process that has no tree: one that has not finished joining, or a forked child.
pub fn end_alone(ending: Ending) -> ! {
    if process::is_forked() {
        // The streams hold copies of the parent's output, so they are not flushed.
        exit(say_now(ending).status);
    }
    flush_streams(ending.patience());
    if client::launcher_is_mute() && process::rank().is_some_and(|rank| rank != 0) {
        // Every process fails alike, and the first one says why.
        std::thread::sleep(GRACE);
        exit(ending.status);
    }
    conclude(ending, true)
}

/// Gives our launcher time to name the PE whose death caused an error here.
pub fn let_launcher_speak() {
    if Hotline::inherited().is_some() {
        std::thread::sleep(GRACE);
    }
}

pub fn exit(status: i32) -> ! {
    process::part_with_launcher(|client| client.finalize());
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

pub fn flush_rust() {
    let _ = std::io::stdout().flush();
}

fn flush_c() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: `stdout` is the C library's own stream, and null means every stream. `stdout` goes first
    // because the second call waits for each stream's lock, and a reader of `stdin` holds that one.
    unsafe {
        libc::fflush(stdout);
        libc::fflush(std::ptr::null_mut());
    }
}

/// Flushes on threads that can be left behind, because the program may hold a stream's lock for ever.
fn flush_streams(patience: Duration) {
    let (running, finished) = mpsc::channel::<()>();
    for flush in [flush_c, flush_rust] {
        let running = running.clone();
        let spawned = sys::spawn_quiet("oxshmem-flush", move || {
            flush();
            drop(running);
        });
        if spawned.is_err() {
            flush();
        }
    }
    drop(running);
    // A full pipe shows a slow reader, which is worth waiting for. A held lock is not.
    let (start, mut stuck) = (Instant::now(), 0);
    while finished.recv_timeout(FLUSH_STEP) == Err(RecvTimeoutError::Timeout) {
        let stdout = std::io::stdout();
        let mut room = [PollFd::new(&stdout, PollFlags::OUT)];
        sys::poll(&mut room, Some(start));
        stuck += u32::from(!room[0].revents().is_empty());
        if start.elapsed() >= patience || FLUSH_STEP * stuck >= patience / 4 {
            break;
        }
    }
}
