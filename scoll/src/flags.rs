//! The flags on which the members of a team meet within a node.
//!
//! In each round, a member posts its own flag and then reads every other member's. It can be only one
//! round ahead of any of them, so two slots, used in turn, are never overwritten while being read.

use crate::call::Signature;
#[cfg(loom)]
use loom::sync::atomic::AtomicU64;
use std::cell::UnsafeCell;
#[cfg(not(loom))]
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The bytes of payload that a slot carries. The first 40 share the flag's cache line.
pub(crate) const INLINE: usize = 224;

/// The alignment keeps slots apart where cache lines are fetched in pairs.
#[repr(C, align(128))]
struct Slot {
    /// The round in the upper half, and the signature's tag in the lower.
    head: AtomicU64,
    size: AtomicU64,
    detail: AtomicU64,
    payload: UnsafeCell<[u8; INLINE]>,
    /// How many bytes its owner has yet to copy, in a relay that starts with this round.
    remaining: AtomicU64,
}

/// One member's flags. All zeros is the state before round 1.
#[repr(C)]
pub(crate) struct Flags([Slot; 2]);

// SAFETY: a payload is written only before its round is posted, and read only after.
unsafe impl Sync for Flags {}

impl Flags {
    #[inline(always)]
    fn slot(&self, round: u32) -> &Slot {
        &self.0[round as usize % 2]
    }

    /// The payload of `round`, aligned to 8. Its owner may write it before posting, and anyone may read
    /// it from seeing the post until posting the next round.
    #[inline(always)]
    pub fn payload(&self, round: u32) -> *mut u8 {
        self.slot(round).payload.get().cast()
    }

    #[inline(always)]
    pub fn post(&self, round: u32, signature: Signature) {
        let slot = self.slot(round);
        slot.size.store(signature.size, Relaxed);
        slot.detail.store(signature.detail, Relaxed);
        // Pairs with the load in `has_posted`. It publishes all that this PE wrote before.
        slot.head.store(u64::from(round) << 32 | signature.tag, Release);
    }

    /// Brings the lines that a short post of `round` writes to this core.
    #[inline(always)]
    pub fn prefetch(&self, round: u32) {
        let slot = std::ptr::from_ref(self.slot(round)).cast::<u8>();
        [0, 64].into_iter().for_each(|line| atomic::prefetch(slot.wrapping_add(line)));
    }

    #[inline(always)]
    pub fn has_posted(&self, round: u32) -> bool {
        // Pairs with the store in `post`.
        self.slot(round).head.load(Acquire) >> 32 == u64::from(round)
    }

    /// Says that the owner has copied all but `bytes` of the relay of `round`. The first call precedes the post.
    #[inline(always)]
    pub fn count_down(&self, round: u32, bytes: usize) {
        // Pairs with the load in `is_down_to`.
        self.slot(round).remaining.store(bytes as u64, Release);
    }

    #[inline(always)]
    pub fn is_down_to(&self, round: u32, bytes: usize) -> bool {
        // Pairs with the store in `count_down`.
        self.slot(round).remaining.load(Acquire) <= bytes as u64
    }

    /// What the owner called in `round`, once it has posted.
    #[inline(always)]
    pub fn signature(&self, round: u32) -> Signature {
        let slot = self.slot(round);
        let tag = slot.head.load(Relaxed) & u64::from(u32::MAX);
        Signature { tag, size: slot.size.load(Relaxed), detail: slot.detail.load(Relaxed) }
    }
}

#[cfg(all(test, loom))]
mod models {
    use super::*;
    use loom::sync::Arc;

    fn flags_after(round: u32) -> Flags {
        Flags([(); 2].map(|()| Slot {
            head: AtomicU64::new(u64::from(round) << 32),
            size: AtomicU64::new(0),
            detail: AtomicU64::new(0),
            payload: UnsafeCell::new([0; INLINE]),
            remaining: AtomicU64::new(0),
        }))
    }

    /// Two pieces pass through a ring with room for one.
    #[test]
    fn countdowns_publish_each_piece_and_guard_its_place() {
        use loom::cell::UnsafeCell;
        const PIECES: usize = 2;
        fn wait(done: impl Fn() -> bool) {
            while !done() {
                loom::thread::yield_now();
            }
        }
        loom::model(|| {
            let shared = Arc::new((flags_after(0), flags_after(0), UnsafeCell::new(0)));
            // The first meeting has published these.
            [&shared.0, &shared.1].iter().for_each(|flags| flags.count_down(1, PIECES));
            let theirs = shared.clone();
            let thread = loom::thread::spawn(move || {
                let (root, other, ring) = &*theirs;
                for piece in (0..PIECES).rev() {
                    wait(|| other.is_down_to(1, piece + 1));
                    // SAFETY: loom checks that the other is not reading.
                    ring.with_mut(|place| unsafe { *place = piece + 7 });
                    root.count_down(1, piece);
                }
            });
            let (root, other, ring) = &*shared;
            for piece in (0..PIECES).rev() {
                wait(|| root.is_down_to(1, piece));
                // SAFETY: loom checks that the root is not writing.
                assert_eq!(ring.with(|place| unsafe { *place }), piece + 7);
                other.count_down(1, piece);
            }
            thread.join().unwrap();
        });
    }

    /// Each PE writes a word and meets the other, over rounds that reuse a slot and wrap the counter.
    #[test]
    fn a_meeting_publishes_earlier_stores_and_keeps_its_signature() {
        // With no bound on preemptions, the search takes three minutes.
        let mut model = loom::model::Builder::new();
        model.preemption_bound.get_or_insert(2);
        model.check(|| {
            let first = u32::MAX - 1;
            let pes = Arc::new([(); 2].map(|()| (flags_after(first - 1), AtomicU64::new(0))));
            let run = move |pes: &[(Flags, AtomicU64); 2], me: usize| {
                for step in 1..=3 {
                    let round = first.wrapping_add(step as u32 - 1);
                    let signature = Signature { tag: 1, size: step, detail: step };
                    pes[me].1.store(step, Relaxed);
                    pes[me].0.post(round, signature);
                    let (flags, word) = &pes[1 - me];
                    while !flags.has_posted(round) {
                        loom::thread::yield_now();
                    }
                    assert_eq!(flags.signature(round), signature);
                    assert!(word.load(Relaxed) >= step);
                }
            };
            let theirs = pes.clone();
            let other = loom::thread::spawn(move || run(&theirs, 1));
            run(&pes, 0);
            other.join().unwrap();
        });
    }
}
