//! The collectives between nodes, among one leader from each.
//!
//! They work on private buffers, for any number of leaders. Each begins by sending to the leader before
//! it and receiving from the one after it, so calls that differ anywhere are seen to differ somewhere,
//! before two algorithms can wait for each other.

use crate::call::Signature;
use crate::medium::Medium;
use crate::node::Step;
use crate::team::{Grouping, Reduction, part};
use std::ops::Range;

/// Up to this size, a message costs about as much as an empty one, so fewer steps beat fewer bytes.
pub(crate) const SMALL: usize = 16 << 10;

/// One leader's part in one collective. Leaders are numbered by their node's place in `nodes`.
pub(crate) struct Leader<'a, M> {
    pub step: &'a Step<'a, M>,
    pub nodes: &'a Grouping,
    /// The team's identity, which keeps its messages from other teams'.
    pub tag: u128,
}

impl<M: Medium> Leader<'_, M> {
    /// The leader `distance` places after this one, round the ring.
    fn after(&self, distance: usize) -> usize {
        (self.nodes.mine + distance) % self.nodes.count()
    }

    fn before(&self, distance: usize) -> usize {
        self.after(self.nodes.count() - distance)
    }

    /// 1, 2, 4 and so on, below the number of leaders.
    fn doublings(&self) -> impl DoubleEndedIterator<Item = usize> + use<M> {
        (0..self.nodes.count().next_power_of_two().ilog2()).map(|step| 1 << step)
    }

    fn send(&self, to: usize, data: &[u8]) {
        let signature = bytemuck::bytes_of(&self.step.call.signature);
        self.step.medium.send(self.nodes.leader(to), self.tag, &[data, signature]);
    }

    fn receive(&self, from: usize) -> Vec<u8> {
        let Step { medium, call, .. } = *self.step;
        let (pe, mut message) = (self.nodes.leader(from), None);
        self.step.wait(|| {
            message = medium.try_receive(pe, self.tag);
            message.is_some()
        });
        let mut message = message.unwrap_or_default();
        let len = message.len() - size_of::<Signature>();
        let theirs = bytemuck::pod_read_unaligned(&message[len..]);
        if theirs != call.signature {
            self.step.refuse(pe, theirs);
        }
        message.truncate(len);
        message
    }

    /// Sends to the leader `distance` before, and receives from the one `distance` after.
    fn shift(&self, distance: usize, data: &[u8]) -> Vec<u8> {
        self.send(self.before(distance), data);
        self.receive(self.after(distance))
    }

    /// The size of the blocks of the leaders at `distances` after this one.
    fn size_of(&self, distances: Range<usize>, size: impl Fn(usize) -> usize) -> usize {
        distances.map(|distance| size(self.after(distance))).sum()
    }

    pub fn barrier(&self) {
        self.doublings().for_each(|distance| drop(self.shift(distance, &[])));
    }

    /// Concatenates every leader's block, in log steps that move each byte to each leader once (Bruck).
    pub fn allgather(&self, mut blocks: Vec<u8>, size: impl Fn(usize) -> usize) -> Vec<u8> {
        let count = self.nodes.count();
        for distance in self.doublings() {
            let wanted = self.size_of(0..distance.min(count - distance), &size);
            blocks.extend(self.shift(distance, &blocks[..wanted]));
        }
        blocks.rotate_left(self.size_of(0..count - self.nodes.mine, &size));
        blocks
    }

    /// Gives every leader the `len` bytes of `root`. The others pass no data.
    pub fn broadcast(&self, mut data: Vec<u8>, len: usize, root: usize) -> Vec<u8> {
        let count = self.nodes.count();
        if len <= SMALL || count == 2 {
            return self.allgather(data, |leader| if leader == root { len } else { 0 });
        }
        // Scatter down a binomial tree, then gather: no leader sends more than twice the data.
        self.shift(1, &[]);
        let block = |leader| part(0..len, 1, count, leader);
        if self.nodes.mine == root {
            data.rotate_left(block(root).start);
        }
        let from_root = (self.nodes.mine + count - root) % count;
        for distance in self.doublings().rev() {
            if from_root % (2 * distance) == distance {
                data = self.receive(self.before(distance));
            } else if from_root.is_multiple_of(2 * distance) && from_root + distance < count {
                let kept = self.size_of(0..distance, |leader| block(leader).len());
                self.send(self.after(distance), &data[kept..]);
                data.truncate(kept);
            }
        }
        self.allgather(data, |leader| block(leader).len())
    }

    /// Folds every leader's data, with the same bits on each.
    pub fn reduce(&self, mut data: Vec<u8>, by: &Reduction) -> Vec<u8> {
        let (count, len) = (self.nodes.count(), data.len());
        if len <= SMALL / count {
            let all = self.allgather(data, |_| len);
            return by.folded((0..count).map(|leader| &all[leader * len..][..len]), len);
        }
        // The allgather's steps in reverse leave each block folded at one leader.
        self.shift(1, &[]);
        let block = |leader| part(0..len, by.size, count, leader);
        data.rotate_left(block(self.nodes.mine).start);
        for distance in self.doublings().rev() {
            let kept = self.size_of(0..distance, |leader| block(leader).len());
            let theirs = self.shift(count - distance, &data[kept..]);
            data.truncate(kept);
            by.fold_into(&mut data[..theirs.len()], &theirs);
        }
        self.allgather(data, |leader| block(leader).len())
    }

    /// Delivers `blocks[leader]` to each leader, and returns the block from each. A block has `len` bytes
    /// for each pair of a member of the one node and a member of the other.
    pub fn alltoall(&self, mut blocks: Vec<Vec<u8>>, len: usize) -> Vec<Vec<u8>> {
        let count = self.nodes.count();
        // Block `d` now has to travel `d` leaders back, and ends as the block from `d` leaders ahead.
        blocks.reverse();
        blocks.rotate_right(self.after(1));
        if len > SMALL / self.nodes.largest.pow(2) {
            (1..count).for_each(|distance| blocks[distance] = self.shift(distance, &blocks[distance]));
        } else {
            // Each block travels in the steps that are the bits of its distance (Bruck).
            for hop in self.doublings() {
                let moving = || (1..count).filter(|distance| distance & hop != 0);
                let message = self
                    .shift(hop, &moving().map(|distance| &*blocks[distance]).collect::<Vec<_>>().concat());
                let mut rest = &*message;
                for distance in moving() {
                    let travelled = distance % (2 * hop);
                    let [from, to] = [self.after(travelled), self.before(distance - travelled)];
                    let block;
                    (block, rest) =
                        rest.split_at(self.nodes.ranks(from).len() * self.nodes.ranks(to).len() * len);
                    block.clone_into(&mut blocks[distance]);
                }
            }
        }
        blocks.rotate_right(self.nodes.mine);
        blocks
    }
}
