//! The collectives within a node. Each member copies or folds what it needs out of a [`View`].
//!
//! For every method, the pointers must be valid for the bytes that its description gives them.

use super::{Rows, Step, View};
use crate::medium::Medium;
use crate::team::{Reduction, overlap, part};
use spml::copy;
use std::ops::Range;
use std::ptr;

/// Until the members have this many bytes between them, each reduces all of it, which takes one meeting.
const FOLD_ALL_LIMIT: usize = 16 << 10;
/// Several arrays are folded in pieces of about this size, so that the result stays in the cache.
const FOLD_PIECE: usize = 16 << 10;

impl<M: Medium> Step<'_, M> {
    /// Copies `len` bytes from the `source` of the member at `root` to each `dest` that is not null.
    #[inline(always)]
    pub unsafe fn broadcast(&self, dest: *mut u8, source: *const u8, len: usize, root: usize) {
        let is_root = self.node.me == root;
        let mine = Rows { len: if is_root { len } else { 0 }, ..Rows::one(source, len) };
        let wanted = !(dest.is_null() || is_root && ptr::eq(dest, source));
        // SAFETY: the caller's promise, and the view has these columns of the root's row.
        unsafe {
            self.share(mine, |view| {
                if wanted {
                    copy::bytes(dest.add(view.columns.start), view.row(root, 0), view.columns.len());
                }
            });
        }
    }

    /// Copies row `row` of each member to where `target` says for its place: an address, and the length
    /// of that member's rows, or zero to skip it.
    #[inline(always)]
    pub unsafe fn gather(&self, mine: Rows, row: usize, target: impl Fn(usize) -> (*mut u8, usize)) {
        let (me, members) = (self.node.me, self.node.peers.len());
        // SAFETY: the caller's promise, and the view has these columns of every row.
        unsafe {
            self.share(mine, |view| {
                // Each starts at its own place, so that they do not all read one member at once.
                for place in (me..members).chain(0..me) {
                    let ((dest, len), start) = (target(place), view.columns.start);
                    let (dest, source) = (dest.wrapping_add(start), view.row(place, row));
                    if !ptr::eq(dest, source) {
                        copy::bytes(dest, source, view.columns.end.min(len).saturating_sub(start));
                    }
                }
            });
        }
    }

    /// Folds the `len` bytes of the first `members` members into `dest`. With none, it stores zeros.
    #[inline(always)]
    pub unsafe fn fold_first(
        &self,
        members: usize,
        dest: *mut u8,
        source: *const u8,
        len: usize,
        by: &Reduction,
    ) {
        let mine =
            Rows { grain: by.size, lendable: !overlap(dest, len, source, len), ..Rows::one(source, len) };
        // SAFETY: the caller's promise, and the view has these columns of every row.
        unsafe { self.share(mine, |view| fold(view, 0..members, view.columns.clone(), dest, by)) };
    }

    /// Folds the `len` bytes of all members into `dest`, with the same bits on each.
    #[inline(always)]
    pub unsafe fn reduce(&self, dest: *mut u8, source: *const u8, len: usize, by: &Reduction) {
        let members = self.node.peers.len();
        // SAFETY: the caller's promise.
        unsafe {
            if members <= 2 || len <= FOLD_ALL_LIMIT / members {
                self.fold_first(members, dest, source, len, by);
            } else {
                self.reduce_in_parts(dest, source, len, by);
            }
        }
    }

    /// Each member folds one part, and then all gather the parts.
    #[inline(never)]
    unsafe fn reduce_in_parts(&self, dest: *mut u8, source: *const u8, len: usize, by: &Reduction) {
        let (me, members) = (self.node.me, self.node.peers.len());
        // SAFETY: the caller's promise. In place, a member overwrites its own part, which only it reads,
        // and the others after the gather's meeting, when they have been read.
        unsafe {
            self.share(Rows { grain: by.size, ..Rows::one(source, len) }, |view| {
                let part_of = |place| part(view.columns.clone(), by.size, members, place);
                // Its own data comes first, before the result can overwrite it.
                fold(view, (me..members).chain(0..me), part_of(me), dest, by);
                let target = |place| (dest.add(part_of(place).start), part_of(place).len());
                self.gather(Rows { len: target(me).1, ..Rows::one(target(me).0, target(0).1) }, 0, target);
            });
        }
    }
}

/// Folds `columns` of the members at `places`, in that order, into the same columns of `dest`.
#[inline(always)]
unsafe fn fold(
    view: &View,
    places: impl Iterator<Item = usize> + Clone,
    columns: Range<usize>,
    dest: *mut u8,
    by: &Reduction,
) {
    let mut start = columns.start;
    while start < columns.end {
        let rest = columns.end - start;
        let len = if rest <= FOLD_PIECE { rest } else { FOLD_PIECE / by.size * by.size };
        let rows = places.clone().map(|place| view.row(place, 0).wrapping_add(start - view.columns.start));
        // SAFETY: the caller vouches for these columns of `dest`, and the view has them.
        unsafe { by.fold(dest.add(start), rows, len) };
        start += len;
    }
}
