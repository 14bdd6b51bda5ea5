//! A team's collectives, on bytes.

mod grouping;
mod levels;
mod reduction;

pub(crate) use grouping::Grouping;
pub use reduction::Reduction;

use crate::call::{Call, Element, Kind, Site};
use crate::job::{Job, WORLD};
use crate::medium::Medium;
use crate::node::{Node, Peer, Step};
use crossbeam_utils::atomic::AtomicCell;
use levels::Levels;
use spml::{Members, Strides, activity, copy};
use std::cell::Cell;
use std::ops::Range;
use std::{mem, ptr};

/// An empty vector, whose room spares this PE's next strided alltoall its page faults.
static PACKING: AtomicCell<Vec<u8>> = AtomicCell::new(Vec::new());
/// The most room that it keeps.
const KEPT_PACKING: usize = 8 << 20;

/// Whether a scan includes the caller's own data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scan {
    /// It does.
    Inclusive,
    /// It does not, and rank 0 gets zeros.
    Exclusive,
}

/// One member's handle on a team. Every method is collective, and ends the job if another member made a
/// different call. None returns before all members have entered it.
///
/// # Safety
/// For the unsafe methods, `dest` and `source` must be valid for the bytes that the description gives
/// them, unless that is none. They may be any local memory. Symmetric memory saves a copy.
pub struct Team<M: Medium = &'static Job> {
    medium: M,
    members: Members,
    rank: usize,
    /// Equal on all members, and different from that of any other team that two of them are in.
    id: u128,
    node: Node,
    /// `None` if all members are on this node.
    nodes: Option<Grouping>,
    /// The calls so far.
    serial: Cell<u64>,
    in_call: Cell<bool>,
}

impl<M: Medium> Team<M> {
    /// A team whose members on this node have zeroed flags at the offsets that `scratch` gives for their PEs.
    pub(crate) fn new(
        medium: M,
        members: Members,
        id: u128,
        mut scratch: impl FnMut(usize) -> usize,
    ) -> Team<M> {
        let my_pe = medium.my_pe();
        let on_node =
            members.iter().enumerate().filter(|&(_, pe)| medium.node_of(pe) == medium.node_of(my_pe));
        let peers = on_node.map(|(rank, pe)| {
            let window = medium.window(pe);
            Peer { rank, pe, window, flags: window.wrapping_add(scratch(pe)).cast(), dest: Cell::default() }
        });
        let peers: Vec<Peer> = peers.collect();
        let me = peers.iter().position(|peer| peer.pe == my_pe).expect("a PE is a member of its own teams");
        let team = (id != WORLD).then(|| members.clone());
        let core_mates =
            (0..peers.len()).filter(|&place| place != me && medium.shares_core(peers[place].pe)).collect();
        Team {
            rank: peers[me].rank,
            id,
            node: Node { peers, me, core_mates, round: Cell::new(0), stage: Cell::new(None), team },
            nodes: Grouping::new(&members, my_pe, |pe| medium.node_of(pe)),
            serial: Cell::new(0),
            in_call: Cell::new(false),
            members,
            medium,
        }
    }

    /// The members. Not collective.
    #[inline]
    pub fn members(&self) -> &Members {
        &self.members
    }

    /// This PE's rank. Not collective.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    pub(crate) fn medium(&self) -> &M {
        &self.medium
    }

    /// Runs the steps of one call, which moves `bytes` of this member's.
    #[inline(always)]
    fn run<R>(&self, call: Call, bytes: usize, steps: impl FnOnce(&Levels<M>) -> R) -> R {
        /// Peers may be reading this member's buffers, so it cannot leave halfway.
        struct Unwinding<'a, M: Medium>(&'a M);
        impl<M: Medium> Drop for Unwinding<'_, M> {
            fn drop(&mut self) {
                self.0.abandon();
            }
        }

        if self.in_call.replace(true) {
            self.medium.fail(&format!("{}: this PE is already in a collective on the team", call.site.name));
        }
        let serial = self.serial.get() + 1;
        self.serial.set(serial);
        let step = Step { medium: &self.medium, call: &call, serial, node: &self.node };
        let levels = Levels {
            step,
            nodes: self.nodes.as_ref(),
            members: &self.members,
            rank: self.rank,
            tag: self.id,
        };
        let unwinding = Unwinding(&self.medium);
        let result = activity::during(call.site.name, None, bytes, || steps(&levels));
        mem::forget(unwinding);
        self.in_call.set(false);
        result
    }

    /// Waits for all members, checks that they passed the same `call`, and publishes earlier stores.
    #[inline]
    pub fn sync(&self, call: Call) {
        self.run(call, 0, |levels| levels.barrier());
    }

    /// Every member's `value`, by rank, as a part of `call`.
    pub fn exchange<T: bytemuck::Pod>(&self, call: Call, value: T) -> Vec<T> {
        self.run(call, 0, |levels| levels.exchange(value))
    }

    /// The fold of every member's `value`, as a part of `call`.
    pub fn agree<T: bytemuck::Pod>(
        &self,
        call: Call,
        mut value: T,
        operator: impl crate::op::Operator<T>,
    ) -> T {
        let data = (&raw mut value).cast();
        // SAFETY: `data` is one `T`.
        self.run(call, 0, |levels| unsafe {
            levels.reduce(data, data, size_of::<T>(), &Reduction::new(&operator))
        });
        value
    }

    /// The `data` of `root`, as a part of `call`.
    pub fn announce(&self, call: Call, data: &[u8], root: usize) -> Vec<u8> {
        let mut result = Vec::new();
        let dest = |total| {
            result = vec![0; total];
            result.as_mut_ptr()
        };
        // SAFETY: `data` is a slice, and `dest` makes room.
        self.run(call, 0, |levels| unsafe {
            levels.collect(dest, data.as_ptr(), if self.rank == root { data.len() } else { 0 })
        });
        result
    }
}

#[allow(clippy::missing_safety_doc, reason = "the type's documentation has it")]
impl<M: Medium> Team<M> {
    /// Copies `len` bytes from the `source` of `root` to each `dest` that is not null. They may be equal.
    ///
    /// # Panics
    /// If `root` is not a rank, or its buffers overlap without being equal.
    #[track_caller]
    pub unsafe fn broadcast(
        &self,
        site: Site,
        element: Element,
        dest: *mut u8,
        source: *const u8,
        len: usize,
        root: usize,
    ) {
        let (name, last) = (site.name, self.members.len() - 1);
        assert!(
            root <= last,
            "{name}: root {} is out of range; use a PE from 0 to {last}",
            root.cast_signed()
        );
        if self.rank == root && !dest.is_null() {
            check_apart_or_equal(site, dest, source, len);
        }
        let call = Call::new(site, Kind::Broadcast, len, root as u64).of(element);
        // SAFETY: the caller's promise.
        self.run(call, len, |levels| unsafe { levels.broadcast(dest, source, len, root) });
    }

    /// Concatenates every member's `len` bytes, in order of rank.
    pub unsafe fn fcollect(
        &self,
        site: Site,
        element: Element,
        dest: *mut u8,
        source: *const u8,
        len: usize,
    ) {
        let call = Call::new(site, Kind::Fcollect, len, 0).of(element);
        // SAFETY: the caller's promise.
        self.run(call, len, |levels| unsafe { levels.fcollect(dest, source, len) });
    }

    /// As [`Team::fcollect`], but `len` may differ between members. `dest` is told the total.
    pub unsafe fn collect(
        &self,
        site: Site,
        element: Element,
        dest: impl FnOnce(usize) -> *mut u8,
        source: *const u8,
        len: usize,
    ) {
        let call = Call::new(site, Kind::Collect, 0, 0).of(element);
        // SAFETY: the caller's promise.
        self.run(call, len, |levels| unsafe { levels.collect(dest, source, len) });
    }

    /// Makes block `j` of member `i`'s `source` block `i` of member `j`'s `dest`. A block has `len` bytes.
    pub unsafe fn alltoall(
        &self,
        site: Site,
        element: Element,
        dest: *mut u8,
        source: *const u8,
        len: usize,
    ) {
        let call = Call::new(site, Kind::Alltoall, len, 0).of(element);
        // SAFETY: the caller's promise.
        self.run(call, len * self.members.len(), |levels| unsafe { levels.alltoall(dest, source, len) });
    }

    /// As [`Team::alltoall`], on elements spread by `strides`, whose `count` covers all members' blocks.
    pub unsafe fn alltoalls(
        &self,
        site: Site,
        element: Element,
        dest: *mut u8,
        source: *const u8,
        strides: Strides,
    ) {
        let (block, len) = (strides.block, strides.block * strides.count);
        let (pack, unpack) = (strides.source != block, strides.dest != block);
        let mut room = PACKING.take();
        room.reserve_exact(if pack || unpack { len } else { 0 });
        let packed = room.as_mut_ptr();
        // SAFETY: the caller vouches for the strided sides, and `packed` has room for all elements if used.
        unsafe {
            if pack {
                copy::strided(packed, source, Strides { dest: block, ..strides });
            }
            let (to, from) = (if unpack { packed } else { dest }, if pack { packed } else { source });
            self.alltoall(site, element, to, from, len / self.members.len());
            if unpack {
                copy::strided(dest, packed, Strides { source: block, ..strides });
            }
        }
        if room.capacity() <= KEPT_PACKING {
            PACKING.store(room);
        }
    }

    /// Folds every member's `len` bytes element by element. All get the same bits, and so does every run
    /// with the same placement.
    ///
    /// # Panics
    /// If `dest` and `source` overlap without being equal.
    #[track_caller]
    pub unsafe fn reduce(&self, site: Site, by: &Reduction, dest: *mut u8, source: *const u8, len: usize) {
        check_apart_or_equal(site, dest, source, len);
        // SAFETY: the caller's promise.
        self.run(by.call(site, Kind::Reduce, len), len, |levels| unsafe {
            levels.reduce(dest, source, len, by)
        });
    }

    /// As [`Team::reduce`], over the members up to this one.
    #[track_caller]
    pub unsafe fn scan(
        &self,
        site: Site,
        by: &Reduction,
        scan: Scan,
        dest: *mut u8,
        source: *const u8,
        len: usize,
    ) {
        check_apart_or_equal(site, dest, source, len);
        let call = by.call(
            site,
            if scan == Scan::Inclusive { Kind::InclusiveScan } else { Kind::ExclusiveScan },
            len,
        );
        // SAFETY: the caller's promise.
        self.run(call, len, |levels| unsafe { levels.scan(dest, source, len, by, scan) });
    }
}

impl<M: Medium> Drop for Team<M> {
    /// Does not wait. The scratch is reused once the node's other members have dropped the team too.
    fn drop(&mut self) {
        let scratch = |peer: &Peer| peer.flags.addr() - peer.window.addr();
        let others = self.node.others().map(|(_, peer)| (peer.pe, scratch(peer)));
        self.medium.retire(scratch(&self.node.peers[self.node.me]), self.node.stage.get(), others);
    }
}

#[inline(always)]
#[track_caller]
fn check_apart_or_equal(site: Site, dest: *const u8, source: *const u8, len: usize) {
    assert!(
        ptr::eq(dest, source) || !overlap(dest, len, source, len),
        "{}: dest {dest:p} and source {source:p} overlap within their {len} bytes; make them equal or disjoint",
        site.name
    );
}

#[inline(always)]
pub(crate) fn overlap(a: *const u8, a_len: usize, b: *const u8, b_len: usize) -> bool {
    a < b.wrapping_add(b_len) && b < a.wrapping_add(a_len)
}

/// Part `index` of `whole`, cut into `parts` at multiples of `grain`. No part is longer than the first.
pub(crate) fn part(whole: Range<usize>, grain: usize, parts: usize, index: usize) -> Range<usize> {
    let grains = whole.len() / grain;
    let edge = |index: usize| whole.start + (index * (grains / parts) + index.min(grains % parts)) * grain;
    edge(index)..edge(index + 1)
}
