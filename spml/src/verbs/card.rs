//! A real [`Nic`]: the queue pairs that one station, or the messenger, has opened.

use super::control::{Control, Purpose};
use super::error::Result;
use super::ffi;
use super::nic::{Limits, Local, Nic, WorkRequest};
use super::port::{Buffer, Port};
use super::queue_pair::{Chain, QueuePair};
use super::queues::{CompletionQueue, index};
use memheap::{RemoteKey, Segments};
use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::sync::Arc;

/// The registered memory of each card.
pub const SCRATCH: usize = 256 << 10;

/// Ends the job if a step that no caller can undo has failed.
#[inline]
pub fn or_fail<T>(outcome: Result<T>, pe: Option<usize>) -> T {
    outcome.unwrap_or_else(|error| match pe {
        Some(pe) => pmi::job::fail(&format!("cannot reach PE {pe}: {error}")),
        None => pmi::job::fail(&error.to_string()),
    })
}

/// Reports a failed completion of work with `pe`. The job ends soon after, unless it has finished.
///
/// A flushed request counts too: when a link goes down, some drivers report nothing else.
#[cold]
pub fn report_failure(port: &Port, pe: usize, completion: &ffi::ibv_wc) {
    // SAFETY: the library has a static string for every status.
    let status = unsafe { CStr::from_ptr((port.device.calls.ibv_wc_status_str)(completion.status)) };
    let (status, device, number, gid) = (status.to_string_lossy(), &port.device.name, port.number, port.gid);
    pmi::job::lost(pe, &format!("an RDMA operation from {device} port {number}, {gid}, failed: {status}"));
}

pub struct Card {
    /// Each queue pair, with its peer.
    pairs: Vec<(usize, QueuePair)>,
    pub completions: Arc<CompletionQueue>,
    scratch: Buffer,
    limits: Limits,
    chain: Chain,
    control: Arc<Control>,
}

impl Card {
    pub fn new(port: &Arc<Port>, control: &Arc<Control>, limits: Limits) -> Result<Card> {
        let (completions, scratch) =
            (CompletionQueue::new(port, limits.completions)?, Buffer::new(port, SCRATCH)?);
        // No query tells how much a device takes inline.
        let works = |&inline: &usize| QueuePair::new(&completions, None, limits.depth, inline).is_ok();
        let inline = [128, 64, 32].into_iter().find(works).unwrap_or(0);
        let (limits, control) = (Limits { inline, ..limits }, control.clone());
        Ok(Card { pairs: Vec::new(), completions, scratch, limits, chain: Chain::default(), control })
    }

    /// Starts to connect a new queue to `pe`, and gives its number.
    pub fn call(&mut self, pe: usize, purpose: Purpose) -> usize {
        let pair =
            or_fail(QueuePair::new(&self.completions, None, self.limits.depth, self.limits.inline), Some(pe));
        self.control.call(pe, pair.address, purpose);
        self.pairs.push((pe, pair));
        self.pairs.len() - 1
    }

    /// Finishes connecting, if the peer has answered. Gives the limit on fetches, and the peer's window.
    pub fn answered(&mut self, queue: usize) -> Option<(usize, u32)> {
        let (pe, pair) = &self.pairs[queue];
        let (address, window) = self.control.answer(&pair.address)?;
        Some((or_fail(pair.connect(&address), Some(*pe)), window))
    }

    /// As [`Nic::post`], with the `id` that the completions carry.
    #[inline]
    pub unsafe fn post_as(&mut self, id: usize, queue: usize, chain: impl Iterator<Item = WorkRequest>) {
        let (pe, pair) = &self.pairs[queue];
        // SAFETY: the caller's promise.
        let posted = unsafe { pair.post(id as u64, &mut self.chain, chain) };
        if let Err(error) = posted {
            pmi::job::lost(*pe, &error.to_string());
        }
    }
}

impl Nic for Card {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn scratch(&self) -> Local {
        self.scratch.local()
    }

    #[inline]
    fn segments(&self) -> &'static Segments {
        self.control.segments
    }

    #[inline]
    fn local_key(&self, segment: usize) -> u32 {
        self.control.local_key(segment)
    }

    #[inline]
    fn remote_key(&self, pe: usize, segment: usize) -> Option<RemoteKey> {
        self.control.remote_key(pe, segment)
    }

    fn open(&mut self, pe: usize) {
        self.call(pe, Purpose::Rdma);
    }

    fn connect(&mut self, queue: usize) -> Option<usize> {
        self.answered(queue).map(|(fetches, _)| fetches)
    }

    #[inline]
    unsafe fn post(&mut self, queue: usize, chain: impl Iterator<Item = WorkRequest>) {
        // SAFETY: the caller's promise.
        unsafe { self.post_as(queue, queue, chain) }
    }

    fn poll(&mut self, queues: &mut [usize]) -> usize {
        let mut room = [MaybeUninit::uninit(); 16];
        let (most, mut count) = (room.len().min(queues.len()), 0);
        for completion in or_fail(self.completions.poll(&mut room[..most]), None) {
            let queue = index(completion.wr_id);
            if completion.status == ffi::WC_SUCCESS {
                queues[count] = queue;
                count += 1;
            } else {
                report_failure(&self.completions.port, self.pairs[queue].0, completion);
            }
        }
        count
    }
}
