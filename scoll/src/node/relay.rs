//! A long broadcast. The root has to fill its own `dest` anyway, so the others copy from there, a piece behind it.

use super::Step;
use super::share::PRIVATE;
use crate::medium::Medium;
use spml::copy;
use std::ptr;

const PIECE: usize = 32 << 10;

impl<M: Medium> Step<'_, M> {
    /// As [`Step::broadcast`], if the others can read the root's `dest`, and that is not its `source`. Returns
    /// whether it was so.
    #[inline(never)]
    pub(super) unsafe fn relay(&self, dest: *mut u8, source: *const u8, len: usize, root: usize) -> bool {
        let (is_root, root) = (self.node.me == root, &self.node.peers[root]);
        let mine = self.medium.shared_offset(dest, len).filter(|_| is_root && !ptr::eq(dest, source));
        if is_root {
            root.flags().count_down(self.next_round(), len);
        }
        let round = self.offer(mine.unwrap_or(PRIVATE));
        let offered = if is_root { mine.unwrap_or(PRIVATE) } else { root.offered(round) };
        if offered == PRIVATE {
            return false;
        }
        // From the end: the cache has what the program wrote last, and is left with what it will read first.
        for start in (0..len).step_by(PIECE).rev().filter(|_| !dest.is_null()) {
            // SAFETY: the caller's promise, and the root has written what it has counted down past.
            let copy_from = |data: *const u8| unsafe {
                copy::bytes(dest.add(start), data.add(start), PIECE.min(len - start))
            };
            if is_root {
                copy_from(source);
                root.flags().count_down(round, start);
            } else {
                self.wait(|| root.flags().is_down_to(round, start));
                copy_from(root.window.wrapping_add(offered));
            }
        }
        self.meet();
        true
    }
}
