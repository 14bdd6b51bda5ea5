//! This PE's place in the job.

mod placement;
mod start;

use crate::net::Transport;
use crate::{Error, Members, Network, Result};
use memheap::{Layout, NodeMemory, STEP, Segment, Segments, UNMAPPED};
use placement::Placement;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// This PE's memory, node and network. There is one, and it lives until the process ends.
pub struct Fabric {
    me: usize,
    placement: Placement,
    /// The number of cores round which the PEs are dealt, if the host has too few.
    shared_cores: Option<usize>,
    layout: Layout,
    memory: NodeMemory,
    segments: &'static Segments,
    globals: Option<Segment>,
    /// The bytes of heap that segments cover.
    heap_len: AtomicUsize,
    /// The offset up to which the arenas are open. `Release` after opening pairs with `Acquire` before use.
    arena_end: AtomicUsize,
    network: Option<&'static dyn Transport>,
    pmi_calls: usize,
}

impl Fabric {
    /// This PE's number.
    #[inline]
    pub fn my_pe(&self) -> usize {
        self.me
    }

    /// The number of PEs in the job.
    #[inline]
    pub fn n_pes(&self) -> usize {
        self.placement.n_pes()
    }

    /// A number that the PEs which share memory with `pe` have in common.
    #[inline]
    pub fn node_of(&self, pe: usize) -> usize {
        self.placement.node_of(pe)
    }

    /// The PEs that share memory with this one.
    pub fn node(&self) -> Members {
        Members::listed(self.placement.neighbours().clone())
    }

    /// Whether `pe` is on this node, and usually takes turns with this PE on one core.
    #[inline]
    pub fn shares_core(&self, pe: usize) -> bool {
        self.shared_cores.is_some_and(|cores| {
            let core = |pe| self.placement.place_of(pe).map(|place| place % cores);
            core(pe) == core(self.me)
        })
    }

    /// The transport between nodes, if the job has one.
    pub fn network(&self) -> Option<Network> {
        self.network.map(Transport::kind)
    }

    /// How many calls this PE made to its launcher to join the job.
    pub fn pmi_calls(&self) -> usize {
        self.pmi_calls
    }

    /// The sizes of a window's parts.
    #[inline]
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The globals, if they are symmetric.
    pub fn globals(&self) -> Option<Segment> {
        self.globals
    }

    /// This PE's window, which starts with its heap.
    #[inline]
    pub fn own_window(&self) -> *mut u8 {
        self.memory.own_window()
    }

    /// The window of `pe`, if it is on this node.
    #[inline]
    pub fn window(&self, pe: usize) -> Option<*mut u8> {
        self.placement.place_of(pe).map(|place| self.memory.window(place))
    }

    /// The address of `pe`'s symmetric offset `at`, if this process has it mapped.
    #[inline]
    pub fn mapped(&self, at: usize, pe: usize) -> Option<*mut u8> {
        if at < UNMAPPED {
            return self.window(pe).map(|window| window.wrapping_add(at));
        }
        self.segments.resolve(at, 1).filter(|_| pe == self.me)
    }

    /// The offset of `len` local bytes, if the node's other PEs can address them all.
    #[inline]
    pub fn shared_offset(&self, address: *const u8, len: usize) -> Option<usize> {
        let within = |base: *mut u8, size: usize| {
            let distance = address.addr().wrapping_sub(base.addr());
            (len <= size.checked_sub(distance)?).then_some(distance)
        };
        within(self.own_window(), self.heap_len()).or_else(|| {
            let globals = self.globals.filter(|globals| globals.start < UNMAPPED)?;
            Some(globals.start + within(globals.base, globals.len)?)
        })
    }

    /// The bytes of heap that exist so far.
    #[inline]
    pub fn heap_len(&self) -> usize {
        self.heap_len.load(Relaxed)
    }

    /// Adds a segment that takes the heap to at least `len` bytes, within the layout's limit. Every PE
    /// does so at once, and they vote before any uses it.
    ///
    /// # Safety
    /// Only the heap's allocator may call it, from one thread at a time.
    pub unsafe fn grow_heap(&self, len: usize) -> Result<Segment> {
        let start = self.heap_len();
        let end = len.max(start + start / 4).next_multiple_of(STEP).min(self.layout.heap);
        self.memory.open(start..end).map_err(Error::system("grow the symmetric heap"))?;
        let segment = self.segments.push(start, end - start, self.own_window().wrapping_add(start));
        self.network
            .map_or(Ok(()), |network| network.register(segment))
            .inspect_err(|_| self.segments.pop())?;
        self.heap_len.store(end, Relaxed);
        Ok(segment)
    }

    /// Undoes [`Fabric::grow_heap`], after a lost vote.
    ///
    /// # Safety
    /// As for that, and `segment` must be the newest, and unused.
    pub unsafe fn shrink_heap(&self, segment: Segment) {
        self.heap_len.store(segment.start, Relaxed);
        if let Some(network) = self.network {
            network.unregister(segment);
        }
        self.segments.pop();
        // Registration touched every page. If this fails, they merely stay resident.
        let _ = self.memory.discard(segment.start..segment.end());
    }

    /// Zeroes a range of this PE's heap by giving its pages back. Returns false, having done nothing,
    /// if a NIC holds them.
    ///
    /// # Safety
    /// The range must lie in the heap, and be unused.
    pub unsafe fn discard(&self, range: Range<usize>) -> bool {
        self.network() != Some(Network::Verbs) && self.memory.discard(range).is_ok()
    }

    /// Makes the offsets of the arena below `end` usable in every window of the node.
    #[inline]
    pub fn open_arena(&self, end: usize) -> Result<()> {
        let open = self.arena_end.load(Acquire);
        if open < end {
            let end = end.next_multiple_of(STEP);
            self.memory.open(open..end).map_err(Error::system("grow the team arena"))?;
            self.arena_end.fetch_max(end, Release);
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn transport(&self) -> Option<&'static dyn Transport> {
        self.network
    }

    /// Sends the concatenation of `parts` to a PE on another node. Messages between two PEs keep their order.
    ///
    /// # Safety
    /// The tag must be the caller's own: receivers trust the sizes and offsets in their messages.
    pub unsafe fn send(&self, pe: usize, tag: u128, parts: &[&[u8]]) {
        self.network.expect("a job of several nodes has a transport").send(pe, tag, parts);
    }

    /// Takes the oldest message that has arrived from `pe` with `tag`. Any [`crate::wait`] lets messages in.
    ///
    /// # Safety
    /// As for [`Fabric::send`].
    pub unsafe fn try_receive(&self, pe: usize, tag: u128) -> Option<Vec<u8>> {
        self.network?.try_receive(pe, tag)
    }

    /// Whether everything that this PE has sent has arrived.
    pub fn is_idle(&self) -> bool {
        self.network.is_none_or(Transport::is_idle)
    }
}
