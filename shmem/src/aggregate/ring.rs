//! The protocol of one link: a ring of blocks in each direction.
//!
//! The sender fills a slot in the receiver's memory and then writes the slot's header there. The receiver
//! reads the block in place and then writes its count of finished blocks in the sender's memory. So each
//! side polls only its own memory, and every word has one writer.

#[cfg(loom)]
use loom::sync::atomic::AtomicU64;
#[cfg(not(loom))]
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Acquire;

/// The blocks that can be on their way in one direction. A power of two, so that counts may wrap.
pub(super) const SLOTS: usize = if cfg!(loom) { 2 } else { 4 };

/// What the peer writes: each slot's header, and then its count of finished blocks. It starts as zeros.
///
/// A header has the block's number from 1 in its upper half, then the count of items, and in its lowest
/// bit whether the block is the round's last.
#[repr(C, align(128))]
pub(super) struct Control([AtomicU64; SLOTS + 1]);

/// A value for a word of the peer's [`Control`]. It must be stored after a release fence.
#[must_use]
pub(super) struct Notice {
    pub word: usize,
    pub value: u64,
}

/// A block that has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Block {
    pub slot: usize,
    pub count: usize,
    pub last: bool,
}

/// One end's counts of blocks.
#[derive(Default)]
pub(super) struct Ring {
    sent: u32,
    finished: u32,
}

impl Ring {
    /// The peer's slot to fill next, if the peer has finished with it.
    #[inline]
    pub fn free_slot(&self, control: &Control) -> Option<usize> {
        // Pairs with the fence before the peer stores what `finish` gave it.
        let finished = control.0[SLOTS].load(Acquire) as u32;
        (self.sent.wrapping_sub(finished) < SLOTS as u32).then_some(self.sent as usize % SLOTS)
    }

    /// Hands the free slot over, with `count` items in it.
    pub fn post(&mut self, count: usize, last: bool) -> Notice {
        let word = self.sent as usize % SLOTS;
        self.sent = self.sent.wrapping_add(1);
        Notice { word, value: u64::from(self.sent) << 32 | (count as u64) << 1 | u64::from(last) }
    }

    /// The oldest unfinished block, if it has arrived.
    #[inline]
    pub fn peek(&self, control: &Control) -> Option<Block> {
        let slot = self.finished as usize % SLOTS;
        // Pairs with the fence before the peer stores what `post` gave it.
        let header = control.0[slot].load(Acquire);
        let block = Block { slot, count: header as u32 as usize >> 1, last: header & 1 == 1 };
        ((header >> 32) as u32 == self.finished.wrapping_add(1)).then_some(block)
    }

    /// Gives the oldest block's slot back.
    pub fn finish(&mut self) -> Notice {
        self.finished = self.finished.wrapping_add(1);
        Notice { word: SLOTS, value: self.finished.into() }
    }
}

#[cfg(all(test, loom))]
mod models {
    use super::*;
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;
    use loom::sync::atomic::Ordering::{Relaxed, Release};
    use loom::sync::atomic::fence;
    use loom::thread;

    fn tell(control: &Control, notice: Notice) {
        // Pairs with the loads in `free_slot` and `peek`.
        fence(Release);
        control.0[notice.word].store(notice.value, Relaxed);
    }

    fn wait<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
        loop {
            match attempt() {
                Some(value) => return value,
                None => thread::yield_now(),
            }
        }
    }

    /// The blocks reuse a slot, and their numbers wrap.
    #[test]
    fn loom_finds_no_block_lost_repeated_or_overwritten() {
        const BLOCKS: usize = SLOTS + 1;
        const START: u32 = u32::MAX - 1;
        loom::model(|| {
            let ring = || Ring { sent: START, finished: START };
            let header = |slot: u32| u64::from(START - SLOTS as u32 + 1 + slot) << 32;
            let control = || Control([header(0), header(1), START.into()].map(AtomicU64::new));
            let shared = Arc::new((control(), control(), [(); SLOTS].map(|()| UnsafeCell::new(0))));
            let theirs = shared.clone();
            let sender = thread::spawn(move || {
                let ((mine, peers, slots), mut ring) = (&*theirs, ring());
                for count in 1..=BLOCKS {
                    // SAFETY: loom checks that the receiver is not reading.
                    slots[wait(|| ring.free_slot(mine))].with_mut(|slot| unsafe { *slot = count });
                    tell(peers, ring.post(count, count == BLOCKS));
                }
            });
            let ((peers, mine, slots), mut ring) = (&*shared, ring());
            for count in 1..=BLOCKS {
                let block = wait(|| ring.peek(mine));
                assert_eq!((block.count, block.last), (count, count == BLOCKS));
                // SAFETY: loom checks that the sender is not writing.
                assert_eq!(slots[block.slot].with(|slot| unsafe { *slot }), count);
                tell(peers, ring.finish());
            }
            sender.join().unwrap();
            assert_eq!(ring.peek(mine), None);
        });
    }
}
