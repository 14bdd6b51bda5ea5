//! The service thread, which keeps the network moving while the application computes.
//!
//! It is in one of three states:
//!
//! - **Standing by.** The application is polling. The thread sleeps until the next tick and watches nothing, so
//!   packets do not wake it.
//! - **Ticking.** The application streams operations without polling. The thread watches the descriptors, and
//!   sends what has gathered at each tick.
//! - **Parked.** It watches the descriptors. Whoever holds work back now must [wake](Service::wake) it.

use crate::background;
use crossbeam_utils::CachePadded;
use pmi::Bell;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// Each tick takes the core from the application, so ticks grow longer until the thread next parks.
const FIRST_TICK: Duration = Duration::from_micros(100);
const LONGEST_TICK: Duration = Duration::from_millis(2);

/// Polls that are further apart than this do not stand in for the thread. A sleeping wait makes such polls.
const POLLING: Duration = Duration::from_micros(100);

/// A parked thread still wakes this often, for time-outs.
const PARKED_TICK: Duration = Duration::from_secs(1);

/// A transport, as the service thread sees it.
pub(crate) trait Source: Sync {
    /// Readable when there is something to serve.
    fn descriptor(&self) -> BorrowedFd<'_>;

    /// Serves what has arrived and sends what is held back. Returns whether to come back at the next tick.
    fn serve(&self) -> bool;

    /// Prepares the descriptor for a sleep. Returns false if there is more to serve now.
    fn arm(&self) -> bool;
}

/// The application's side of the service thread.
pub(crate) struct Service {
    sources: Mutex<Vec<&'static dyn Source>>,
    bell: Bell,
    parked: AtomicBool,
    started: Instant,
    /// When the application last polled, in nanoseconds since `started`.
    polled: CachePadded<AtomicU64>,
}

impl Service {
    pub fn new() -> io::Result<Service> {
        let bell = Bell::new()?;
        Ok(Service {
            sources: Mutex::default(),
            bell,
            parked: AtomicBool::new(false),
            started: Instant::now(),
            polled: CachePadded::default(),
        })
    }

    pub fn start(&'static self) -> io::Result<()> {
        background::spawn("shmem-service", || self.run(), || self.bell.ring())
    }

    /// Adds a source. Sources are served in the order in which they were attached.
    pub fn attach(&self, source: &'static dyn Source) {
        self.sources.lock().unwrap_or_else(PoisonError::into_inner).push(source);
        self.ring();
    }

    /// Tells the thread that the application is serving the network itself. The caller must still
    /// [wake](Service::wake) it for any work that its poll leaves held back.
    #[inline]
    pub fn note_poll(&self) {
        let now = self.now();
        if self.parked.load(Relaxed) && self.since_poll(now) < POLLING {
            self.ring();
        }
        self.polled.store(now, Relaxed);
    }

    fn now(&self) -> u64 {
        u64::try_from(self.started.elapsed().as_nanos()).unwrap_or(u64::MAX)
    }

    fn since_poll(&self, now: u64) -> Duration {
        Duration::from_nanos(now.saturating_sub(self.polled.load(Relaxed)))
    }

    /// Whether work that the caller has just held back could stay there.
    #[inline]
    pub fn is_parked(&self) -> bool {
        // Pairs with the fence in `run`: either the thread finds the work, or this finds the thread parked.
        fence(SeqCst);
        self.parked.load(Relaxed)
    }

    /// Has the thread serve, a tick from now, work that the caller has just held back.
    #[inline]
    pub fn wake(&self) {
        if self.is_parked() {
            self.ring();
        }
    }

    #[cold]
    fn ring(&self) {
        if self.parked.swap(false, Relaxed) {
            self.bell.ring();
        }
    }

    fn run(&self) {
        ask_for_short_slices();
        let (mut tick, mut rung) = (FIRST_TICK, false);
        while !background::are_dismissed() {
            if rung || self.since_poll(self.now()) < POLLING.max(tick / 4) {
                self.parked.store(false, Relaxed);
                thread::sleep(tick);
                (tick, rung) = (LONGEST_TICK.min(tick * 2), false);
                continue;
            }
            self.parked.store(true, Relaxed);
            // Pairs with the fence in `is_parked`.
            fence(SeqCst);
            let sources = self.sources.lock().unwrap_or_else(PoisonError::into_inner).clone();
            if sources.iter().fold(false, |ticking, source| source.serve() | ticking) {
                self.parked.store(false, Relaxed);
                (tick, rung) = (LONGEST_TICK.min(tick * 2), self.watch(&sources, tick));
            } else {
                (tick, rung) = (FIRST_TICK, self.watch(&sources, PARKED_TICK));
            }
        }
    }

    /// Sleeps until a source has more to serve, for at most `limit`. Returns whether the bell rang.
    fn watch(&self, sources: &[&dyn Source], limit: Duration) -> bool {
        if !sources.iter().all(|source| source.arm()) {
            return false;
        }
        let mut watched = vec![PollFd::new(&self.bell, PollFlags::IN)];
        watched.extend(
            sources.iter().map(|source| PollFd::from_borrowed_fd(source.descriptor(), PollFlags::IN)),
        );
        // An interrupted sleep is only a short one.
        let _ = poll(&mut watched, Timespec::try_from(limit).ok().as_ref());
        let rung = !watched[0].revents().is_empty();
        if rung {
            self.bell.silence();
        }
        rung
    }
}

/// The thread often shares one core with an application that never yields it. From Linux 6.12, a thread with a
/// shorter time slice runs as soon as it wakes. Older kernels ignore the hint.
fn ask_for_short_slices() {
    const SIZE: u32 = 48;
    // SAFETY: all zeros is a valid `sched_attr`, and the kernel reads and writes no more than `SIZE` bytes of it.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, SIZE, 0) == 0 {
            attributes.sched_runtime = 100_000;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}
