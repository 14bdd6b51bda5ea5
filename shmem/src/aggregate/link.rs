//! One end of a link: the block that is being filled, and the ring that the peer fills.
//!
//! A block has its items at the start and, unless the link is direct, their tags at the end.

use super::ring::{Block, Control, Notice, Ring, SLOTS};
use super::routes::{End, Stage};
use crate::raw::{Context, Mode};
use std::{ptr, slice};

/// What transfers are called in statistics and traces.
const CALL: &str = "aggregate";

/// The alignment of a block, and so the most that an item can ask for.
pub(super) const ALIGN: usize = align_of::<Control>();
/// The size of a tag.
pub(super) const TAG: usize = size_of::<u32>();

/// Where the rings are in a block of the symmetric heap: all their controls, and then all their slots.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub rings: usize,
    /// The size of a block, a multiple of [`ALIGN`].
    pub block: usize,
}

impl Layout {
    /// The size of it all.
    pub fn len(self) -> usize {
        self.rings.saturating_mul(size_of::<Control>() + SLOTS * self.block)
    }

    fn control(self, ring: usize) -> usize {
        ring * size_of::<Control>()
    }

    fn slots(self, ring: usize) -> usize {
        self.control(self.rings) + ring * SLOTS * self.block
    }
}

/// The part of an arrived block that has not been dealt with. It is valid until [`Link::advance`].
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    block: Block,
    pub count: usize,
    pub items: *const u8,
    /// Null on a direct link.
    pub tags: *const u32,
}

pub(super) struct Link {
    /// The block that is being filled. It is private memory.
    items: *mut u8,
    /// Its tags, or null on a direct link.
    tags: *mut u32,
    len: usize,
    /// The items in a full block. Zero outside a round.
    capacity: usize,
    /// The size of an item.
    pub size: usize,
    pub end: End,
    /// Whether the round's last block has been sent.
    pub closed: bool,
    /// Whether the peer's last block has been dealt with.
    pub ended: bool,
    /// How many items of the oldest arrived block have been dealt with.
    done: usize,
    ring: Ring,
    block: usize,
    control: *const Control,
    slots: *const u8,
    /// The symmetric offsets of the peer's control and slots for this link.
    peer_control: usize,
    peer_slots: usize,
    context: &'static Context,
}

impl Link {
    /// # Safety
    /// On every PE, `layout` must describe zeroed memory at symmetric offset `at` that only links use.
    /// `staging` must be a block for this link alone. Both must be aligned to [`ALIGN`], and outlive its use.
    pub unsafe fn new(
        context: &'static Context,
        end: End,
        layout: Layout,
        at: usize,
        staging: *mut u8,
    ) -> Link {
        let mine = context.fabric().own_window().wrapping_add(at);
        Link {
            items: staging,
            tags: ptr::null_mut(),
            len: 0,
            capacity: 0,
            size: 0,
            end,
            closed: true,
            ended: true,
            done: 0,
            ring: Ring::default(),
            block: layout.block,
            control: mine.wrapping_add(layout.control(end.here)).cast(),
            slots: mine.wrapping_add(layout.slots(end.here)),
            peer_control: at + layout.control(end.there),
            peer_slots: at + layout.slots(end.there),
            context,
        }
    }

    /// Starts a round, in which the peer's items have the same `size`.
    pub fn open(&mut self, size: usize) {
        let tagged = self.end.stage != Stage::Direct;
        self.capacity = self.block / (size + if tagged { TAG } else { 0 });
        self.tags = if tagged { self.items.wrapping_add(self.tags_offset()).cast() } else { ptr::null_mut() };
        (self.size, self.closed, self.ended) = (size, false, false);
    }

    fn tags_offset(&self) -> usize {
        self.block - self.capacity * TAG
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.len == self.capacity
    }

    /// Takes the place of one item, and returns its address. `size` is this link's, as a constant if possible.
    ///
    /// # Safety
    /// The block must not be full.
    #[inline(always)]
    pub unsafe fn append(&mut self, size: usize, tag: u32) -> *mut u8 {
        // SAFETY: the caller's promise, so there is room for a tag too.
        unsafe {
            let (index, place) = (self.len, self.append_untagged(size));
            if !self.tags.is_null() {
                self.tags.add(index).write(tag);
            }
            place
        }
    }

    /// As [`Link::append`], for a direct link.
    #[inline(always)]
    pub unsafe fn append_untagged(&mut self, size: usize) -> *mut u8 {
        let index = self.len;
        self.len = index + 1;
        // SAFETY: the index is below the capacity.
        unsafe { self.items.add(index * size) }
    }

    /// Lets `fill` write up to `wanted` items, and say how many it wrote. Returns how many it had room for.
    pub fn append_with(
        &mut self,
        wanted: usize,
        tag: u32,
        fill: impl FnOnce(usize, &mut [u8]) -> usize,
    ) -> usize {
        let room = wanted.min(self.capacity - self.len);
        // SAFETY: that many items fit after those in the block, and so do their tags.
        unsafe {
            let space = slice::from_raw_parts_mut(self.items.add(self.len * self.size), room * self.size);
            let count = fill(room, space);
            assert!(
                count <= room,
                "a handler returned {count} replies to {room} items; return at most one each"
            );
            if !self.tags.is_null() {
                slice::from_raw_parts_mut(self.tags.add(self.len), count).fill(tag);
            }
            self.len += count;
        }
        room
    }

    /// Sends the block if it is full. Returns whether there is room for an item now.
    #[inline(always)]
    pub fn make_room(&mut self) -> bool {
        !self.is_full() || self.send(false)
    }

    /// Sends the block as it is, unless the peer has no slot for it.
    pub fn send(&mut self, last: bool) -> bool {
        let Some(slot) = self.ring.free_slot(self.control()) else { return false };
        let (at, peer) = (self.peer_slots + slot * self.block, self.end.peer);
        // SAFETY: the peer has finished with the slot, which is laid out like this end's block.
        unsafe {
            self.context.put(CALL, at, self.items, self.len * self.size, peer, Mode::Blocking);
            if !self.tags.is_null() {
                let (at, tags) = (at + self.tags_offset(), self.tags.cast());
                self.context.put(CALL, at, tags, self.len * TAG, peer, Mode::Blocking);
            }
        }
        let notice = self.ring.post(self.len, last);
        self.tell(notice);
        self.len = 0;
        if last {
            (self.closed, self.capacity) = (true, 0);
        }
        true
    }

    /// The oldest items that have arrived.
    #[inline]
    pub fn arrival(&self) -> Option<Arrival> {
        let block = self.ring.peek(self.control())?;
        let start = self.slots.wrapping_add(block.slot * self.block);
        // The tags are where this end keeps its own.
        let tags = match self.tags.is_null() {
            true => ptr::null(),
            false => start.wrapping_add(self.tags.addr() - self.items.addr() + self.done * TAG).cast(),
        };
        Some(Arrival {
            block,
            count: block.count - self.done,
            items: start.wrapping_add(self.done * self.size),
            tags,
        })
    }

    /// Notes that the first `count` items of `arrival` have been dealt with. Returns whether that was all.
    pub fn advance(&mut self, arrival: Arrival, count: usize) -> bool {
        self.done += count;
        if count < arrival.count {
            return false;
        }
        (self.done, self.ended) = (0, arrival.block.last);
        let notice = self.ring.finish();
        self.tell(notice);
        true
    }

    #[inline(always)]
    fn control(&self) -> &'static Control {
        // SAFETY: the promise made to `new`. The peer only stores whole words there.
        unsafe { &*self.control }
    }

    fn tell(&self, Notice { word, value }: Notice) {
        self.context.fence(CALL);
        // SAFETY: the word is in the peer's control, which only this link writes.
        unsafe {
            self.context.store(CALL, self.peer_control + word * size_of::<u64>(), value, self.end.peer)
        };
    }
}
