//! The real [`Medium`], and the making of teams in it.
//!
//! Each member of a team has a block of scratch in its arena. Only the members on its node read that
//! block, and they must learn its offset. The predefined teams' blocks lie first, a split exchanges
//! offsets through the parent, and an active set's members look in each other's lists.

use crate::arena::{self, Arena, Retired, Scratch};
use crate::call::{Call, Site};
use crate::medium::Medium;
use crate::team::Team;
use spml::wait::{self, WaitKind};
use spml::{Bytes, Context, Members, Mode};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

/// The identity of the world.
pub(crate) const WORLD: u128 = 0;
/// The identities of the world and of the shared team. Those of split teams come after them.
const PREDEFINED: [u128; 2] = [WORLD, 1];
/// Marks the identity of an active set.
const ACTIVE_SET: u128 = 1 << 127;
/// How long a PE with a full arena gives its peers to drop the teams that it has dropped.
const PATIENCE_MS: u32 = 10_000;

/// This PE's job, as the collectives see it.
pub struct Job {
    context: Context,
    arena: Mutex<Arena>,
}

impl Job {
    /// The job of the default `context`, with its world team and its shared team. Call it once.
    pub fn start(context: Context) -> spml::Result<(&'static Job, [Team; 2])> {
        let fabric = context.fabric();
        let (start, arena) =
            (fabric.layout().arena_start(), Mutex::new(Arena::new(fabric, PREDEFINED.len())));
        let job = &*Box::leak(Box::new(Job { context, arena }));
        fabric.open_arena(start + PREDEFINED.len() * size_of::<Scratch>())?;
        // These blocks are zero already, and a peer may be reading them.
        let teams = [(0, Members::world(fabric.n_pes())), (1, fabric.node())].map(|(index, members)| {
            Team::new(job, members, PREDEFINED[index], |_| start + index * size_of::<Scratch>())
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
        let offset = self.insist(Arena::new_scratch);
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
        arena::open(self.context.fabric(), end);
    }

    fn lock(&self) -> MutexGuard<'_, Arena> {
        self.arena.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A block without which the job cannot go on. In a full arena, it may be one that a peer is about to drop.
    fn insist(&self, take: fn(&mut Arena) -> Option<usize>) -> usize {
        for _ in 0..PATIENCE_MS {
            let mut arena = self.lock();
            match take(&mut arena) {
                Some(offset) => return offset,
                None if arena.awaits_peers() => drop(arena),
                None => break,
            }
            thread::sleep(Duration::from_millis(1));
        }
        let size = Bytes(self.context.fabric().layout().arena as u64);
        pmi::job::fail(&format!(
            "the {size} of team scratch are used up; destroy some teams, or raise SHMEM_SYMMETRIC_SIZE"
        ))
    }
}

impl Team {
    /// The job.
    #[inline]
    pub fn job(&self) -> &'static Job {
        self.medium()
    }

    /// Makes a team of each of `children`, on those that pass it, as a part of `call`. Members of one new team
    /// must pass the same, in the same place. It fails on all members of this team if any has no room for scratch.
    pub fn split<const N: usize>(
        &self,
        call: Call,
        children: [Option<Members>; N],
    ) -> Option<[Option<Team>; N]> {
        let (job, wanted) = (self.job(), children.each_ref().map(Option::is_some));
        // A member may have looked for room before the others dropped their old teams. By the second try they have.
        let all = (0..2).find_map(|_| self.share_scratch(call, wanted))?;
        let mut children = children.into_iter();
        Some(std::array::from_fn(|which| {
            let members = children.next()??;
            let record =
                |pe| all[self.members().rank_of(pe).expect("a child's members are its parent's")][which];
            let first = members.world_pe(0).expect("a team is never empty");
            Some(Team::new(job, members, (first as u128) << 64 | u128::from(record(first)[1]), |pe| {
                let offset = record(pe)[0] as usize;
                job.open(offset + size_of::<Scratch>());
                offset
            }))
        }))
    }

    /// By rank, the offset of new scratch and a new number for each team that is `wanted`, if all members had room.
    #[inline]
    fn share_scratch<const N: usize>(&self, call: Call, wanted: [bool; N]) -> Option<Vec<[[u64; 2]; N]>> {
        const ABSENT: u64 = 0;
        const FAILED: u64 = u64::MAX;
        let job = self.job();
        let mine = wanted.map(|wanted| match wanted.then(|| job.lock()) {
            Some(mut arena) => [arena.new_scratch().map_or(FAILED, |offset| offset as u64), arena.handed_out],
            None => [ABSENT; 2],
        });
        let all = self.exchange(call, mine);
        if all.iter().flatten().any(|&[scratch, _]| scratch == FAILED) {
            for [scratch, _] in mine.into_iter().filter(|[scratch, _]| ![ABSENT, FAILED].contains(scratch)) {
                job.lock().retire(Retired { scratch: scratch as usize, stage: None, others: 0 });
            }
            return None;
        }
        Some(all)
    }
}

// SAFETY: the fabric keeps windows mapped until the process ends, and the arena opens what it returns.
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
        self.insist(Arena::new_stage)
    }

    #[inline]
    fn reach(&self, end: usize) {
        if end <= self.context.fabric().layout().globals_start() {
            self.open(end);
        }
    }

    fn retire(
        &self,
        scratch: usize,
        stage: Option<usize>,
        others: impl Iterator<Item = (usize, usize)> + Clone,
    ) {
        // An atomic instruction waits for its line, so all the lines are asked for first.
        let counts = others.map(|(pe, offset)| &self.scratch(pe, offset).retired);
        let others = counts.clone().inspect(|&count| atomic::prefetch(count.as_ptr().cast())).count();
        self.lock().retire(Retired { scratch, stage, others });
        // Pairs with the load in the arena's sweep: this PE uses that member's scratch and stage no more.
        counts.for_each(|count| _ = count.fetch_add(1, Release));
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
