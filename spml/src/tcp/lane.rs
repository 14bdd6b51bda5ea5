//! One context's operations.

use super::queues::{Entries, Entry, INLINE, LaneId, Queues};
use super::transport::Tcp;
use crate::net::{Lane, Mode, Signal};
use crate::wire::{Mark, Request};
use crate::{Strides, copy, wait};
use atomic::{Amo, Executor, Width};
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

/// How a thread becomes the ring's one producer.
enum Access {
    Exclusive(UnsafeCell<Entries>),
    Shared(Mutex<Entries>),
}

// SAFETY: one thread at a time uses an exclusive lane.
unsafe impl Sync for Access {}

pub(super) struct TcpLane {
    tcp: &'static Tcp,
    id: LaneId,
    access: Access,
    batching: AtomicBool,
}

impl TcpLane {
    pub fn new(tcp: &'static Tcp, exclusive: bool) -> TcpLane {
        let (id, entries) = tcp.lock().add();
        let access =
            if exclusive { Access::Exclusive(entries.into()) } else { Access::Shared(entries.into()) };
        TcpLane { tcp, id, access, batching: AtomicBool::new(false) }
    }

    /// Queues a request, which waits for others to share a system call with until [`TcpLane::release`].
    ///
    /// # Safety
    /// The request's buffer must be valid as [`Endpoint::submit`](crate::wire::Endpoint::submit) says, and if it
    /// is a put, have at most [`INLINE`] bytes.
    #[inline(always)]
    unsafe fn hold(&self, pe: usize, request: Request) {
        let entry = || {
            let mut entry = Entry { pe, request, data: MaybeUninit::uninit() };
            if let Request::Put { source, len, .. } = request {
                // SAFETY: the caller's promise.
                unsafe { copy::bytes(entry.data.as_mut_ptr().cast(), source, len) };
            }
            entry
        };
        // While any peer is congested, each request must find out whether its own is.
        let queued = !self.tcp.is_congested()
            && match &self.access {
                // SAFETY: no other thread is using the lane, and a push calls nothing that could.
                Access::Exclusive(entries) => unsafe { &mut *entries.get() }.push(entry),
                Access::Shared(entries) => entries.lock().unwrap_or_else(PoisonError::into_inner).push(entry),
            };
        if !queued {
            // SAFETY: the caller's promise.
            unsafe { self.submit(pe, request, |_, _| ()) };
        }
    }

    /// Sees to it that what is held leaves soon, even if the caller never enters the library again.
    #[inline(always)]
    fn release(&self) {
        if self.tcp.is_prompt() {
            self.tcp.send_or_wake(self.batching.load(Relaxed));
        }
    }

    /// Hands a request to its endpoint, waiting for room there. `then` gets its ticket.
    ///
    /// # Safety
    /// As for [`Endpoint::submit`](crate::wire::Endpoint::submit).
    #[inline(never)]
    unsafe fn submit<T>(&self, pe: usize, request: Request, then: impl Fn(&mut Queues, u64) -> T) -> T {
        self.tcp.when(|queues| {
            // SAFETY: the caller's promise.
            let ticket = unsafe { queues.submit(self.id, pe, request) }?;
            Some(then(queues, ticket))
        })
    }

    /// Queues a put of any size. If the caller must wait for its source, returns what for.
    unsafe fn start_put(&self, pe: usize, request: Request, mode: Mode) -> Option<Mark> {
        let wait = mode == Mode::Blocking && request.lends_source();
        // SAFETY: the caller's promise, as the source is copied now unless it is lent.
        unsafe { self.submit(pe, request, |queues, _| wait.then(|| queues.engine.endpoint(pe).sent())) }
    }

    /// Ends a put, once its source is free.
    fn finish(&self, mark: Option<Mark>) {
        if let Some(mark) = mark {
            wait::until(|| mark.is_reached());
        }
        self.release();
    }

    /// Sends a request that has a reply, and waits for that.
    unsafe fn ask(&self, pe: usize, request: Request) {
        // SAFETY: the caller's promise, as the buffer is written before this returns.
        let mark = unsafe {
            self.submit(pe, request, |queues, ticket| {
                let mark = queues.engine.endpoint(pe).confirm(ticket);
                self.tcp.flush(queues);
                mark
            })
        };
        wait::until(|| mark.is_reached());
    }
}

impl Lane for TcpLane {
    unsafe fn put(&self, pe: usize, at: usize, source: *const u8, len: usize, mode: Mode) {
        let request = Request::Put { at, source, len };
        // SAFETY: the caller's promise.
        unsafe {
            if len <= INLINE {
                self.hold(pe, request);
                self.release();
            } else {
                self.finish(self.start_put(pe, request, mode));
            }
        }
    }

    unsafe fn put_signal(
        &self,
        pe: usize,
        at: usize,
        source: *const u8,
        len: usize,
        mode: Mode,
        signal: Signal,
    ) {
        let (request, mut mark) = (Request::Put { at, source, len }, None);
        // SAFETY: the caller's promise.
        unsafe {
            match len {
                0 => {}
                1..=INLINE => self.hold(pe, request),
                _ => mark = self.start_put(pe, request, mode),
            }
            self.hold(pe, Request::Atomic { at: signal.at, amo: signal.amo, old: ptr::null_mut() });
        }
        // Somebody is waiting for a signal, so it is not left for the caller's next wait.
        self.tcp.send_or_wake(self.batching.load(Relaxed));
        if let Some(mark) = mark {
            wait::until(|| mark.is_reached());
        }
    }

    unsafe fn get(&self, pe: usize, at: usize, dest: *mut u8, len: usize, mode: Mode) {
        let request = Request::Get { at, dest, len };
        // SAFETY: the caller's promise.
        unsafe {
            match mode {
                Mode::Blocking => self.ask(pe, request),
                Mode::NonBlocking => {
                    self.hold(pe, request);
                    self.release();
                }
            }
        }
    }

    unsafe fn put_strided(&self, pe: usize, at: usize, source: *const u8, strides: Strides) {
        let mut mark = None;
        for request in Request::put_strided(at, source, strides) {
            // SAFETY: the caller's promise. The last mark is reached after all the others.
            mark = unsafe { self.start_put(pe, request, Mode::Blocking) };
        }
        self.finish(mark);
    }

    unsafe fn get_strided(&self, pe: usize, at: usize, dest: *mut u8, strides: Strides) {
        let mut requests = Request::get_strided(at, dest, strides).peekable();
        while let Some(request) = requests.next() {
            // SAFETY: the caller's promise. The last reply comes after all the others.
            unsafe { if requests.peek().is_some() { self.hold(pe, request) } else { self.ask(pe, request) } }
        }
    }

    fn fetch(&self, pe: usize, at: usize, amo: Amo, _: Executor) -> u64 {
        let (mut narrow, mut wide) = (0u32, 0u64);
        let old = match amo.width {
            Width::W32 => (&raw mut narrow).cast(),
            Width::W64 => (&raw mut wide).cast(),
        };
        // SAFETY: `old` has the atomic's width.
        unsafe { self.ask(pe, Request::Atomic { at, amo, old }) };
        wide | u64::from(narrow)
    }

    unsafe fn update(&self, pe: usize, at: usize, amo: Amo, _: Executor, old: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { self.hold(pe, Request::Atomic { at, amo, old }) };
        self.release();
    }

    /// A peer executes a lane's requests in order already.
    fn fence(&self) {}

    fn quiet(&self) {
        let mut marks = self.tcp.when(|queues| {
            let marks = queues.confirm(self.id)?;
            if !marks.is_empty() {
                self.tcp.flush(queues);
            }
            Some(marks)
        });
        wait::until(|| {
            while marks.pop_if(|mark| mark.is_reached()).is_some() {}
            marks.is_empty()
        });
    }

    fn set_batching(&self, batching: bool) {
        self.batching.store(batching, Relaxed);
    }
}

impl Drop for TcpLane {
    fn drop(&mut self) {
        self.tcp.lock().remove(self.id);
    }
}
