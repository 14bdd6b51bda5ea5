//! What the [engine](super::engine) asks of a NIC. A real card and a model both provide it.

use memheap::{RemoteKey, Segments};

/// What a work request does. An atomic leaves the old value in its local memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Write,
    Read,
    FetchAdd(u64),
    CompareSwap { expected: u64, new: u64 },
    Send,
}

impl Verb {
    /// Whether the target answers with data. Such requests count against `max_rd_atomic`.
    pub fn fetches(self) -> bool {
        !matches!(self, Verb::Write | Verb::Send)
    }
}

/// A range of this PE's memory.
#[derive(Clone, Copy, Debug)]
pub struct Local {
    pub address: *mut u8,
    pub len: usize,
    /// The key of its registration. With none, the bytes go inline: they are copied as they are posted.
    pub key: Option<u32>,
}

impl Local {
    pub fn part(self, offset: usize, len: usize) -> Local {
        debug_assert!(offset + len <= self.len);
        Local { address: self.address.wrapping_add(offset), len, key: self.key }
    }
}

/// A place in a peer's memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Remote {
    pub address: u64,
    pub key: u32,
}

/// One entry of a send queue.
#[derive(Clone, Copy, Debug)]
pub struct WorkRequest {
    pub verb: Verb,
    pub local: Local,
    pub remote: Remote,
    /// Whether it makes a completion, which also stands for the queue's earlier requests.
    pub signalled: bool,
    /// Whether it starts only when the queue's earlier reads and atomics are complete.
    pub fenced: bool,
}

/// The sizes that a NIC was set up with.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Entries in each send queue.
    pub depth: usize,
    /// Entries in the completion queue.
    pub completions: usize,
    /// The most bytes that go inline.
    pub inline: usize,
    /// The most bytes in one request.
    pub message: usize,
}

/// Reliable queue pairs that share a completion queue. Queues are numbered in the order of opening.
///
/// No method waits. A failure ends the job.
pub trait Nic {
    fn limits(&self) -> Limits;

    /// Registered, 8-aligned memory that the engine alone uses.
    fn scratch(&self) -> Local;

    fn segments(&self) -> &'static Segments;

    fn local_key(&self, segment: usize) -> u32;

    /// The key of `pe`'s segment. If it is not known yet, it is asked for.
    fn remote_key(&self, pe: usize, segment: usize) -> Option<RemoteKey>;

    /// Starts to connect the next queue to `pe`.
    fn open(&mut self, pe: usize);

    /// Finishes connecting, if the peer has answered, and gives the most reads and atomics that may be
    /// outstanding. Once it has succeeded, it is not called again for that queue.
    fn connect(&mut self, queue: usize) -> Option<usize>;

    /// Posts the requests as one chain.
    ///
    /// # Safety
    /// Their local memory must stay valid until they are complete, or if inline, until this returns.
    unsafe fn post(&mut self, queue: usize, chain: impl Iterator<Item = WorkRequest>);

    /// Stores the queue of each new completion in `queues`, while there is room. Returns how many.
    fn poll(&mut self, queues: &mut [usize]) -> usize;
}
