//! The transport: the lock around the engine, and who takes it when.

use super::engine::Engine;
use super::lane::TcpLane;
use super::queues::Queues;
use super::switchboard::Directory;
use crate::net::mailbox::Mailbox;
use crate::net::service::{Service, Source};
use crate::net::{Lane, Transport};
use crate::wire::COPY_LIMIT;
use crate::{Network, Result, wait};
use atomic::NicAtomics;
use crossbeam_utils::CachePadded;
use memheap::{Segment, Segments};
use rustix::event::epoll::{self, CreateFlags};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// The tag of the messages that another transport sends to set itself up.
const CONTROL: u128 = u128::MAX;

/// More operations than this, each within [`GAP`] of the last, are a stream and are sent in batches. Fewer leave
/// at once, as a sender may be spinning on the answer.
const FEW: usize = 4;
const GAP: Duration = Duration::from_micros(5);

/// When the program has left a few operations for the service thread to find, this many more are not held back.
const PROMPT: usize = 256;

/// This PE's connections.
pub(crate) struct Tcp {
    queues: CachePadded<Mutex<Queues>>,
    /// The threads blocked on `queues`. A polling thread would otherwise take it back before they could wake.
    blocked: AtomicUsize,
    /// A copy of [`Engine::congested`], for lanes to read without the lock.
    congested: AtomicBool,
    /// What is left of [`PROMPT`].
    prompt: AtomicUsize,
    /// When [`Tcp::send_or_wake`] last returned, and how many calls of it came in quick succession.
    lone: Mutex<(Instant, usize)>,
    poller: Arc<OwnedFd>,
    mailbox: Arc<Mailbox>,
    service: Service,
}

impl Tcp {
    /// Starts to answer calls, and starts the service thread.
    pub(super) fn start(directory: Directory, segments: &'static Segments) -> io::Result<&'static Tcp> {
        let (poller, mailbox) = (Arc::new(epoll::create(CreateFlags::CLOEXEC)?), Arc::<Mailbox>::default());
        let engine = Engine::new(directory, segments, mailbox.clone(), poller.clone())?;
        let tcp = &*Box::leak(Box::new(Tcp {
            queues: Mutex::new(Queues::new(engine)).into(),
            blocked: AtomicUsize::new(0),
            congested: AtomicBool::new(false),
            prompt: AtomicUsize::new(0),
            lone: Mutex::new((Instant::now(), 0)),
            poller,
            mailbox,
            service: Service::new()?,
        }));
        tcp.service.attach(tcp);
        tcp.service.start()?;
        Ok(tcp)
    }

    #[inline]
    pub fn service(&self) -> &Service {
        &self.service
    }

    pub fn mailbox(&self) -> &Mailbox {
        &self.mailbox
    }

    /// Sends a short message to `pe`'s [`Tcp::take_control`], without waiting for anything.
    pub fn send_control(&self, pe: usize, message: &[u8]) {
        assert!(message.len() <= COPY_LIMIT);
        let mut queues = self.lock();
        // SAFETY: a message of this size is copied.
        unsafe { queues.engine.endpoint(pe).submit_message(CONTROL, &[message]) };
        self.flush(&mut queues);
    }

    /// The next control message, and the PE that sent it.
    pub fn take_control(&self) -> Option<(usize, Vec<u8>)> {
        self.mailbox.take_any(CONTROL)
    }

    #[inline]
    pub(super) fn is_congested(&self) -> bool {
        self.congested.load(Relaxed)
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Queues> {
        self.queues.try_lock().unwrap_or_else(|_| {
            self.blocked.fetch_add(1, Relaxed);
            let queues = self.queues.lock().unwrap_or_else(PoisonError::into_inner);
            self.blocked.fetch_sub(1, Relaxed);
            queues
        })
    }

    /// Runs `attempt` under the lock until it succeeds, and sends any batch that it completes.
    pub(super) fn when<T>(&self, mut attempt: impl FnMut(&mut Queues) -> Option<T>) -> T {
        let mut attempt = || {
            let mut queues = self.lock();
            let outcome = attempt(&mut queues);
            if queues.batch_ready {
                self.service.note_poll();
                self.turn(&mut queues);
            }
            outcome
        };
        attempt().unwrap_or_else(|| {
            let mut outcome = None;
            wait::until(|| {
                outcome = outcome.take().or_else(&mut attempt);
                outcome.is_some()
            });
            outcome.expect("the wait has ended")
        })
    }

    fn turn(&self, queues: &mut Queues) -> bool {
        let drained = queues.drain_all();
        let moved = queues.engine.turn();
        self.leave(queues, drained);
        moved
    }

    /// Ends an application thread's flush. Whatever remains that no event will announce, the service thread gets.
    fn leave(&self, queues: &mut Queues, drained: bool) {
        queues.take_submitted();
        self.publish(queues);
        if !drained || queues.engine.can_send() {
            self.service.wake();
        }
    }

    fn publish(&self, queues: &Queues) {
        if self.is_congested() != queues.engine.congested {
            self.congested.store(queues.engine.congested, Relaxed);
        }
    }

    /// Sends what the rings and endpoints hold.
    pub(super) fn flush(&self, queues: &mut Queues) {
        let drained = queues.drain_all();
        queues.engine.flush();
        self.leave(queues, drained);
    }

    /// Whether an operation that has just been queued should go to [`Tcp::send_or_wake`]. Otherwise it leaves with
    /// the caller's next wait, or at a tick.
    #[inline]
    pub(super) fn is_prompt(&self) -> bool {
        self.service.is_parked() || self.prompt.load(Relaxed) > 0
    }

    /// Sends what is queued, unless it is part of a stream or a batch. That the service thread will send.
    #[cold]
    pub(super) fn send_or_wake(&self, batching: bool) {
        let mut lone = self.lone.lock().unwrap_or_else(PoisonError::into_inner);
        self.prompt.store(self.prompt.load(Relaxed).saturating_sub(1), Relaxed);
        let run = if lone.0.elapsed() < GAP { lone.1.min(FEW) + 1 } else { 1 };
        if batching || run > FEW {
            self.service.wake();
        } else {
            self.flush(&mut self.lock());
        }
        *lone = (Instant::now(), run);
    }
}

impl Transport for Tcp {
    fn lane(&'static self, exclusive: bool) -> Box<dyn Lane> {
        Box::new(TcpLane::new(self, exclusive))
    }

    fn kind(&self) -> Network {
        Network::Tcp
    }

    fn nic_atomics(&self) -> NicAtomics {
        NicAtomics::None
    }

    /// Requests are checked against the table itself.
    fn register(&self, _: Segment) -> Result<()> {
        Ok(())
    }

    fn unregister(&self, _: Segment) {}

    fn send(&self, pe: usize, tag: u128, parts: &[&[u8]]) {
        let sent = self.when(|queues| {
            let endpoint = Some(queues.engine.endpoint(pe)).filter(|endpoint| !endpoint.is_congested())?;
            // SAFETY: the parts outlive the wait below.
            unsafe { endpoint.submit_message(tag, parts) };
            let sent = endpoint.sent();
            self.flush(queues);
            Some(sent)
        });
        if parts.iter().any(|part| part.len() > COPY_LIMIT) {
            wait::until(|| sent.is_reached());
        }
    }

    fn try_receive(&self, pe: usize, tag: u128) -> Option<Vec<u8>> {
        self.mailbox.take(pe, tag)
    }

    fn progress(&self) -> bool {
        self.service.note_poll();
        if self.blocked.load(Relaxed) > 0 {
            // The thread that is due may be waiting for this core.
            std::thread::yield_now();
            return false;
        }
        self.queues.try_lock().is_ok_and(|mut queues| self.turn(&mut queues))
    }

    fn is_idle(&self) -> bool {
        let mut queues = self.lock();
        let idle = queues.drain_all() & queues.engine.is_idle();
        self.flush(&mut queues);
        idle
    }
}

impl Source for Tcp {
    fn descriptor(&self) -> BorrowedFd<'_> {
        self.poller.as_fd()
    }

    fn serve(&self) -> bool {
        let mut queues = self.lock();
        queues.engine.poll(Instant::now());
        queues.drain_all();
        queues.engine.flush();
        self.publish(&queues);
        let submitted = queues.take_submitted();
        if (1..=FEW).contains(&submitted) {
            self.prompt.store(PROMPT, Relaxed);
        }
        submitted > FEW
    }

    fn arm(&self) -> bool {
        !self.lock().engine.can_send()
    }
}
