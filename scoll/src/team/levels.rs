//! Each collective, composed of its steps within nodes and between them.
//!
//! A team on one node needs only the first. Otherwise the members' data goes to their leaders, the
//! leaders work on private copies, and each hands the result to its node. The unsafe methods have the
//! contracts of their namesakes on `Team`.

use super::{Grouping, Reduction, Scan, overlap};
use crate::leaders::{Leader, SMALL};
use crate::medium::Medium;
use crate::node::{Rows, Step};
use crate::op::Max;
use bytemuck::Pod;
use spml::{Members, copy};

/// Up to this many members on one node, a scan in which each folds all before it is the fastest.
const FEW: usize = 4;

pub(super) struct Levels<'a, M> {
    pub step: Step<'a, M>,
    pub nodes: Option<&'a Grouping>,
    pub members: &'a Members,
    pub rank: usize,
    pub tag: u128,
}

impl<M: Medium> Levels<'_, M> {
    /// Runs `work` if this member leads its node.
    fn lead<R: Default>(&self, nodes: &Grouping, work: impl FnOnce(Leader<M>) -> R) -> R {
        if self.step.node.me == 0 {
            work(Leader { step: &self.step, nodes, tag: self.tag })
        } else {
            R::default()
        }
    }

    /// The data of the node's members, end to end, on the leader. Member `rank` has `len(rank)` bytes.
    unsafe fn to_leader(&self, source: *const u8, len: impl Fn(usize) -> usize) -> Vec<u8> {
        let node = self.step.node;
        let lens = || node.peers.iter().map(|peer| len(peer.rank));
        let starts = starts(lens().filter(|_| node.me == 0));
        let mut all = vec![0; starts[starts.len() - 1]];
        let span = |place: usize| if node.me == 0 { starts[place]..starts[place + 1] } else { 0..0 };
        let mine = Rows { len: len(self.rank), ..Rows::one(source, lens().max().unwrap_or(0)) };
        // SAFETY: the caller vouches for `source`, and `all` has room for every member's data.
        unsafe { self.step.gather(all.as_mut_ptr(), mine, span) };
        all
    }

    /// Copies the leader's `result`, of `len` bytes, to each `dest` that is not null.
    unsafe fn hand_out(&self, dest: *mut u8, result: &[u8], len: usize) {
        assert!(self.step.node.me != 0 || result.len() == len);
        // SAFETY: the caller vouches for `dest`, and the leader's length was just checked.
        unsafe { self.step.broadcast(dest, result.as_ptr(), len, 0) };
    }

    #[inline(always)]
    pub fn barrier(&self) {
        self.step.meet();
        if let Some(nodes) = self.nodes {
            self.finish_barrier(nodes);
        }
    }

    #[inline(never)]
    fn finish_barrier(&self, nodes: &Grouping) {
        self.lead(nodes, |leader| leader.barrier());
        self.step.meet();
    }

    #[inline(always)]
    pub unsafe fn broadcast(&self, dest: *mut u8, source: *const u8, len: usize, root: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            let Some(nodes) = self.nodes else { return self.step.broadcast(dest, source, len, root) };
            let data = self.to_leader(source, |rank| if rank == root { len } else { 0 });
            self.hand_out(
                dest,
                &self.lead(nodes, |leader| leader.broadcast(data, len, nodes.node_of(root))),
                len,
            );
        }
    }

    #[inline(always)]
    pub unsafe fn fcollect(&self, dest: *mut u8, source: *const u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.concatenate(dest, source, len, |rank| rank * len) };
    }

    pub fn exchange<T: Pod>(&self, value: T) -> Vec<T> {
        let mut all = Vec::<T>::with_capacity(self.members.len());
        // SAFETY: `all` has room for a `T` from each member, and gets them.
        unsafe {
            self.fcollect(all.as_mut_ptr().cast(), (&raw const value).cast(), size_of::<T>());
            all.set_len(self.members.len());
        }
        all
    }

    pub unsafe fn collect(&self, dest: impl FnOnce(usize) -> *mut u8, source: *const u8, len: usize) {
        let outcome = match self.nodes {
            // SAFETY: the caller's promise.
            None => unsafe { self.step.collect_short(dest, source, len) },
            Some(_) => Err((dest, self.exchange(len))),
        };
        let Err((dest, lens)) = outcome else { return };
        let (starts, longest) = (starts(lens.iter().copied()), lens.iter().copied().max().unwrap_or(0));
        // SAFETY: the caller's promise.
        unsafe { self.concatenate(dest(starts[lens.len()]), source, longest, |rank| starts[rank]) };
    }

    /// Puts each member's data at `start(rank)..start(rank + 1)` of `dest`.
    #[inline(always)]
    unsafe fn concatenate(
        &self,
        dest: *mut u8,
        source: *const u8,
        longest: usize,
        start: impl Fn(usize) -> usize,
    ) {
        let (len, total) = (|rank| start(rank + 1) - start(rank), start(self.members.len()));
        let target = |rank| (dest.wrapping_add(start(rank)), len(rank));
        // SAFETY: the caller's promise.
        unsafe {
            let Some(nodes) = self.nodes else {
                let aside = set_aside(source, len(self.rank), dest, total, start(self.rank));
                let source = aside.as_deref().map_or(source, <[u8]>::as_ptr);
                let mine = Rows { len: len(self.rank), ..Rows::one(source, longest) };
                return self.step.exchange(dest, total, mine, |rank| start(rank)..start(rank + 1));
            };
            let data = self.to_leader(source, len);
            self.lead(nodes, |leader| {
                let by_node = leader.allgather(data, |node| nodes.ranks(node).map(len).sum());
                nodes.all_ranks().map(target).fold(&*by_node, |rest, (dest, len)| {
                    copy::bytes(dest, rest[..len].as_ptr(), len);
                    &rest[len..]
                });
            });
            self.step.broadcast(dest, dest, total, 0);
        }
    }

    #[inline(always)]
    pub unsafe fn alltoall(&self, dest: *mut u8, source: *const u8, len: usize) {
        let rows = self.members.len();
        // SAFETY: the caller's promise.
        unsafe {
            let Some(nodes) = self.nodes else {
                let aside = set_aside(source, rows * len, dest, rows * len, 0);
                let mine = Rows { rows, ..Rows::one(aside.as_deref().map_or(source, <[u8]>::as_ptr), len) };
                return self.step.exchange(dest, rows * len, mine, |rank| rank * len..(rank + 1) * len);
            };
            if len <= SMALL / nodes.largest.pow(2) || !self.alltoall_by_puts(dest, source, len) {
                self.alltoall_by_leaders(nodes, dest, source, len);
            }
        }
    }

    /// Large blocks would only queue at a leader, so each member puts its own, if all have the same
    /// symmetric `dest`. Returns whether they had.
    #[inline(never)]
    unsafe fn alltoall_by_puts(&self, dest: *mut u8, source: *const u8, len: usize) -> bool {
        let (medium, count) = (self.step.medium, self.members.len());
        let apart = !overlap(dest, count * len, source, count * len);
        let mine = medium.shared_offset(dest, count * len).filter(|_| apart).unwrap_or(usize::MAX);
        // The greatest offset, and the complement of the least.
        let mut extremes = [mine, !mine];
        let (data, size) = (extremes.as_mut_ptr().cast(), size_of_val(&extremes));
        // SAFETY: `data` has `size` bytes.
        unsafe { self.reduce(data, data, size, &Reduction::new::<usize, _>(&Max)) };
        if extremes[0] != !extremes[1] || mine == usize::MAX {
            return false;
        }
        let targets = || self.members.iter().enumerate();
        for (rank, pe) in targets().skip(self.rank).chain(targets().take(self.rank)) {
            // SAFETY: the caller vouches for `source`, and each member handed over its `dest` above.
            unsafe { medium.put(pe, mine + self.rank * len, source.add(rank * len), len) };
        }
        medium.quiet();
        self.barrier();
        true
    }

    #[inline(never)]
    unsafe fn alltoall_by_leaders(&self, nodes: &Grouping, dest: *mut u8, source: *const u8, len: usize) {
        let (node, row) = (self.step.node, self.members.len() * len);
        // A node's block for another holds, for each of its members, that member's block for each of the other's.
        let cells = |to| {
            (0..node.peers.len()).flat_map(move |from| nodes.ranks(to).map(move |to| from * row + to * len))
        };
        // SAFETY: the caller's promise.
        let sources = unsafe { self.to_leader(source, |_| row) };
        let dests = self.lead(nodes, |leader| {
            let block = |to| cells(to).map(|at| &sources[at..at + len]).collect::<Vec<_>>().concat();
            let blocks = leader.alltoall((0..nodes.count()).map(block).collect(), len);
            let mut dests = sources;
            for (from, block) in blocks.iter().enumerate() {
                let places = nodes
                    .ranks(from)
                    .flat_map(|rank| (0..node.peers.len()).map(move |to| to * row + rank * len));
                places
                    .enumerate()
                    .for_each(|(cell, at)| dests[at..at + len].copy_from_slice(&block[cell * len..][..len]));
            }
            dests
        });
        let mine = Rows {
            rows: node.peers.len(),
            len: if node.me == 0 { row } else { 0 },
            ..Rows::one(dests.as_ptr(), row)
        };
        // SAFETY: the caller vouches for `dest`, and the leader has a row for each member.
        unsafe { self.step.gather(dest, mine, |place| 0..if place == 0 { row } else { 0 }) };
    }

    #[inline(always)]
    pub unsafe fn reduce(&self, dest: *mut u8, source: *const u8, len: usize, by: &Reduction) {
        // SAFETY: the caller's promise.
        unsafe {
            self.step.reduce(dest, source, len, by);
            if let Some(nodes) = self.nodes {
                self.finish_reduce(nodes, dest, len, by);
            }
        }
    }

    #[inline(never)]
    unsafe fn finish_reduce(&self, nodes: &Grouping, dest: *mut u8, len: usize, by: &Reduction) {
        // SAFETY: the caller's promise.
        unsafe {
            self.hand_out(dest, &self.lead(nodes, |leader| leader.reduce(padded(dest, len, len), by)), len)
        };
    }

    pub unsafe fn scan(&self, dest: *mut u8, source: *const u8, len: usize, by: &Reduction, scan: Scan) {
        let (count, folded) = (self.members.len(), self.rank + usize::from(scan == Scan::Inclusive));
        let small = len <= SMALL / count;
        // SAFETY: the caller vouches for `dest` and `source`, and each buffer has a row for each member.
        unsafe {
            if self.nodes.is_none() && (small || count <= FEW) {
                return self.step.fold_first(folded, self.rank + 1 < count, dest, source, len, by);
            }
            if small {
                let mut all = vec![0; count * len];
                self.fcollect(all.as_mut_ptr(), source, len);
                return copy::bytes(
                    dest,
                    by.folded((0..folded).map(|rank| &all[rank * len..]), len).as_ptr(),
                    len,
                );
            }
            // Transpose, so that each member scans one part of every member's data, and transpose back.
            let part = (len / by.size).div_ceil(count) * by.size;
            let mut rows = padded(source, len, count * part);
            let data = rows.as_mut_ptr();
            self.alltoall(data, data, part);
            for rank in 1..count {
                let (before, rest) = rows.split_at_mut(rank * part);
                by.fold_into(&mut rest[..part], &before[(rank - 1) * part..]);
            }
            if scan == Scan::Exclusive {
                rows.rotate_right(part);
                rows[..part].fill(0);
            }
            let data = rows.as_mut_ptr();
            self.alltoall(data, data, part);
            copy::bytes(dest, data, len);
        }
    }
}

/// Where each of `lens` starts when they lie end to end, and then their total.
fn starts(lens: impl Iterator<Item = usize>) -> Vec<usize> {
    let ends = lens.scan(0usize, |end, len| {
        *end = end.checked_add(len).expect("the members' data exceeds the address space");
        Some(*end)
    });
    [0].into_iter().chain(ends).collect()
}

/// A private copy of `len` bytes of `source`, if they overlap the `total` bytes of `dest` anywhere but at
/// offset `natural`, where a collective can work in place.
#[inline(always)]
unsafe fn set_aside(
    source: *const u8,
    len: usize,
    dest: *const u8,
    total: usize,
    natural: usize,
) -> Option<Vec<u8>> {
    // SAFETY: the caller vouches for `source`.
    (overlap(dest, total, source, len) && source != dest.wrapping_add(natural))
        .then(|| unsafe { padded(source, len, len) })
}

/// A private copy of `len` bytes, with zeros after them up to `size`.
unsafe fn padded(source: *const u8, len: usize, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size.max(len)];
    // SAFETY: the caller vouches for `source`.
    unsafe { copy::bytes(bytes.as_mut_ptr(), source, len) };
    bytes
}
