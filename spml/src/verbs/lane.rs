//! A context's operations: it waits on an [`Engine`], and orders that with what target CPUs execute.

use super::engine::{Engine, Transfer};
use super::handover::{Handover, Work};
use super::nic::Nic;
use crate::Strides;
use crate::net::{Lane, Mode, Signal};
use atomic::{Amo, Executor, Op, Width};
use std::collections::BTreeMap;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// What a lane needs from the rest of the transport.
pub trait Host: Sync + 'static {
    type Nic: Nic + Send;

    /// A station, and whether the caller has it to itself.
    fn claim(&'static self) -> (&'static Station<Self::Nic>, bool);

    /// Takes back a quiet station that a lane had to itself.
    fn give_back(&self, station: &'static Station<Self::Nic>);

    fn wait(&self, done: impl FnMut() -> bool);

    /// Has the stations that are handed over polled soon, whatever the caller does next.
    fn attend(&self);

    /// Asks `pe`'s CPU for an atomic, if there is room, and gives the request's ticket. A request that is
    /// `held` may wait a little for others.
    ///
    /// # Safety
    /// Unless `old` is null, it must be valid for the atomic's width until the ticket is confirmed.
    unsafe fn request(&self, pe: usize, at: usize, amo: Amo, old: *mut u8, held: bool) -> Option<u64>;

    /// Whether `pe`'s CPU has executed the requests up to `ticket`. If need be, this asks it.
    fn confirm(&self, pe: usize, ticket: u64) -> bool;
}

/// The requests to one PE's CPU that are not known to have been executed.
#[derive(Clone, Copy)]
struct Asked {
    ticket: u64,
    /// The number of fences before the oldest.
    fences: u64,
}

pub struct State<N> {
    pub engine: Engine<N>,
    asked: BTreeMap<usize, Asked>,
    fences: u64,
}

impl<N: Nic> State<N> {
    pub fn new(engine: Engine<N>) -> State<N> {
        State { engine, asked: BTreeMap::new(), fences: 0 }
    }

    fn confirmed(&mut self, pe: usize, ticket: u64) {
        if self.asked.get(&pe).is_some_and(|asked| asked.ticket <= ticket) {
            self.asked.remove(&pe);
        }
    }
}

impl<N: Nic> Work for State<N> {
    #[inline]
    fn is_unfinished(&self) -> bool {
        self.engine.needs_polling()
    }

    #[inline]
    fn is_in_flight(&self) -> bool {
        self.engine.is_dirty()
    }
}

/// Queue pairs and buffers, which pass from one lane to the next.
pub type Station<N> = Handover<State<N>>;

pub struct VerbsLane<H: Host> {
    host: &'static H,
    exclusive: bool,
    batching: AtomicBool,
    /// Claimed on first use.
    station: OnceLock<(&'static Station<H::Nic>, bool)>,
}

impl<H: Host> VerbsLane<H> {
    pub fn new(host: &'static H, exclusive: bool) -> VerbsLane<H> {
        VerbsLane { host, exclusive, batching: AtomicBool::new(false), station: OnceLock::new() }
    }

    /// Runs one step, which must not wait, and posts what it has made unless the lane is batching.
    #[inline]
    fn step<R>(&self, step: impl FnOnce(&mut State<H::Nic>) -> R) -> R {
        let &(station, sole) = self.station.get_or_init(|| self.host.claim());
        let work = |state: &mut State<H::Nic>| {
            let result = step(state);
            if !self.batching.load(Relaxed) {
                state.engine.release();
            }
            result
        };
        // SAFETY: one thread at a time uses an exclusive lane, and no other lane has a `sole` station.
        let (result, handed) = unsafe { station.own(self.exclusive && sole, work) };
        if handed {
            self.host.attend();
        }
        result
    }

    /// Repeats a step until it succeeds. No lock is held between the tries.
    #[inline]
    fn persist<R>(&self, mut step: impl FnMut(&mut State<H::Nic>) -> Option<R>) -> R {
        self.step(&mut step).unwrap_or_else(|| self.persist_polling(&mut step))
    }

    #[inline(never)]
    fn persist_polling<R>(&self, step: &mut dyn FnMut(&mut State<H::Nic>) -> Option<R>) -> R {
        loop {
            let mut result = None;
            // Each completion ends the wait, so that a long transfer is not taken for an idle one.
            self.host.wait(|| {
                self.step(|state| {
                    let moved = state.engine.poll();
                    result = step(state);
                    state.engine.release();
                    moved || result.is_some()
                })
            });
            if let Some(result) = result {
                return result;
            }
        }
    }

    /// Runs an RDMA operation. It could pass a request to the same PE's CPU, so those before a fence go first.
    #[inline]
    fn rdma<R>(&self, pe: usize, mut step: impl FnMut(&mut Engine<H::Nic>) -> Option<R>) -> R {
        let (mut behind, mut clear) = (None, false);
        self.persist(|state| {
            if !clear {
                let fenced = || state.asked.get(&pe).filter(|asked| asked.fences < state.fences);
                behind = behind.or_else(|| Some(fenced()?.ticket));
                if let Some(ticket) = behind {
                    self.host.confirm(pe, ticket).then(|| state.confirmed(pe, ticket))?;
                }
                clear = true;
            }
            step(&mut state.engine)
        })
    }

    /// Asks `pe`'s CPU for an atomic, once that can see the RDMA operations before the last fence.
    ///
    /// # Safety
    /// As for [`Host::request`].
    unsafe fn ask(&self, pe: usize, at: usize, amo: Amo, old: *mut u8) -> u64 {
        self.persist(|state| state.engine.settle_fenced(pe));
        self.persist(|state| {
            // SAFETY: the caller's promise.
            let ticket = unsafe { self.host.request(pe, at, amo, old, self.batching.load(Relaxed)) }?;
            state.asked.entry(pe).or_insert(Asked { ticket, fences: state.fences }).ticket = ticket;
            Some(ticket)
        })
    }

    /// # Safety
    /// As for [`Lane::put`].
    #[inline]
    unsafe fn write(&self, pe: usize, mut put: Transfer, mode: Mode) {
        let blocking = mode == Mode::Blocking;
        self.rdma(pe, |engine| {
            // SAFETY: the caller's promise.
            unsafe { engine.put(&mut put, blocking) }?;
            if blocking { engine.returned(&put) } else { Some(()) }
        });
    }

    /// # Safety
    /// As for [`Lane::get`].
    unsafe fn read(&self, pe: usize, mut get: Transfer, mode: Mode) {
        self.rdma(pe, |engine| {
            // SAFETY: the caller's promise.
            unsafe { engine.get(&mut get) }?;
            if mode == Mode::Blocking { engine.returned(&get) } else { Some(()) }
        });
    }
}

impl<H: Host> Lane for VerbsLane<H> {
    unsafe fn put(&self, pe: usize, at: usize, source: *const u8, len: usize, mode: Mode) {
        // SAFETY: the caller's promise.
        unsafe { self.write(pe, Transfer::contiguous(pe, at, source.cast_mut(), len), mode) }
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
        let (mut put, blocking) =
            (Transfer::contiguous(pe, at, source.cast_mut(), len), mode == Mode::Blocking);
        // SAFETY: the caller's promise, and the flag is put in blocking mode.
        unsafe {
            self.rdma(pe, |engine| engine.put(&mut put, blocking));
            if signal.amo.op == Op::Set {
                // Signals are atomic only against those with the same operator, and a write does for that.
                self.put(pe, signal.at, (&raw const signal.amo.operand).cast(), 8, Mode::Blocking);
            } else {
                if signal.by != Executor::TargetNic {
                    self.fence();
                }
                self.update(pe, signal.at, signal.amo, signal.by, ptr::null_mut());
            }
        }
        if blocking {
            self.persist(|state| state.engine.returned(&put));
        }
    }

    unsafe fn get(&self, pe: usize, at: usize, dest: *mut u8, len: usize, mode: Mode) {
        // SAFETY: the caller's promise.
        unsafe { self.read(pe, Transfer::contiguous(pe, at, dest, len), mode) }
    }

    unsafe fn put_strided(&self, pe: usize, at: usize, source: *const u8, strides: Strides) {
        let put = Transfer::strided(pe, at, source.cast_mut(), [strides.dest, strides.source], strides);
        // SAFETY: the caller's promise.
        unsafe { self.write(pe, put, Mode::Blocking) }
    }

    unsafe fn get_strided(&self, pe: usize, at: usize, dest: *mut u8, strides: Strides) {
        let get = Transfer::strided(pe, at, dest, [strides.source, strides.dest], strides);
        // SAFETY: the caller's promise.
        unsafe { self.read(pe, get, Mode::Blocking) }
    }

    fn fetch(&self, pe: usize, at: usize, amo: Amo, by: Executor) -> u64 {
        let mut old = 0u64;
        let place = (&raw mut old).cast::<u8>();
        // SAFETY: `old` is wide enough, and outlives the wait for the atomic.
        unsafe {
            if by == Executor::TargetNic {
                let id = self.rdma(pe, |engine| engine.atomic(pe, at, amo, place, true));
                self.persist_polling(&mut |state| state.engine.atomic_done(id));
            } else {
                let ticket = self.ask(pe, at, amo, place);
                self.host.wait(|| self.host.confirm(pe, ticket));
                self.step(|state| state.confirmed(pe, ticket));
            }
            if amo.width == Width::W32 { place.cast::<u32>().read().into() } else { old }
        }
    }

    unsafe fn update(&self, pe: usize, at: usize, amo: Amo, by: Executor, old: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe {
            match by {
                Executor::TargetNic => self.rdma(pe, |engine| engine.atomic(pe, at, amo, old, false)),
                _ => self.ask(pe, at, amo, old),
            };
        }
    }

    fn fence(&self) {
        if self.station.get().is_some() {
            self.step(|state| {
                state.fences += 1;
                state.engine.fence();
            });
        }
    }

    fn quiet(&self) {
        if self.station.get().is_none() {
            return;
        }
        // Only what has been started by now is waited for, so that other threads cannot prolong this.
        let (mut start, mut end) = (None, None);
        self.persist(|state| {
            let (start, asked) = start.get_or_insert_with(|| (state.engine.now(), state.asked.clone()));
            asked.retain(|&pe, &mut Asked { ticket, .. }| {
                self.host.confirm(pe, ticket).then(|| state.confirmed(pe, ticket)).is_none()
            });
            end = end.or_else(|| state.engine.finish_retries(*start));
            state.engine.settle(end?).filter(|()| asked.is_empty())
        });
    }

    fn set_batching(&self, batching: bool) {
        self.batching.store(batching, Relaxed);
        if self.station.get().is_some() {
            self.step(|_| ());
        }
    }
}

impl<H: Host> Drop for VerbsLane<H> {
    fn drop(&mut self) {
        if let Some(&(station, true)) = self.station.get() {
            self.host.give_back(station);
        }
    }
}
