//! The lanes as the engine's holder sees them: what each has queued, and what it has yet to see confirmed.

use super::engine::Engine;
use super::ring::{Consumer, Producer, ring};
use crate::wire::{Mark, Request};
use std::collections::BTreeMap;
use std::mem::MaybeUninit;

/// The largest put that fits in a ring.
pub(super) const INLINE: usize = 64;

/// The operations in one ring.
const SLOTS: usize = 128;

/// A peer's output is sent once it has this many bytes, without waiting for a tick.
const BATCH: u64 = 48 << 10;

/// A request in a ring. A put's data is in `data`, whatever its source says.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub pe: usize,
    pub request: Request,
    pub data: MaybeUninit<[u64; INLINE / 8]>,
}

// SAFETY: the request's buffer was lent to the transport, whichever thread runs it.
unsafe impl Send for Entry {}

impl Entry {
    #[inline]
    pub fn request(&self) -> Request {
        match self.request {
            Request::Put { at, len, .. } => Request::Put { at, source: self.data.as_ptr().cast(), len },
            other => other,
        }
    }
}

pub(super) type Entries = Producer<Entry, SLOTS>;

/// For each peer that a lane has used since its last quiet, the ticket of its newest request.
type Tickets = BTreeMap<usize, u64>;

struct Queue {
    entries: Consumer<Entry, SLOTS>,
    tickets: Tickets,
}

/// Names a lane's queue.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LaneId(u64);

pub(super) struct Queues {
    pub engine: Engine,
    lanes: BTreeMap<LaneId, Queue>,
    newest: LaneId,
    /// The requests submitted since the last [`Queues::take_submitted`].
    submitted: usize,
    /// Whether some peer's output has grown to a whole batch.
    pub batch_ready: bool,
}

/// # Safety
/// As for [`Endpoint::submit`](crate::wire::Endpoint::submit).
#[inline(always)]
unsafe fn submit(engine: &mut Engine, pe: usize, request: Request, batch_ready: &mut bool) -> Option<u64> {
    let endpoint = engine.endpoint(pe);
    if !endpoint.can_ask() {
        return None;
    }
    // SAFETY: the caller's promise.
    let ticket = unsafe { endpoint.submit(request) };
    let congested = endpoint.is_congested();
    *batch_ready |= congested || endpoint.pending() >= BATCH;
    engine.congested |= congested;
    Some(ticket)
}

impl Queue {
    /// Moves the ring's requests to their endpoints, congested or not, so that one slow peer holds up no other.
    /// Returns how many, and whether that was all.
    fn drain(&mut self, engine: &mut Engine, batch_ready: &mut bool) -> (usize, bool) {
        let (mut count, mut newest) = (0, None);
        let all = self.entries.drain(|entry| {
            // SAFETY: a put's data is in the entry, and the lane's caller vouched for any other buffer.
            let Some(ticket) = (unsafe { submit(engine, entry.pe, entry.request(), batch_ready) }) else {
                return false;
            };
            if newest.replace((entry.pe, ticket)) != newest {
                self.tickets.insert(entry.pe, ticket);
            }
            count += 1;
            true
        });
        (count, all)
    }
}

impl Queues {
    pub fn new(engine: Engine) -> Queues {
        Queues { engine, lanes: BTreeMap::new(), newest: LaneId::default(), submitted: 0, batch_ready: false }
    }

    pub fn add(&mut self) -> (LaneId, Entries) {
        let (producer, entries) = ring();
        self.newest.0 += 1;
        self.lanes.insert(self.newest, Queue { entries, tickets: Tickets::new() });
        (self.newest, producer)
    }

    pub fn remove(&mut self, lane: LaneId) {
        self.lanes.remove(&lane);
    }

    fn queue(lanes: &mut BTreeMap<LaneId, Queue>, lane: LaneId) -> &mut Queue {
        lanes.get_mut(&lane).expect("a lane has a queue until it is dropped")
    }

    /// Empties one ring. Returns false if a full window prevented that.
    fn drain(&mut self, lane: LaneId) -> bool {
        let (count, all) = Self::queue(&mut self.lanes, lane).drain(&mut self.engine, &mut self.batch_ready);
        self.submitted = self.submitted.saturating_add(count);
        all
    }

    /// Empties every ring, for a flush that the caller is about to make. Returns false as `drain` does.
    pub fn drain_all(&mut self) -> bool {
        self.batch_ready = false;
        self.lanes.values_mut().fold(true, |so_far, queue| {
            let (count, all) = queue.drain(&mut self.engine, &mut false);
            self.submitted = self.submitted.saturating_add(count);
            so_far && all
        })
    }

    /// How many requests have reached their endpoints since this was last asked.
    pub fn take_submitted(&mut self) -> usize {
        std::mem::take(&mut self.submitted)
    }

    /// Submits a request after all that are in the lane's ring, and returns its ticket. `None` if the sender must
    /// wait.
    ///
    /// # Safety
    /// As for [`Endpoint::submit`](crate::wire::Endpoint::submit).
    pub unsafe fn submit(&mut self, lane: LaneId, pe: usize, request: Request) -> Option<u64> {
        if !self.drain(lane) || self.engine.endpoint(pe).is_congested() {
            return None;
        }
        // SAFETY: the caller's promise.
        let ticket = unsafe { submit(&mut self.engine, pe, request, &mut self.batch_ready) }?;
        Self::queue(&mut self.lanes, lane).tickets.insert(pe, ticket);
        self.submitted = self.submitted.saturating_add(1);
        Some(ticket)
    }

    /// Asks for all of a lane's requests to be confirmed, and returns the marks not reached yet. `None` if the
    /// caller must wait for room in a window, and ask again.
    pub fn confirm(&mut self, lane: LaneId) -> Option<Vec<Mark>> {
        self.drain(lane).then_some(())?;
        let tickets = &mut Self::queue(&mut self.lanes, lane).tickets;
        // Tickets stay until they are confirmed, since another thread may quiet the same lane meanwhile.
        tickets.retain(|&pe, &mut ticket| !self.engine.endpoint(pe).is_confirmed(ticket));
        tickets.iter().map(|(&pe, &ticket)| self.engine.confirm(pe, ticket)).collect()
    }
}
