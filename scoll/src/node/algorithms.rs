//! The collectives within a node.
//!
//! For every method, the pointers must be valid for the bytes that its description gives them.

use super::{Rows, Step};
use crate::medium::{Medium, STAGE};
use crate::team::Reduction;
use spml::copy;
use std::ops::Range;
use std::ptr;

/// From this much data, writing the others' `dest`s directly saves more than its extra meeting costs.
const PUSH_FROM: usize = 16 << 10;
/// Until a member would read this much from the others, it reduces everything itself, in one meeting.
const FOLD_ALL_LIMIT: usize = 16 << 10;

/// Copies, unless the bytes are there already.
#[inline(always)]
unsafe fn place(dest: *mut u8, source: *const u8, len: usize) {
    if !ptr::eq(dest, source) {
        // SAFETY: the caller's promise.
        unsafe { copy::bytes(dest, source, len) };
    }
}

impl<M: Medium> Step<'_, M> {
    /// Copies `len` bytes from the `source` of the member at `root` to each `dest` that is not null.
    #[inline(always)]
    pub unsafe fn broadcast(&self, dest: *mut u8, source: *const u8, len: usize, root: usize) {
        let mine = Rows { len: if self.node.me == root { len } else { 0 }, ..Rows::one(source, len) };
        // SAFETY: the caller's promise, and the view has these columns from the root.
        unsafe {
            if len > STAGE / 2 && self.node.peers.len() > 1 {
                return self.relay(dest, source, len, root);
            }
            self.share(mine, |view| {
                if !dest.is_null() {
                    place(dest.add(view.columns.start), view.from(root), view.columns.len());
                }
            });
        }
    }

    /// Concatenates the members' data, which may differ in length, where `dest` says when told the total. That
    /// takes one meeting. If any is too long for that, it gives back `dest`, with every member's length.
    #[inline(always)]
    pub unsafe fn collect_short<D: FnOnce(usize) -> *mut u8>(
        &self,
        dest: D,
        source: *const u8,
        len: usize,
    ) -> Result<(), (D, Vec<usize>)> {
        // SAFETY: the caller's promise.
        let (me, shown) = (self.node.me, unsafe { self.show_unequal(source, len, PUSH_FROM) });
        let lens = || (0..self.node.peers.len()).map(|from| shown(from).1);
        if lens().any(|len| len > PUSH_FROM) {
            return Err((dest, lens().collect()));
        }
        let dest = dest(lens().sum());
        // SAFETY: `dest` has room for all. This member's data goes first, since the others' may overwrite it.
        unsafe {
            place(dest.wrapping_add(lens().take(me).sum()), source, len);
            (0..self.node.peers.len()).fold(dest, |dest, from| {
                let (data, len) = shown(from);
                copy::bytes(dest, data, if from == me { 0 } else { len });
                dest.wrapping_add(len)
            });
        }
        Ok(())
    }

    /// Copies what each member has for this one to the part of `dest` that `span` gives for its place. An
    /// empty span skips that member.
    #[inline(always)]
    pub unsafe fn gather(&self, dest: *mut u8, mine: Rows, span: impl Fn(usize) -> Range<usize>) {
        // SAFETY: the caller's promise, and the view has these columns from every member.
        unsafe {
            self.share(mine, |view| {
                for from in self.node.places() {
                    let (span, Range { start, end }) = (span(from), view.columns.clone());
                    place(
                        dest.wrapping_add(span.start + start),
                        view.from(from),
                        end.min(span.len()).saturating_sub(start),
                    );
                }
            });
        }
    }

    /// As [`Step::gather`], where all members have the same spans, within a `dest` of `total` bytes. If
    /// `dest` overlaps the data, this member's own row must be in its place already.
    #[inline(always)]
    pub unsafe fn exchange(
        &self,
        dest: *mut u8,
        total: usize,
        mine: Rows,
        span: impl Fn(usize) -> Range<usize>,
    ) {
        // An early write to an alltoall in place would destroy its input.
        let writable = (mine.rows == 1 || !ptr::eq(dest, mine.data)).then_some(dest);
        // SAFETY: the caller's promise, and the others have offered their `dest`s.
        unsafe {
            if mine.rows * mine.longest < PUSH_FROM || !self.offer_dest(writable, total) {
                return self.gather(dest, mine, span);
            }
            let row = |to: usize| mine.data.wrapping_add(if mine.rows == 1 { 0 } else { to * mine.len });
            let start = span(self.node.me).start;
            self.node
                .others()
                .for_each(|(to, peer)| copy::bytes(peer.dest.get().add(start), row(to), mine.len));
            place(dest.add(start), row(self.node.me), mine.len);
        }
        self.meet();
    }

    /// Folds the `len` bytes of the first `members` members into `dest`. With none, it stores zeros.
    /// `is_wanted` says whether any other member folds this one's data.
    #[inline(always)]
    pub unsafe fn fold_first(
        &self,
        members: usize,
        is_wanted: bool,
        dest: *mut u8,
        source: *const u8,
        len: usize,
        by: &Reduction,
    ) {
        // The first two members' data is read before any result is written.
        let overwritten = ptr::eq(dest, source) && self.node.me > 1;
        let shown = if is_wanted || overwritten { len } else { 0 };
        let mine = Rows { len: shown, grain: by.size, overwritten, ..Rows::one(source, len) };
        // SAFETY: the caller's promise, and the view has these columns from every member. Of two members, each
        // is the other's only reader.
        unsafe {
            self.share(mine, |view| {
                by.fold(
                    dest.wrapping_add(view.columns.start),
                    (0..members).map(|from| view.from(from)),
                    view.columns.len(),
                );
                if self.node.peers.len() == 2 {
                    (0..members).for_each(|from| view.finish_with(from));
                }
            });
        }
    }

    /// Folds the `len` bytes of all members into `dest`, with the same bits on each.
    #[inline(always)]
    pub unsafe fn reduce(&self, dest: *mut u8, source: *const u8, len: usize, by: &Reduction) {
        let members = self.node.peers.len();
        let in_parts =
            len.saturating_mul(members - 1) > FOLD_ALL_LIMIT && members * by.size <= STAGE.min(len);
        // SAFETY: the caller's promise.
        unsafe {
            let done = if in_parts { self.reduce_in_parts(dest, source, len, by) } else { 0 };
            if !in_parts || done < len {
                self.fold_first(
                    members,
                    true,
                    dest.wrapping_add(done),
                    source.wrapping_add(done),
                    len - done,
                    by,
                );
            }
        }
    }

    /// Each member folds one of as many equal parts, and gives it to the others. Returns the bytes that
    /// the parts cover.
    #[inline(never)]
    unsafe fn reduce_in_parts(&self, dest: *mut u8, source: *const u8, len: usize, by: &Reduction) -> usize {
        let (me, members) = (self.node.me, self.node.peers.len());
        let (part, pushing) = (len / by.size / members * by.size, self.offer_dest(Some(dest), len));
        // SAFETY: the caller's promise. In place, columns are overwritten only after all have staged them,
        // and a member's own data comes first in its fold. Each row has one reader.
        unsafe {
            self.share(Rows { rows: members, grain: by.size, ..Rows::one(source, part) }, |view| {
                let span = |of: usize| of * part + view.columns.start..of * part + view.columns.end;
                let (result, len) = (dest.add(span(me).start), view.columns.len());
                by.fold(result, self.node.places().map(|from| view.from(from)), len);
                self.node.places().for_each(|from| view.finish_with(from));
                if pushing {
                    self.node
                        .others()
                        .for_each(|(_, peer)| copy::bytes(peer.dest.get().add(span(me).start), result, len));
                } else {
                    self.gather(dest, Rows::one(result, len), span);
                }
            });
        }
        if pushing {
            self.meet();
        }
        members * part
    }
}
