//! What a network transport offers the rest of the runtime.
//!
//! PEs are numbered in the world, and may name the caller or a PE on its node. Remote memory is named by
//! symmetric offset (`at`). Callers have checked PEs, ranges and alignment, and pass no empty transfer.

use crate::{Network, Result, Strides};
use atomic::{Amo, Executor, NicAtomics};
use memheap::Segment;

/// When the caller gets its local buffer back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// On return: a put's source may be reused, and a get's data is in place.
    Blocking,
    /// After the next quiet.
    NonBlocking,
}

/// An update of a 64-bit word that the target may see only after the put that it follows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Signal {
    pub at: usize,
    pub amo: Amo,
    pub by: Executor,
}

/// One context's stream of operations. A shared lane serves any number of threads at once.
///
/// # Safety
/// For each unsafe method, the local memory must stay valid for as long as [`Mode`] says.
pub(crate) trait Lane: Send + Sync {
    /// An aligned put of 2, 4 or 8 bytes is stored in one piece, as PEs wait on such words.
    unsafe fn put(&self, pe: usize, at: usize, source: *const u8, len: usize, mode: Mode);

    /// As [`Lane::put`], but `len` may be zero.
    unsafe fn put_signal(
        &self,
        pe: usize,
        at: usize,
        source: *const u8,
        len: usize,
        mode: Mode,
        signal: Signal,
    );

    unsafe fn get(&self, pe: usize, at: usize, dest: *mut u8, len: usize, mode: Mode);

    /// Blocking.
    unsafe fn put_strided(&self, pe: usize, at: usize, source: *const u8, strides: Strides);

    /// Blocking.
    unsafe fn get_strided(&self, pe: usize, at: usize, dest: *mut u8, strides: Strides);

    /// Waits for the old value.
    fn fetch(&self, pe: usize, at: usize, amo: Amo, by: Executor) -> u64;

    /// Starts an atomic. Unless `old` is null, the old value is there after the next quiet.
    unsafe fn update(&self, pe: usize, at: usize, amo: Amo, by: Executor, old: *mut u8);

    /// Orders earlier puts and atomics before later ones, per target.
    fn fence(&self);

    /// Completes everything started on this lane, by any thread.
    fn quiet(&self);

    /// Allows or forbids holding small operations back, for a bounded time, to send them together.
    fn set_batching(&self, batching: bool);
}

/// This PE's end of the network. It lives until the process ends.
pub(crate) trait Transport: Send + Sync {
    /// A new lane. One thread at a time uses an `exclusive` one. It is quiet when it is dropped.
    fn lane(&'static self, exclusive: bool) -> Box<dyn Lane>;

    /// [`Network::Tcp`] or [`Network::Verbs`].
    fn kind(&self) -> Network;

    /// What every NIC of the job can do.
    fn nic_atomics(&self) -> NicAtomics;

    /// Makes a segment that was just added to the table reachable.
    fn register(&self, segment: Segment) -> Result<()>;

    /// Undoes the last successful [`Transport::register`], before any peer has used the segment.
    fn unregister(&self, segment: Segment);

    /// Sends the concatenation of `parts`, of any length, to `pe`'s mailbox. It returns once the parts may
    /// be reused, without waiting for a matching receive. Messages between two PEs arrive in order.
    fn send(&self, pe: usize, tag: u128, parts: &[&[u8]]);

    /// Takes the oldest whole message from `pe` with this tag. It does not poll the network.
    fn try_receive(&self, pe: usize, tag: u128) -> Option<Vec<u8>>;

    /// Sends what is queued and serves what has arrived, without blocking. Every wait in the library
    /// calls it on each turn. Returns whether anything happened.
    fn progress(&self) -> bool;

    /// Whether every operation and message that this PE started has reached its target.
    fn is_idle(&self) -> bool;
}
