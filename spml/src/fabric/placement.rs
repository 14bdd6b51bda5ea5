//! Which PEs share memory.

use std::collections::HashMap;
use std::sync::Arc;

/// The node of every PE. A node is the PEs of one host, or as many of them as `SHMEM_NODE_SIZE` allows.
pub(super) struct Placement {
    /// For each PE, its node's number and its place on that node.
    seats: Vec<(u32, u32)>,
    my_node: u32,
    /// The PEs of this PE's node, in order.
    neighbours: Arc<[usize]>,
}

impl Placement {
    pub fn new(
        me: usize,
        n_pes: usize,
        node_size: Option<usize>,
        host_of: impl Fn(usize) -> usize,
    ) -> Placement {
        let mut nodes = HashMap::new();
        let seat = |pe| {
            let unused = u32::try_from(nodes.len()).expect("PMI counts PEs in an int");
            let (node, seated) =
                nodes.entry((host_of(pe), node_size.map(|size| pe / size))).or_insert((unused, 0));
            *seated += 1;
            (*node, *seated - 1)
        };
        let seats: Vec<_> = (0..n_pes).map(seat).collect();
        let my_node = seats[me].0;
        Placement { neighbours: (0..n_pes).filter(|&pe| seats[pe].0 == my_node).collect(), seats, my_node }
    }

    #[inline]
    pub fn n_pes(&self) -> usize {
        self.seats.len()
    }

    #[inline]
    pub fn node_of(&self, pe: usize) -> usize {
        self.seats[pe].0 as usize
    }

    pub fn neighbours(&self) -> &Arc<[usize]> {
        &self.neighbours
    }

    pub fn is_one_node(&self) -> bool {
        self.neighbours.len() == self.n_pes()
    }

    /// The place of `pe` on this PE's node, if it is there.
    #[inline]
    pub fn place_of(&self, pe: usize) -> Option<usize> {
        let (node, place) = self.seats[pe];
        (node == self.my_node).then_some(place as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_is_one_host_cut_to_the_node_size() {
        let cyclic = |pe| pe % 2;
        assert_eq!(**Placement::new(3, 7, None, cyclic).neighbours(), [1, 3, 5]);
        let cut = Placement::new(4, 7, Some(4), cyclic);
        assert_eq!(**cut.neighbours(), [4, 6]);
        assert_eq!([cut.place_of(6), cut.place_of(2), cut.place_of(5)], [Some(1), None, None]);
        assert_eq!((0..7).map(|pe| cut.node_of(pe)).collect::<Vec<_>>(), [0, 1, 0, 1, 2, 3, 2]);
    }
}
