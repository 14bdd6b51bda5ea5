//! How the members on a node get at each other's data.
//!
//! No member reads another's source where it lies. A program rewrites its source between calls, and each
//! of its stores would then have to take a cache line back from the readers, which costs several times
//! the copy that was saved. So data moves through memory that is written in one sweep: the flag's
//! payload, a stage, or a `dest`. A member does not read back what it has shown either, because the line
//! may have moved to a reader's cache.

use super::{Node, Peer, Step};
use crate::flags::INLINE;
use crate::medium::{Medium, STAGE};
use memheap::GRANULE;
use spml::copy;
use std::ops::Range;

/// From this many bytes, [`View::finish_with`] saves more than it costs.
const LONG: usize = 4 << 10;
/// In place of an offset: other members cannot address this one's memory.
const PRIVATE: usize = usize::MAX;

/// A member's data: `rows` rows of `len` bytes, end to end. With several, each is for one member.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    pub data: *const u8,
    /// One, or the number of members.
    pub rows: usize,
    /// With several rows, it is `longest` or zero.
    pub len: usize,
    /// The greatest `len` of any member.
    pub longest: usize,
    /// The columns are divided only at multiples of this.
    pub grain: usize,
    /// Whether this member overwrites its one row before it reads it, and so needs the copy too.
    pub overwritten: bool,
}

impl Rows {
    /// One row of the same length on all members.
    #[inline(always)]
    pub fn one(data: *const u8, len: usize) -> Rows {
        Rows { data, rows: 1, len, longest: len, grain: 1, overwritten: false }
    }
}

/// Some columns of what every member has for this one, readable until this member next meets.
pub(crate) struct View<'a> {
    pub columns: Range<usize>,
    peers: &'a [Peer],
    me: usize,
    round: u32,
    /// Whether the flags' payloads hold the data, or its offsets.
    inline: bool,
    /// The distance to this member's row, in what another has shown.
    row_start: usize,
    own: *const u8,
}

impl View<'_> {
    /// Where the columns from the member at `place` start.
    #[inline(always)]
    pub fn from(&self, place: usize) -> *const u8 {
        let peer = &self.peers[place];
        match (place == self.me, self.inline) {
            (true, _) => self.own,
            (_, true) => peer.flags().payload(self.round).wrapping_add(self.row_start),
            (_, false) => peer.window.wrapping_add(peer.offered::<1>(self.round)[0] + self.row_start),
        }
    }

    /// Writes to each line of the columns from the member at `place`, if they are long. That member then takes
    /// the lines back from one cache, which is quicker than cancelling a shared copy.
    ///
    /// # Safety
    /// The view must be readable, and nobody else may read those columns or this member read them again.
    #[inline(always)]
    pub unsafe fn finish_with(&self, place: usize) {
        if self.columns.len() >= LONG && place != self.me {
            let data = self.from(place).cast_mut();
            // SAFETY: the bytes are in the other's stage, which it writes again only after this member next meets.
            (0..self.columns.len()).step_by(GRANULE).for_each(|at| unsafe { copy::store(data.add(at), 0) });
        }
    }
}

impl Peer {
    /// What this member offered in `round`.
    #[inline(always)]
    pub(super) fn offered<const N: usize>(&self, round: u32) -> [usize; N] {
        // SAFETY: a payload is aligned, and larger than a few offsets.
        unsafe { copy::load(self.flags().payload(round).cast()) }
    }
}

impl<M: Medium> Step<'_, M> {
    /// The payload that the next meeting posts.
    #[inline(always)]
    fn next_payload(&self) -> *mut u8 {
        self.node.peers[self.node.me].flags().payload(self.next_round())
    }

    /// The offset of this member's stage.
    pub(super) fn stage(&self) -> usize {
        let stage = self.node.stage.get().unwrap_or_else(|| self.medium.new_stage());
        self.node.stage.set(Some(stage));
        stage
    }

    /// The offset of the half of the stage that the next meeting may offer. They take turns, as the flag's slots do.
    fn next_half(&self) -> usize {
        self.stage() + self.next_round() as usize % 2 * STAGE
    }

    /// Meets, with a few offsets or lengths at the start of the payload.
    pub(super) fn offer<const N: usize>(&self, words: [usize; N]) -> u32 {
        // SAFETY: a payload is aligned, and larger than a few offsets.
        unsafe { copy::store(self.next_payload().cast(), words) };
        self.meet()
    }

    /// Meets, and lets the others write `len` bytes at `dest`, unless that is `None`. Returns whether every
    /// member could. If so, each [`Peer::dest`] is set, and the members must meet when they have written.
    pub fn offer_dest(&self, dest: Option<*mut u8>, len: usize) -> bool {
        let mine = dest.and_then(|dest| self.medium.shared_offset(dest, len));
        let round = self.offer([mine.unwrap_or(PRIVATE)]);
        mine.is_some()
            && self.node.others().all(|(_, peer)| {
                let [at] = peer.offered(round);
                peer.dest.set(peer.window.wrapping_add(at));
                at != PRIVATE
            })
    }

    /// Meets, and shows `len` bytes, if that is at most `most`, which a half of the stage must hold. The members'
    /// lengths may differ. The result gives each place's length, and the others' data until the next meeting.
    ///
    /// # Safety
    /// The bytes must be readable.
    #[inline(always)]
    pub unsafe fn show_unequal(
        &self,
        data: *const u8,
        len: usize,
        most: usize,
    ) -> impl Fn(usize) -> (*const u8, usize) {
        /// The data's offset and length. Short data follows in the same payload.
        type Label = [usize; 2];
        let (Node { peers, me, .. }, payload) = (self.node, self.next_payload());
        let shown = if len > most || peers.len() == 1 { 0 } else { len };
        let at = if shown <= INLINE - size_of::<Label>() {
            payload.addr() + size_of::<Label>() - peers[*me].window.addr()
        } else {
            self.next_half()
        };
        // SAFETY: the caller vouches for the data, and it fits where it goes.
        unsafe { copy::bytes(peers[*me].window.wrapping_add(at), data, shown) };
        let round = self.offer([at, len]);
        move |place| {
            let [at, len]: Label = if place == *me { [at, len] } else { peers[place].offered(round) };
            if len <= most && place != *me {
                self.medium.reach(at + len);
            }
            (peers[place].window.wrapping_add(at).cast_const(), len)
        }
    }

    /// The view of `columns` in `round`, after this member has shown them at `shown`.
    #[inline(always)]
    fn view(
        &self,
        mine: &Rows,
        columns: Range<usize>,
        round: u32,
        inline: bool,
        shown: *const u8,
    ) -> View<'_> {
        let row = if mine.rows == 1 { 0 } else { self.node.me };
        let own =
            if mine.overwritten { shown } else { mine.data.wrapping_add(row * mine.len + columns.start) };
        View {
            row_start: row * columns.len(),
            columns,
            peers: &self.node.peers,
            me: self.node.me,
            round,
            inline,
            own,
        }
    }

    /// Shows every member's data to the others. `visit` sees all the columns, in one view or several.
    ///
    /// # Safety
    /// `mine` must describe readable memory.
    #[inline(always)]
    pub unsafe fn share(&self, mine: Rows, mut visit: impl FnMut(&View)) {
        if mine.rows * mine.longest > INLINE {
            // SAFETY: the caller's promise.
            return unsafe { self.share_staged(mine, &mut visit) };
        }
        let payload = self.next_payload();
        // SAFETY: the caller vouches for the data, and it fits the payload.
        unsafe { copy::bytes(payload, mine.data, mine.rows * mine.len) };
        visit(&self.view(&mine, 0..mine.longest, self.meet(), true, payload));
    }

    #[inline(never)]
    unsafe fn share_staged(&self, mine: Rows, visit: &mut dyn FnMut(&View)) {
        let node = self.node;
        if node.peers.len() == 1 {
            return visit(&self.view(&mine, 0..mine.longest, 0, false, mine.data));
        }
        let width = STAGE / mine.rows / mine.grain * mine.grain;
        for start in (0..mine.longest).step_by(width) {
            let columns = start..mine.longest.min(start + width);
            let at = self.next_half();
            let (shown, len) = (
                node.peers[node.me].window.wrapping_add(at),
                columns.end.min(mine.len).saturating_sub(start),
            );
            for row in (0..mine.rows).filter(|&row| mine.rows == 1 || row != node.me) {
                // SAFETY: the caller vouches for the data, and the columns fit a half.
                unsafe {
                    copy::bytes(
                        shown.add(row * columns.len()),
                        mine.data.wrapping_add(row * mine.len + start),
                        len,
                    )
                };
            }
            let round = self.offer([at]);
            node.others().for_each(|(_, peer)| self.medium.reach(peer.offered::<1>(round)[0] + STAGE));
            visit(&self.view(&mine, columns, round, false, shown));
        }
    }
}
