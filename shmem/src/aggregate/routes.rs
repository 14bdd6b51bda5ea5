//! Which PEs are linked, and which links an item takes.
//!
//! A PE is linked with each PE of its node, and on each other node with the PE that has the same place
//! there, if there is one. So an item for another node goes *across* to that PE, and *down* from there to
//! its target. A PE whose place the other node lacks first hands the item *over* to a neighbour.

/// What a link carries. Items only move from an earlier stage to a later one, so waits form no cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    /// Within the source's node. The tag is the target.
    Over,
    /// Between nodes. The tag's halves are the places of the source and of the target.
    Across,
    /// Within the target's node. The tag is the source.
    Down,
    /// From the source to the target, with no tag.
    Direct,
}

/// One end of a link.
#[derive(Clone, Copy, Debug)]
pub(super) struct End {
    pub stage: Stage,
    pub peer: usize,
    /// The number of the ring in this PE's memory that the peer fills.
    pub here: usize,
    /// The number of the ring in the peer's memory that this PE fills.
    pub there: usize,
}

/// An item's next step.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hop {
    /// An index into [`Routes::ends`].
    pub link: u32,
    pub tag: u32,
}

/// One PE's view of the links.
pub(super) struct Routes {
    /// In order of stage.
    pub ends: Vec<End>,
    /// By target.
    pub first_hops: Box<[Hop]>,
    /// For a target below this, the first hop is the direct link of the same number. On one node, all are.
    pub straight: usize,
    /// How many rings every PE has room for.
    pub rings: usize,
    /// For each PE, its node and its place there.
    seats: Vec<(u32, u16)>,
    /// The PEs of each node.
    nodes: Vec<Vec<u32>>,
    /// By node, the link to it. Those that this PE lacks are never read.
    across: Vec<u32>,
    first_down: u32,
}

impl Routes {
    /// `node_of` numbers the nodes from zero, with no gaps.
    pub fn new(me: usize, n_pes: usize, node_of: impl Fn(usize) -> usize) -> Routes {
        let mut nodes: Vec<Vec<u32>> = Vec::new();
        let seat = |pe| {
            let node = node_of(pe);
            nodes.resize_with(nodes.len().max(node + 1), Vec::new);
            nodes[node].push(pe as u32);
            (node as u32, u16::try_from(nodes[node].len() - 1).expect("a node has at most 65,536 PEs"))
        };
        let seats: Vec<_> = (0..n_pes).map(seat).collect();
        let (home, place) = (seats[me].0 as usize, usize::from(seats[me].1));
        let (neighbours, widest) = (&nodes[home], nodes.iter().map(Vec::len).max().unwrap_or(0));

        // Each gives its links the next ring numbers, of which it takes as many on every PE.
        let (mut ends, mut rings) = (Vec::new(), nodes.len());
        let mut link_neighbours = |ends: &mut Vec<End>, stage, needed: bool| {
            let (first, base) = (ends.len() as u32, rings);
            if needed {
                let end = |(at, &pe)| End { stage, peer: pe as usize, here: base + at, there: base + place };
                ends.extend(neighbours.iter().enumerate().map(end));
                rings += widest;
            }
            first
        };
        let mut across = vec![u32::MAX; nodes.len()];
        let mut link_nodes = |ends: &mut Vec<End>, wanted| {
            for (node, pes) in nodes.iter().enumerate().filter(|&(node, _)| node != home) {
                let stage =
                    if pes.len() == 1 && neighbours.len() == 1 { Stage::Direct } else { Stage::Across };
                if let Some(&peer) = pes.get(place).filter(|_| stage == wanted) {
                    across[node] = ends.len() as u32;
                    ends.push(End { stage, peer: peer as usize, here: node, there: home });
                }
            }
        };
        let first_over = link_neighbours(&mut ends, Stage::Over, nodes.iter().any(|pes| pes.len() < widest));
        link_nodes(&mut ends, Stage::Across);
        let first_down = link_neighbours(&mut ends, Stage::Down, nodes.len() > 1 && widest > 1);
        let first_direct = link_neighbours(&mut ends, Stage::Direct, true);
        link_nodes(&mut ends, Stage::Direct);

        let first_hop = |(target, &(node, at)): (usize, &(u32, u16))| match nodes[node as usize].len() {
            _ if node as usize == home => Hop { link: first_direct + u32::from(at), tag: 0 },
            width if place < width => Hop { link: across[node as usize], tag: places(seats[me].1, at) },
            width => Hop { link: first_over + (place % width) as u32, tag: target as u32 },
        };
        let first_hops = seats.iter().enumerate().map(first_hop).collect();
        let straight = if nodes.len() == 1 { n_pes } else { 0 };
        Routes { ends, first_hops, straight, rings, seats, nodes, across, first_down }
    }

    /// The next step of an item that came through `end`, which is of one of the first two stages.
    #[inline]
    pub fn next_hop(&self, end: End, tag: u32) -> Hop {
        let (peer_node, peer_place) = self.seats[end.peer];
        if end.stage == Stage::Over {
            let (node, place) = self.seats[tag as usize];
            return Hop { link: self.across[node as usize], tag: places(peer_place, place) };
        }
        Hop {
            link: self.first_down + (tag & 0xffff),
            tag: self.nodes[peer_node as usize][tag as usize >> 16],
        }
    }
}

fn places(source: u16, target: u16) -> u32 {
    u32::from(source) << 16 | u32::from(target)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    /// Follows an item by ring numbers alone. Returns where it is handled, and whom that PE takes it to be from.
    fn follow(all: &[Routes], source: usize, target: usize) -> (usize, usize) {
        let (mut at, mut hop, mut stage) = (source, all[source].first_hops[target], None);
        loop {
            let out = all[at].ends[hop.link as usize];
            let end = *all[out.peer].ends.iter().find(|end| end.here == out.there).unwrap();
            assert_eq!((end.peer, end.stage, end.there), (at, out.stage, out.here));
            assert!(stage.replace(end.stage) < Some(end.stage));
            at = out.peer;
            match end.stage {
                Stage::Direct => return (at, end.peer),
                Stage::Down => return (at, hop.tag as usize),
                _ => hop = all[at].next_hop(end, hop.tag),
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), cases: 300, ..Default::default() })]

        #[test]
        fn items_reach_their_targets_under_any_placement(hosts in prop::collection::vec(0..6usize, 1..20)) {
            let mut used = hosts.clone();
            used.sort_unstable();
            used.dedup();
            let node_of = |pe: usize| used.binary_search(&hosts[pe]).unwrap();
            let all: Vec<_> = (0..hosts.len()).map(|me| Routes::new(me, hosts.len(), node_of)).collect();
            for (source, routes) in all.iter().enumerate() {
                prop_assert!(routes.ends.is_sorted_by_key(|end| end.stage));
                prop_assert!(routes.rings == all[0].rings && routes.ends.iter().all(|end| end.here < routes.rings));
                for target in 0..all.len() {
                    prop_assert_eq!(follow(&all, source, target), (target, source));
                }
            }
        }
    }

    #[test]
    fn rings_grow_with_the_nodes_even_if_one_has_a_single_pe() {
        for me in [0, 63, 64_000] {
            let routes = Routes::new(me, 64_001, |pe| pe / 64);
            assert_eq!(routes.rings, 1001 + 3 * 64);
            assert!(routes.ends.len() <= routes.rings);
        }
    }
}
