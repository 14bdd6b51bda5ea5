//! The members of a team, grouped by node.

use spml::Members;

/// The nodes of a team that has several, in the order of their first members, who are their leaders.
pub(crate) struct Grouping {
    /// The ranks, node after node.
    ranks: Box<[u32]>,
    /// Where each node starts in `ranks`, and where the last ends.
    starts: Box<[u32]>,
    members: Members,
    /// This PE's node.
    pub mine: usize,
    /// The most members on any node.
    pub largest: usize,
}

impl Grouping {
    /// `None` if all `members` are on one node.
    pub fn new(members: &Members, my_pe: usize, node_of: impl Fn(usize) -> usize) -> Option<Grouping> {
        if members.iter().all(|pe| node_of(pe) == node_of(my_pe)) {
            return None;
        }
        // The job numbers its nodes from zero, so a table can renumber those of the team.
        let (mut numbers, mut count) = (vec![None; members.iter().map(&node_of).max()? + 1], 0);
        let mut number = |pe| {
            *numbers[node_of(pe)].get_or_insert_with(|| {
                count += 1;
                count - 1
            })
        };
        let nodes: Vec<usize> = members.iter().map(&mut number).collect();
        let mut ranks: Box<[u32]> = (0..).take(members.len()).collect();
        ranks.sort_by_key(|&rank| nodes[rank as usize]);
        let sizes = || ranks.chunk_by(|&a, &b| nodes[a as usize] == nodes[b as usize]).map(<[u32]>::len);
        let ends = sizes().scan(0, |end, size| {
            *end += size as u32;
            Some(*end)
        });
        let (starts, largest) = ([0].into_iter().chain(ends).collect(), sizes().max()?);
        Some(Grouping { ranks, starts, members: members.clone(), mine: number(my_pe), largest })
    }

    /// The number of nodes.
    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    /// The ranks on `node`, in order.
    pub fn ranks(&self, node: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
        self.ranks[self.starts[node] as usize..self.starts[node + 1] as usize]
            .iter()
            .map(|&rank| rank as usize)
    }

    /// Every rank, node after node.
    pub fn all_ranks(&self) -> impl Iterator<Item = usize> {
        self.ranks.iter().map(|&rank| rank as usize)
    }

    /// The node of `rank`.
    pub fn node_of(&self, rank: usize) -> usize {
        let place = self.all_ranks().position(|member| member == rank).expect("the rank is a member's");
        self.starts.partition_point(|&start| start as usize <= place) - 1
    }

    /// The world PE that leads `node`.
    pub fn leader(&self, node: usize) -> usize {
        self.ranks(node).next().and_then(|rank| self.members.world_pe(rank)).expect("a node has a member")
    }
}
