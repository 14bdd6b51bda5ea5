//! A PE's arena, which has a block of scratch for each of its teams, and their stages.
//!
//! Dropping a team does not wait, so its blocks are only retired. They are used again once the node's other
//! members have dropped the team too.

use crate::flags::Flags;
use crate::medium::STAGE;
use memheap::Allocator;
use spml::Fabric;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// How many blocks of scratch are recycled together. Other cores have their lines, and so the misses overlap.
const BATCH: usize = 16;

/// What the other members on a node read of one member. It starts as zeros.
#[repr(C)]
pub(crate) struct Scratch {
    flags: Flags,
    /// How many of the others have dropped the team.
    pub retired: AtomicUsize,
    /// In the world's block, the offset of this PE's newest active set. In an active set's, that of the
    /// one before. Zero ends the list.
    pub next_set: AtomicUsize,
    /// An active set's identity.
    pub id: [AtomicU64; 2],
}

/// The blocks of a team that this PE has dropped.
pub(crate) struct Retired {
    pub scratch: usize,
    pub stage: Option<usize>,
    /// The number of other members on the node.
    pub others: usize,
}

/// Blocks are named by their symmetric offsets.
pub(crate) struct Arena {
    /// Of offsets from the arena's start.
    blocks: Allocator,
    /// How many blocks of scratch have ever been asked for, which numbers this PE's teams.
    pub handed_out: u64,
    /// Scratch that is zeroed, and that no peer knows of.
    spare: Vec<usize>,
    retired: Vec<Retired>,
    /// How many of those the last sweep left.
    survivors: usize,
    fabric: &'static Fabric,
}

/// Makes the offsets below `end` usable in every arena of the node.
#[inline]
pub(crate) fn open(fabric: &Fabric, end: usize) {
    fabric.open_arena(end).unwrap_or_else(|error| pmi::job::fail(&error.to_string()));
}

impl Arena {
    /// An arena that starts with `taken` blocks of scratch, which are never retired.
    pub fn new(fabric: &'static Fabric, taken: usize) -> Arena {
        let mut blocks = Allocator::new(fabric.layout().arena);
        assert_eq!(blocks.allocate(taken * size_of::<Scratch>(), 1), Some(0));
        Arena {
            blocks,
            handed_out: taken as u64,
            spare: Vec::new(),
            retired: Vec::new(),
            survivors: 0,
            fabric,
        }
    }

    pub fn new_scratch(&mut self) -> Option<usize> {
        self.handed_out += 1;
        if self.spare.is_empty() {
            self.sweep_beyond(BATCH);
        }
        if let Some(offset) = self.spare.pop() {
            return Some(offset);
        }
        let new = self.allocate(size_of::<Scratch>()).inspect(|&offset| zero(self.fabric, offset));
        new.or_else(|| self.spare.pop())
    }

    pub fn new_stage(&mut self) -> Option<usize> {
        self.sweep_beyond(0);
        self.allocate(2 * STAGE)
    }

    pub fn retire(&mut self, team: Retired) {
        self.retired.push(team);
    }

    /// Whether some blocks will come back when other PEs drop their teams.
    pub fn awaits_peers(&self) -> bool {
        !self.retired.is_empty()
    }

    fn allocate(&mut self, len: usize) -> Option<usize> {
        let block = self.blocks.allocate(len, align_of::<Scratch>()).or_else(|| {
            self.sweep();
            self.blocks.allocate(len, align_of::<Scratch>())
        });
        let offset = self.fabric.layout().arena_start() + block?;
        open(self.fabric, offset + len);
        Some(offset)
    }

    /// Waiting for the list to double keeps the cost constant while a peer holds on to teams.
    fn sweep_beyond(&mut self, slack: usize) {
        if self.retired.len() >= 2 * self.survivors + slack {
            self.sweep();
        }
    }

    /// Takes back the blocks that no peer uses any more.
    fn sweep(&mut self) {
        let (fabric, start) = (self.fabric, self.fabric.layout().arena_start());
        self.retired.retain(|team| {
            // SAFETY: the block is this PE's scratch.
            let scratch = unsafe { &*fabric.own_window().add(team.scratch).cast::<Scratch>() };
            // Pairs with the addition in `Medium::retire`.
            if scratch.retired.load(Acquire) < team.others {
                return true;
            }
            team.stage.inspect(|stage| _ = self.blocks.free(stage - start));
            if self.spare.len() < BATCH {
                zero(fabric, team.scratch);
                self.spare.push(team.scratch);
            } else {
                self.blocks.free(team.scratch - start);
            }
            false
        });
        self.survivors = self.retired.len();
    }
}

fn zero(fabric: &Fabric, scratch: usize) {
    // SAFETY: the block is this PE's, and no peer reads it.
    unsafe { fabric.own_window().add(scratch).write_bytes(0, size_of::<Scratch>()) };
}
