//! The PEs of a team.

use std::fmt;
use std::sync::Arc;

/// An ordered set of world PEs. A member's place in it is its *rank*.
#[derive(Clone, Debug)]
pub struct Members {
    /// What `start` and `stride` count in: world PEs, or places in this sorted list of them.
    list: Option<Arc<[usize]>>,
    start: usize,
    stride: isize,
    len: usize,
}

impl Members {
    /// Every PE of a job of `n_pes`.
    pub fn world(n_pes: usize) -> Members {
        Members { list: None, start: 0, stride: 1, len: n_pes }
    }

    /// The PEs of a sorted list.
    pub fn listed(list: Arc<[usize]>) -> Members {
        Members { len: list.len(), list: Some(list), start: 0, stride: 1 }
    }

    /// The members with ranks `start + i * stride`, for `i` below `len`. `None` unless those are
    /// distinct ranks, and there is at least one.
    #[inline]
    pub fn strided(&self, start: usize, stride: isize, len: usize) -> Option<Members> {
        let last =
            start.checked_add_signed(stride.checked_mul(isize::try_from(len.checked_sub(1)?).ok()?)?)?;
        (start < self.len && last < self.len && (stride != 0 || len == 1)).then(|| Members {
            list: self.list.clone(),
            start: self.place(start),
            stride: if len == 1 { 1 } else { stride * self.stride },
            len,
        })
    }

    /// The number of members.
    #[inline]
    #[allow(clippy::len_without_is_empty, reason = "a team is never empty")]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn place(&self, rank: usize) -> usize {
        self.start.wrapping_add_signed(self.stride * rank.cast_signed())
    }

    #[inline]
    fn at(&self, rank: usize) -> usize {
        self.list.as_ref().map_or(self.place(rank), |list| list[self.place(rank)])
    }

    /// The world PE of the member with `rank`.
    #[inline]
    pub fn world_pe(&self, rank: usize) -> Option<usize> {
        (rank < self.len).then(|| self.at(rank))
    }

    /// The rank of a world PE, if it is a member.
    #[inline]
    pub fn rank_of(&self, pe: usize) -> Option<usize> {
        let place = self.list.as_ref().map_or(Some(pe), |list| list.binary_search(&pe).ok())?;
        let rank = place.abs_diff(self.start).checked_div(self.stride.unsigned_abs())?;
        (self.world_pe(rank)? == pe).then_some(rank)
    }

    /// The world PEs, in order of rank.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = usize> {
        (0..self.len).map(|rank| self.at(rank))
    }
}

/// The world PEs, such as `{0, 2}` or `{1, 3, ..., 63}`.
impl fmt::Display for Members {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |rank| self.world_pe(rank).map_or_else(|| "...".to_owned(), |pe| pe.to_string());
        let ranks = if self.len <= 4 { (0..self.len).collect() } else { vec![0, 1, self.len, self.len - 1] };
        write!(f, "{{{}}}", ranks.into_iter().map(name).collect::<Vec<_>>().join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(members: &Members, model: &[usize], depth: usize) {
        assert_eq!(members.iter().collect::<Vec<_>>(), model);
        for pe in 0..12 {
            assert_eq!(members.rank_of(pe), model.iter().position(|&member| member == pe));
        }
        for (start, stride, len) in
            (0..8isize).flat_map(|a| (-4..5).flat_map(move |b| (0..8isize).map(move |c| (a, b, c))))
        {
            let picked = (0..len).map(|i| model.get(usize::try_from(start + i * stride).ok()?).copied());
            let expected =
                picked.collect::<Option<Vec<_>>>().filter(|_| len == 1 || (len > 1 && stride != 0));
            let child = members.strided(start.cast_unsigned(), stride, len.cast_unsigned());
            assert_eq!(child.as_ref().map(|child| child.iter().collect()), expected);
            if let (Some(child), Some(expected), 1..) = (child, expected, depth) {
                check(&child, &expected, depth - 1);
            }
        }
    }

    #[test]
    fn nested_splits_agree_with_a_list() {
        check(&Members::world(7), &[0, 1, 2, 3, 4, 5, 6], 1);
        check(&Members::listed([1, 2, 5, 9, 10].into()), &[1, 2, 5, 9, 10], 1);
    }
}
