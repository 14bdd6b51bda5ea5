//! A long broadcast, in which the others copy each piece as soon as the root has shown it.
//!
//! If the root has a symmetric `dest` to fill, that shows the data. Otherwise its whole stage does, as a ring.
//! Each member counts down in its flag the bytes that it has yet to copy.

use super::Step;
use crate::medium::{Medium, STAGE};
use spml::copy;
use std::ops::Range;
use std::ptr;

const PIECE: usize = 32 << 10;
const _: () = assert!(STAGE.is_multiple_of(PIECE));

/// The pieces of `len` bytes, from the end: the cache has what the program wrote last, and is left with what it
/// will read first.
fn pieces(len: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(PIECE).rev().map(move |start| start..len.min(start + PIECE))
}

impl<M: Medium> Step<'_, M> {
    /// As [`Step::broadcast`].
    #[inline(never)]
    pub(super) unsafe fn relay(&self, dest: *mut u8, source: *const u8, len: usize, root: usize) {
        let me = self.node.me;
        self.node.peers[me]
            .flags()
            .count_down(self.next_round(), if dest.is_null() && me != root { 0 } else { len });
        // SAFETY: the caller's promise.
        unsafe {
            if me == root { self.show_pieces(dest, source, len) } else { self.copy_pieces(dest, len, root) }
        };
        self.meet();
    }

    unsafe fn show_pieces(&self, dest: *mut u8, source: *const u8, len: usize) {
        let (me, fills_dest) = (&self.node.peers[self.node.me], !dest.is_null() && !ptr::eq(dest, source));
        let in_dest = self.medium.shared_offset(dest, len).filter(|_| fills_dest);
        let [at, ring] = in_dest.map_or_else(|| [self.stage(), 2 * STAGE], |at| [at, len]);
        // After this meeting, nobody reads either half of the stage for an earlier one.
        let round = self.offer([at, ring]);
        for piece in pieces(len) {
            for (_, peer) in self.node.others().filter(|_| piece.start + ring < len) {
                self.wait(|| peer.flags().is_down_to(round, piece.start + ring));
            }
            // SAFETY: the caller vouches for `len` bytes, and the others have copied what the ring had there.
            unsafe {
                let data = source.add(piece.start);
                copy::bytes(me.window.add(at + piece.start % ring), data, piece.len());
                me.flags().count_down(round, piece.start);
                if fills_dest && in_dest.is_none() {
                    copy::bytes(dest.add(piece.start), data, piece.len());
                }
            }
        }
    }

    unsafe fn copy_pieces(&self, dest: *mut u8, len: usize, root: usize) {
        let (me, root, round) = (&self.node.peers[self.node.me], &self.node.peers[root], self.meet());
        let [at, ring]: [usize; 2] = root.offered(round);
        self.medium.reach(at + ring);
        for piece in pieces(len).filter(|_| !dest.is_null()) {
            self.wait(|| root.flags().is_down_to(round, piece.start));
            // SAFETY: the caller vouches for `len` bytes, and the root has shown the piece.
            unsafe {
                copy::following(dest.add(piece.start), root.window.add(at + piece.start % ring), piece.len())
            };
            me.flags().count_down(round, piece.start);
        }
    }
}
