//! Collective allocation. Every PE runs the same allocator on the same calls, so all get the same offsets
//! with no more communication than the barrier that checks the call.

use super::{Runtime, Team, address};
use crate::{Error, Result};
use memheap::{Allocator, MAX_ALIGN};
use scoll::op::Min;
use scoll::{Call, Element, Kind, Site};
use spml::{Bytes, Fabric, activity, copy};
use std::ops::Range;

/// From this size, a freed block's pages go back to the kernel. Smaller blocks keep theirs for reuse.
const RELEASE_FROM: usize = 64 << 20;

pub(super) struct Heap {
    blocks: Allocator,
    /// From this offset on, the heap is still zero.
    untouched: usize,
    fabric: &'static Fabric,
}

impl Heap {
    pub fn new(fabric: &'static Fabric) -> Heap {
        Heap { blocks: Allocator::new(fabric.layout().heap), untouched: 0, fabric }
    }

    /// Frees every block.
    pub fn clear(&mut self) {
        self.blocks = Allocator::new(self.fabric.layout().heap);
        self.release(0..self.untouched);
    }

    /// Gives the pages of a large unused range back. Returns whether it did, which zeroes them.
    fn release(&mut self, range: Range<usize>) -> bool {
        // SAFETY: the range is free, or a block that nobody has yet.
        let released = range.len() >= RELEASE_FROM && unsafe { self.fabric.discard(range.clone()) };
        if released && range.end >= self.untouched {
            self.untouched = range.start;
        }
        released
    }

    fn free(&mut self, at: usize) {
        let len = self.blocks.free(at).expect("the block exists");
        self.release(at..at + len);
    }

    fn zero(&mut self, block: Range<usize>) {
        let used = block.start..block.end.min(self.untouched);
        if !used.is_empty() && !self.release(used.clone()) {
            // SAFETY: the block is in the heap, and nobody else has it yet.
            unsafe { self.fabric.own_window().add(used.start).write_bytes(0, used.len()) };
        }
    }

    /// Finds a block and makes sure that segments cover it.
    fn allocate(
        &mut self,
        world: &Team,
        call: Call,
        len: usize,
        align: usize,
        zeroed: bool,
    ) -> Result<usize> {
        if !align.is_power_of_two() || align > MAX_ALIGN {
            return Err(Error::Alignment(align));
        }
        let at = self.blocks.allocate(len, align).ok_or_else(|| {
            let [wanted, in_use, limit] =
                [len, self.blocks.in_use(), self.fabric.layout().heap].map(|len| Bytes(len as u64));
            Error::HeapExhausted { wanted, in_use, limit }
        })?;
        self.cover(world, call).inspect_err(|_| _ = self.blocks.free(at))?;
        if zeroed {
            self.zero(at..at + len);
        }
        self.untouched = self.untouched.max(self.blocks.top());
        Ok(at)
    }

    fn reallocate(
        &mut self,
        world: &Team,
        call: Call,
        at: usize,
        old_len: usize,
        len: usize,
    ) -> Result<usize> {
        if self.blocks.resize(at, len) {
            self.cover(world, call).inspect_err(|_| assert!(self.blocks.resize(at, old_len)))?;
            self.untouched = self.untouched.max(self.blocks.top());
            return Ok(at);
        }
        let (new, window) = (self.allocate(world, call, len, 1, false)?, self.fabric.own_window());
        // SAFETY: both blocks are in the heap.
        unsafe { copy::bytes(window.add(new), window.add(at), old_len.min(len)) };
        self.free(at);
        Ok(new)
    }

    /// Grows the heap to the highest block, on all PEs or on none.
    #[inline]
    fn cover(&self, world: &Team, call: Call) -> Result<()> {
        if self.blocks.top() <= self.fabric.heap_len() {
            return Ok(());
        }
        // SAFETY: this is the allocator, which one thread at a time uses.
        let grown = unsafe { self.fabric.grow_heap(self.blocks.top()) };
        let failed = world.agree(call, if grown.is_ok() { usize::MAX } else { world.rank() }, Min);
        if failed == usize::MAX {
            address::publish(Some(self.fabric));
            return Ok(());
        }
        // SAFETY: the segment is the one just added, and no PE has a block in it.
        let undone = grown.map(|segment| unsafe { self.fabric.shrink_heap(segment) });
        let reason = undone.err().map(|error| error.to_string());
        let reason = world.announce(call, reason.unwrap_or_default().as_bytes(), failed);
        Err(spml::Error::OnPe { pe: failed, reason: String::from_utf8_lossy(&reason).into_owned() }.into())
    }

    /// The offset and length of the block at `address`.
    fn block_at(&self, site: Site, address: *const u8) -> (usize, usize) {
        let at = address.addr().wrapping_sub(self.fabric.own_window().addr());
        let Some(len) = self.blocks.len_of(at) else {
            panic!(
                "{}: {address:p} is not a block of the symmetric heap: it is freed already, or was never allocated",
                site.name
            )
        };
        (at, len)
    }
}

/// # Safety
/// These are collectives on the world team, so one thread at a time may call them or any other of its
/// collectives. Nothing may use a block that they free.
#[allow(clippy::missing_safety_doc, reason = "the block's documentation has it")]
impl Runtime {
    /// Allocates `len` bytes at a multiple of `align`, and ends with a barrier.
    pub unsafe fn allocate(
        &self,
        site: Site,
        element: Element,
        len: usize,
        align: usize,
        zeroed: bool,
    ) -> Result<*mut u8> {
        // SAFETY: the caller's promise.
        let (world, call) =
            (unsafe { self.world() }, Call::new(site, Kind::Allocate, len, align as u64).of(element));
        activity::during(site.name, None, 0, || {
            let at = self.heap.borrow_mut().allocate(world, call, len, align, zeroed);
            world.barrier(call);
            Ok(self.fabric().own_window().wrapping_add(at?))
        })
    }

    /// Gives the block at `address` a new length, between two barriers. On failure it is unchanged.
    ///
    /// # Panics
    /// If no block starts there.
    pub unsafe fn reallocate(&self, site: Site, address: *mut u8, len: usize) -> Result<*mut u8> {
        // SAFETY: the caller's promise.
        let (world, mut heap) = (unsafe { self.world() }, self.heap.borrow_mut());
        let (at, old_len) = heap.block_at(site, address);
        let call = Call::new(site, Kind::Reallocate, len, at as u64);
        activity::during(site.name, None, 0, || {
            world.barrier(call);
            let at = heap.reallocate(world, call, at, old_len, len);
            world.sync(call);
            Ok(self.fabric().own_window().wrapping_add(at?))
        })
    }

    /// Frees the block at `address`, after a barrier.
    ///
    /// # Panics
    /// If no block starts there.
    pub unsafe fn free(&self, site: Site, address: *mut u8) {
        let mut heap = self.heap.borrow_mut();
        let (at, _) = heap.block_at(site, address);
        // SAFETY: the caller's promise.
        unsafe { self.world() }.barrier(Call::new(site, Kind::Free, 0, at as u64));
        heap.free(at);
    }

    /// Frees the block at offset `at` without communicating. All PEs must have agreed to.
    pub(crate) unsafe fn reclaim(&self, at: usize) {
        self.heap.borrow_mut().free(at);
    }
}
