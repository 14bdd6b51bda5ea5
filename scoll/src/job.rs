//! The real [`Medium`], and the making of teams in it.
//!
//! Each member of a team has a block of scratch in its arena. Only the members on its node read that
//! block, and they must learn its offset. The predefined teams' blocks lie first, a split exchanges
//! offsets through the parent, and an active set's members look in each other's lists.

use crate::call::{Call, Site};
use crate::flags::Flags;
use crate::medium::{Medium, STAGE};
use crate::team::Team;
use memheap::Allocator;
use spml::wait::{self, WaitKind};
use spml::{Bytes, Context, Members, Mode};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The identity of the world.
pub(crate) const WORLD: u128 = 0;
/// The identities of the world and of the shared team. Those of split teams come after them.
const PREDEFINED: [u128; 2] = [WORLD, 1];
/// Marks the identity of an active set.
const ACTIVE_SET: u128 = 1 << 127;

#[repr(C)]
struct Scratch {
    flags: Flags,
    /// How many of the node's members have dropped the team.
    retired: AtomicUsize,
    /// In the world's block, the offset of this PE's newest active set. In an active set's, that of the
    /// one before. Zero ends the list.
    next_set: AtomicUsize,
    /// An active set's identity.
    id: [AtomicU64; 2],
}

struct Arena {
    /// Of offsets from the arena's start.
    blocks: Allocator,
    /// Teams that this PE has dropped: the scratch, the stage, and the number of members on the node.
    retiring: Vec<(usize, Option<usize>, usize)>,
    /// The length of `retiring` at which to look through it again.
    next_sweep: usize,
}

/// This PE's job, as the collectives see it.
pub struct Job {
    context: Context,
    arena: Mutex<Arena>,
    next_id: AtomicU64,
}

impl Job {
    /// The job of the default `context`, with its world team and its shared team. Call it once.
    pub fn start(context: Context) -> spml::Result<(&'static Job, [Team; 2])> {
        let fabric = context.fabric();
        let arena =
            Arena { blocks: Allocator::new(fabric.layout().arena), retiring: Vec::new(), next_sweep: 0 };
        let job = Job { context, arena: Mutex::new(arena), next_id: AtomicU64::new(PREDEFINED.len() as u64) };
        let job: &'static Job = Box::leak(Box::new(job));
        fabric.open_arena(fabric.layout().arena_start() + PREDEFINED.len() * size_of::<Scratch>())?;
        let mut members = [Members::world(fabric.n_pes()), fabric.node()].into_iter();
        // These blocks are zero already, and a peer may be reading them.
        let teams = PREDEFINED.map(|id| {
            let scratch = job.allocate(size_of::<Scratch>()).expect("an arena holds two teams");
            Team::new(job, members.next().expect("one for each identity"), id, |_| scratch)
        });
        Ok((job, teams))
    }

    /// The default context.
    #[inline]
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The team of `members` that they know by `key`, below 2^126. It is collective over them, and each
    /// makes it once and keeps it.
    pub fn active_set(&'static self, site: Site, members: Members, key: u128) -> Team {
        let (id, head) = (ACTIVE_SET | key, self.context.fabric().layout().arena_start());
        let halves = [id as u64, (id >> 64) as u64];
        let offset = self.new_scratch().unwrap_or_else(|| self.exhausted());
        let mine = self.scratch(self.my_pe(), offset);
        mine.id.iter().zip(halves).for_each(|(word, half)| word.store(half, Relaxed));
        // The release pairs with the loads in `find`. The closure never refuses.
        let _ = self.scratch(self.my_pe(), head).next_set.fetch_update(Release, Relaxed, |newest| {
            mine.next_set.store(newest, Relaxed);
            Some(offset)
        });

        let find = |pe| {
            let next = |&offset: &usize| {
                Some(self.scratch(pe, offset).next_set.load(Acquire)).filter(|&next| next != 0)
            };
            let mut sets = std::iter::successors(next(&head), next);
            sets.find(|&offset| {
                self.scratch(pe, offset).id.each_ref().map(|word| word.load(Relaxed)) == halves
            })
        };
        Team::new(self, members.clone(), id, |pe| {
            let describe =
                || format!("{} on the active set {members}, which PE {pe} has not entered", site.name);
            self.wait(WaitKind::Collective, &describe, || find(pe).is_some());
            find(pe).expect("a set stays listed")
        })
    }

    fn scratch(&self, pe: usize, offset: usize) -> &Scratch {
        self.open(offset + size_of::<Scratch>());
        // SAFETY: the offset is that of a block of scratch, which is now mapped. Any bytes are a `Scratch`.
        unsafe { &*self.window_of(pe).add(offset).cast() }
    }

    fn window_of(&self, pe: usize) -> *mut u8 {
        self.context.fabric().window(pe).expect("the PE is on this node")
    }

    #[inline]
    fn open(&self, end: usize) {
        self.context.fabric().open_arena(end).unwrap_or_else(|error| pmi::job::fail(&error.to_string()));
    }

    fn lock(&self) -> MutexGuard<'_, Arena> {
        self.arena.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn allocate(&self, len: usize) -> Option<usize> {
        let (fabric, arena) = (self.context.fabric(), &mut *self.lock());
        let start = fabric.layout().arena_start();
        let sweep = |arena: &mut Arena| {
            arena.retiring.retain(|&(scratch, stage, members)| {
                // Pairs with the addition in `retire`.
                let in_use = self.scratch(fabric.my_pe(), scratch).retired.load(Acquire) < members;
                for offset in stage.into_iter().chain([scratch]).filter(|_| !in_use) {
                    arena.blocks.free(offset - start);
                }
                in_use
            });
            arena.next_sweep = 2 * arena.retiring.len();
        };
        // Waiting for the list to double keeps the cost constant while a peer holds on to teams.
        if arena.retiring.len() >= arena.next_sweep {
            sweep(arena);
        }
        let block = arena.blocks.allocate(len, align_of::<Scratch>()).or_else(|| {
            sweep(arena);
            arena.blocks.allocate(len, align_of::<Scratch>())
        });
        let offset = start + block?;
        self.open(offset + len);
        Some(offset)
    }

    fn new_scratch(&self) -> Option<usize> {
        let offset = self.allocate(size_of::<Scratch>())?;
        // SAFETY: the block is this PE's, and no peer knows of it.
        unsafe { self.context.fabric().own_window().add(offset).write_bytes(0, size_of::<Scratch>()) };
        Some(offset)
    }

    fn exhausted(&self) -> ! {
        let size = Bytes(self.context.fabric().layout().arena as u64);
        pmi::job::fail(&format!(
            "the {size} of team scratch are used up; destroy some teams, or raise SHMEM_SYMMETRIC_SIZE"
        ))
    }
}

impl Team {
    /// Makes a team of `members`, on those that pass them, as a part of `call`. Members of one new team
    /// must pass the same. It fails on all members of this team if any has no room for scratch.
    pub fn split(&self, call: Call, members: Option<Members>) -> Option<Option<Team>> {
        const FAILED: u64 = u64::MAX;
        let job = *self.medium();
        let scratch = members.as_ref().map(|_| job.new_scratch());
        let offset = scratch.map_or(0, |scratch| scratch.map_or(FAILED, |offset| offset as u64));
        let all = self.exchange(call, [offset, job.next_id.fetch_add(1, Relaxed)]);
        if all.iter().any(|&[offset, _]| offset == FAILED) {
            if let Some(offset) = scratch.flatten() {
                job.lock().retiring.push((offset, None, 0));
            }
            return None;
        }
        let record = |pe| all[self.members().rank_of(pe).expect("a child's members are its parent's")];
        Some(members.map(|members| {
            let first = members.world_pe(0).expect("a team is never empty");
            Team::new(job, members, (first as u128) << 64 | u128::from(record(first)[1]), |pe| {
                let offset = record(pe)[0] as usize;
                job.open(offset + size_of::<Scratch>());
                offset
            })
        }))
    }
}

// SAFETY: the fabric keeps windows mapped until the process ends, and `allocate` opens what it returns.
unsafe impl Medium for &'static Job {
    #[inline]
    fn my_pe(&self) -> usize {
        self.context.rank()
    }

    fn node_of(&self, pe: usize) -> usize {
        self.context.fabric().node_of(pe)
    }

    fn shares_core(&self, pe: usize) -> bool {
        self.context.fabric().shares_core(pe)
    }

    fn window(&self, pe: usize) -> *mut u8 {
        self.window_of(pe)
    }

    #[inline]
    fn shared_offset(&self, address: *const u8, len: usize) -> Option<usize> {
        self.context.fabric().shared_offset(address, len)
    }

    fn new_stage(&self) -> usize {
        self.allocate(2 * STAGE).unwrap_or_else(|| self.exhausted())
    }

    #[inline]
    fn reach(&self, end: usize) {
        if end <= self.context.fabric().layout().globals_start() {
            self.open(end);
        }
    }

    fn retire(&self, stage: Option<usize>, peers: &mut dyn Iterator<Item = (usize, usize)>) {
        let (mut mine, mut members) = (0, 0);
        for (pe, offset) in peers {
            // Pairs with the load in `allocate`: this PE reads that member's scratch and stage no more.
            self.scratch(pe, offset).retired.fetch_add(1, Release);
            (mine, members) = (if pe == self.my_pe() { offset } else { mine }, members + 1);
        }
        self.lock().retiring.push((mine, stage, members));
    }

    #[inline(always)]
    fn wait(&self, kind: WaitKind, describe: &dyn Fn() -> String, done: impl FnMut() -> bool) {
        wait::described(Some(kind), describe, done);
    }

    fn send(&self, pe: usize, tag: u128, parts: &[&[u8]]) {
        // SAFETY: each team uses its own identity as the tag.
        unsafe { self.context.fabric().send(pe, tag, parts) };
    }

    fn try_receive(&self, pe: usize, tag: u128) -> Option<Vec<u8>> {
        // SAFETY: as for `send`.
        unsafe { self.context.fabric().try_receive(pe, tag) }
    }

    unsafe fn put(&self, pe: usize, at: usize, source: *const u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.context.put("alltoall", at, source, len, pe, Mode::NonBlocking) };
    }

    fn quiet(&self) {
        self.context.drain("alltoall");
    }

    fn fail(&self, message: &str) -> ! {
        pmi::job::fail(message)
    }
}
