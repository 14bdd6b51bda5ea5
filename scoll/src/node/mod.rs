//! The members of a team on one node: who they are, and how they meet.

mod algorithms;
mod relay;
mod share;

pub(crate) use share::Rows;

use crate::call::{Call, Signature};
use crate::flags::Flags;
use crate::medium::Medium;
use spml::Members;
use spml::wait::WaitKind;
use std::cell::Cell;
use std::time::Duration;

/// How long a PE that is leaving lets the others report a mismatch, since they know where they wait.
const LEAVERS_DELAY: Duration = Duration::from_millis(500);

/// A member on this node.
pub(crate) struct Peer {
    /// Its rank in the team.
    pub rank: usize,
    /// Its number in the world.
    pub pe: usize,
    pub window: *mut u8,
    /// Its flags for this team, inside its window.
    pub flags: *const Flags,
    /// The `dest` that it last offered.
    pub dest: Cell<*mut u8>,
}

/// A team's state on this node. Members are numbered by their *place* among `peers`.
pub(crate) struct Node {
    pub peers: Vec<Peer>,
    pub me: usize,
    /// The places of the others that take turns with this member on one core.
    pub core_mates: Box<[usize]>,
    pub round: Cell<u32>,
    pub stage: Cell<Option<usize>>,
    /// The whole team, for messages. `None` for the world.
    pub team: Option<Members>,
}

// SAFETY: the pointers name shared memory that belongs to no thread.
unsafe impl Send for Node {}

impl Node {
    /// Every place, from this member's on, so that the members do not all turn to the same one at once.
    #[inline(always)]
    fn places(&self) -> impl Iterator<Item = usize> + Clone {
        let count = self.peers.len();
        (self.me..self.me + count).map(move |place| if place < count { place } else { place - count })
    }

    /// The other members with their places, in that order.
    #[inline(always)]
    pub fn others(&self) -> impl Iterator<Item = (usize, &Peer)> + Clone {
        self.places().skip(1).map(|place| (place, &self.peers[place]))
    }
}

impl Peer {
    #[inline(always)]
    fn flags(&self) -> &Flags {
        // SAFETY: the scratch stays allocated until every member has retired it.
        unsafe { &*self.flags }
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

    /// Yields until this core's members have posted, and then spins a little for the other cores'. So the last
    /// to arrive on a core is the first to leave, which saves a context switch in every round.
    #[inline(never)]
    fn wait_on_shared_core(&self, round: u32) {
        let Node { peers, core_mates, .. } = self.node;
        let is_last = core_mates.iter().all(|&place| peers[place].flags().has_posted(round));
        if !is_last {
            spml::wait::give_turn();
            core_mates.iter().for_each(|&place| self.wait(|| peers[place].flags().has_posted(round)));
        }
        let mut missing = peers.iter().peekable();
        spml::wait::spin_briefly(|| {
            while missing.next_if(|peer| peer.flags().has_posted(round)).is_some() {}
            missing.peek().is_none()
        });
        // Each would otherwise wait for its own lines in turn.
        for &place in core_mates.iter().filter(|_| is_last) {
            peers[place].flags().prefetch(self.next_round());
        }
    }

    #[inline(always)]
    fn next_round(&self) -> u32 {
        self.node.round.get().wrapping_add(1)
    }

    /// Waits for every member of the node, and checks that each made the same call. Returns the round.
    #[inline(always)]
    pub fn meet(&self) -> u32 {
        let Node { peers, me, .. } = self.node;
        let round = self.next_round();
        self.node.round.set(round);
        peers[*me].flags().post(round, self.call.signature);
        if !self.node.core_mates.is_empty() {
            self.wait_on_shared_core(round);
        }
        for (_, peer) in self.node.others() {
            self.wait(|| peer.flags().has_posted(round));
            let theirs = peer.flags().signature(round);
            if theirs != self.call.signature {
                self.refuse(peer.pe, theirs);
            }
        }
        // All have finished with the other slot's last round, so its line can travel ahead of the next post.
        peers[*me].flags().prefetch(self.next_round());
        round
    }
}
