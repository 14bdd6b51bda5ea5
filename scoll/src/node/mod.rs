//! The members of a team on one node: how they meet, and how they show each other data.

mod algorithms;

use crate::call::{Call, Signature};
use crate::flags::{Flags, INLINE};
use crate::medium::{Medium, STAGE};
use spml::wait::WaitKind;
use spml::{Members, copy};
use std::cell::Cell;
use std::ops::Range;
use std::time::Duration;

/// Up to this size, copying data to the stage is cheaper than the second meeting that lending it needs.
const COPY_LIMIT: usize = 4 << 10;

/// How long a PE that is leaving lets the others report a mismatch, since they know where they wait.
const LEAVERS_DELAY: Duration = Duration::from_millis(500);

/// In place of an offset: this member's data cannot be read where it lies.
const PRIVATE: usize = usize::MAX;

/// A member on this node.
pub(crate) struct Peer {
    /// Its rank in the team.
    pub rank: usize,
    /// Its number in the world.
    pub pe: usize,
    pub window: *mut u8,
    /// Its flags for this team, inside its window.
    pub flags: *const Flags,
}

/// A team's state on this node. Members are numbered by their *place* among `peers`.
pub(crate) struct Node {
    pub peers: Box<[Peer]>,
    pub me: usize,
    pub round: Cell<u32>,
    pub stage: Cell<Option<usize>>,
    /// The whole team, for messages. `None` for the world.
    pub team: Option<Members>,
}

// SAFETY: the pointers name shared memory that belongs to no thread.
unsafe impl Send for Node {}

/// A member's data: `rows` rows of `len` bytes, end to end.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    pub data: *const u8,
    /// Equal on all members.
    pub rows: usize,
    /// With several rows, it is `longest` or zero.
    pub len: usize,
    /// The greatest `len` of any member.
    pub longest: usize,
    /// The columns are divided only at multiples of this.
    pub grain: usize,
    /// Whether the data stays unchanged while others read it, so that it needs no copy.
    pub lendable: bool,
}

impl Rows {
    /// One row of the same length on all members.
    pub fn one(data: *const u8, len: usize) -> Rows {
        Rows { data, rows: 1, len, longest: len, grain: 1, lendable: true }
    }
}

/// Some columns of every member's data, readable until this member next meets.
pub(crate) struct View<'a> {
    pub columns: Range<usize>,
    peers: &'a [Peer],
    round: u32,
    location: Location,
}

#[derive(Clone, Copy)]
enum Location {
    /// In the flag's payload.
    Inline,
    /// At the offset in the flag's payload.
    Window,
    /// There is only one member.
    Own(*const u8),
}

impl View<'_> {
    /// Where the columns start in one row of the member at `place`.
    #[inline(always)]
    pub fn row(&self, place: usize, row: usize) -> *const u8 {
        let peer = &self.peers[place];
        let first = match self.location {
            Location::Inline => peer.flags().payload(self.round).cast_const(),
            Location::Window => peer.window.wrapping_add(peer.offered(self.round)),
            Location::Own(data) => data,
        };
        first.wrapping_add(row * self.columns.len())
    }
}

impl Peer {
    #[inline(always)]
    fn flags(&self) -> &Flags {
        // SAFETY: the scratch stays allocated until every member has retired it.
        unsafe { &*self.flags }
    }

    /// The offset that this member posted in `round`.
    #[inline(always)]
    fn offered(&self, round: u32) -> usize {
        // SAFETY: a payload is aligned, and larger than an offset.
        unsafe { copy::load(self.flags().payload(round).cast()) }
    }
}

/// One collective in progress on one member.
pub(crate) struct Step<'a, M> {
    pub medium: &'a M,
    pub call: &'a Call,
    /// The call's number on its team.
    pub serial: u64,
    pub node: &'a Node,
}

impl<M: Medium> Step<'_, M> {
    /// Waits until `done`, as a part of this call.
    #[inline(always)]
    pub fn wait(&self, done: impl FnMut() -> bool) {
        let kind = if self.call.is_leaving() { WaitKind::Leaving } else { WaitKind::Collective };
        self.medium.wait(kind, &|| self.call.describe(self.serial, self.node.team.as_ref()), done);
    }

    /// Ends the job, because `peer` made another call.
    #[cold]
    pub fn refuse(&self, peer: usize, theirs: Signature) -> ! {
        if self.call.is_leaving() {
            std::thread::sleep(LEAVERS_DELAY);
        }
        let pes = [self.medium.my_pe(), peer];
        self.medium.fail(&self.call.mismatch(self.serial, self.node.team.as_ref(), pes, theirs))
    }

    /// Waits for every member of the node, and checks that each made the same call. Returns the round.
    #[inline(always)]
    pub fn meet(&self) -> u32 {
        let Node { peers, me, .. } = self.node;
        let round = self.node.round.get().wrapping_add(1);
        self.node.round.set(round);
        peers[*me].flags().post(round, self.call.signature);
        for (_, peer) in peers.iter().enumerate().filter(|(place, _)| place != me) {
            self.wait(|| peer.flags().has_posted(round));
            let theirs = peer.flags().signature(round);
            if theirs != self.call.signature {
                self.refuse(peer.pe, theirs);
            }
        }
        round
    }

    /// The payload that the next meeting posts.
    #[inline(always)]
    fn next_payload(&self) -> *mut u8 {
        self.node.peers[self.node.me].flags().payload(self.node.round.get().wrapping_add(1))
    }

    /// Meets, with an offset as the payload.
    fn offer(&self, offset: usize) -> u32 {
        // SAFETY: a payload is aligned, and larger than an offset.
        unsafe { copy::store(self.next_payload().cast(), offset) };
        self.meet()
    }

    /// Shows every member's data to every member. `visit` sees all the columns, in one view or several.
    /// On return, nobody is reading this member's data.
    ///
    /// # Safety
    /// `mine` must describe readable memory.
    #[inline(always)]
    pub unsafe fn share(&self, mine: Rows, mut visit: impl FnMut(&View)) {
        let view =
            |round, location| View { columns: 0..mine.longest, peers: &self.node.peers, round, location };
        if self.node.peers.len() == 1 {
            visit(&view(0, Location::Own(mine.data)));
        } else if mine.rows * mine.longest <= INLINE {
            // SAFETY: the caller vouches for the data, and it fits the payload.
            unsafe { copy::bytes(self.next_payload(), mine.data, mine.rows * mine.len) };
            visit(&view(self.meet(), Location::Inline));
        } else {
            // SAFETY: the caller's promise.
            unsafe { self.share_large(mine, &mut visit) };
        }
    }

    #[inline(never)]
    unsafe fn share_large(&self, mine: Rows, visit: &mut dyn FnMut(&View)) {
        let peers = &*self.node.peers;
        let view = |columns, round| View { columns, peers, round, location: Location::Window };
        if mine.rows * mine.longest > COPY_LIMIT {
            let lent = self.medium.shared_offset(mine.data, mine.rows * mine.len).filter(|_| mine.lendable);
            let round = self.offer(if mine.len == 0 { 0 } else { lent.unwrap_or(PRIVATE) });
            if peers.iter().all(|peer| peer.offered(round) != PRIVATE) {
                visit(&view(0..mine.longest, round));
                self.meet();
                return;
            }
        }

        let stage = self.node.stage.get().unwrap_or_else(|| self.medium.new_stage());
        self.node.stage.set(Some(stage));
        let width = STAGE / mine.rows / mine.grain * mine.grain;
        for start in (0..mine.longest).step_by(width) {
            let columns = start..mine.longest.min(start + width);
            // The halves take turns, as the flag's slots do.
            let half = stage + self.node.round.get() as usize % 2 * STAGE;
            let block = columns.end.min(mine.len).saturating_sub(start);
            let strides = spml::Strides { dest: columns.len(), source: mine.len, block, count: mine.rows };
            // SAFETY: the caller vouches for the data, and the columns fit the half.
            unsafe {
                copy::strided(peers[self.node.me].window.add(half), mine.data.wrapping_add(start), strides)
            };
            let round = self.offer(half);
            peers.iter().for_each(|peer| self.medium.reach(peer.offered(round) + STAGE));
            visit(&view(columns, round));
        }
    }
}
