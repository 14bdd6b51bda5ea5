//! Finding the offsets that every PE has in a list of its own.

use crate::op::{And, Custom};
use crate::raw::{Call, Team};

/// A list that fits one reduction: ascending offsets, and then `UNUSED`s.
type Short = [usize; 4];

/// Blocks are aligned, so neither of these is an offset.
const UNUSED: usize = usize::MAX;
const TOO_LONG: Short = [usize::MAX - 1; 4];

/// Takes each offset that is in every member's ascending list out of `mine`, and gives it to `found`, as a part
/// of `call`.
pub(super) fn take_intersection(team: &Team, call: Call, mine: &mut Vec<usize>, found: impl FnMut(usize)) {
    let short = team.agree(call, shorten(mine), Custom(intersect));
    let long = (short == TOO_LONG).then(|| intersect_long(team, call, mine));
    let common = long.as_deref().unwrap_or(&short);
    mine.extract_if(.., |at| common.binary_search(at).is_ok()).for_each(found);
}

/// The common offsets are among the first member's, so all vote on those.
fn intersect_long(team: &Team, call: Call, mine: &[usize]) -> Vec<usize> {
    let (candidates, mut common) = (team.announce(call, bytemuck::cast_slice(mine), 0), Vec::new());
    for batch in bytemuck::pod_collect_to_vec::<u8, usize>(&candidates).chunks(u64::BITS as usize) {
        let here =
            batch.iter().rev().fold(0, |bits, at| bits << 1 | u64::from(mine.binary_search(at).is_ok()));
        let everywhere = team.agree(call, here, And);
        common
            .extend(batch.iter().enumerate().filter(|(bit, _)| everywhere >> bit & 1 == 1).map(|(_, at)| at));
    }
    common
}

fn shorten(list: &[usize]) -> Short {
    match list.len() <= TOO_LONG.len() {
        true => std::array::from_fn(|place| list.get(place).copied().unwrap_or(UNUSED)),
        false => TOO_LONG,
    }
}

fn intersect(a: Short, b: Short) -> Short {
    if a == TOO_LONG || b == TOO_LONG {
        return TOO_LONG;
    }
    let mut common = a.into_iter().filter(|at| b.contains(at));
    std::array::from_fn(|_| common.next().unwrap_or(UNUSED))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_lists_intersect_as_sets_do_and_long_ones_say_so() {
        let list = |set: usize| Vec::from_iter((0..6).filter(|bit| set >> bit & 1 == 1).map(|bit| 64 * bit));
        for (a, b) in (0..64).flat_map(|a| (0..64).map(move |b| (a, b))) {
            let fits = list(a).len().max(list(b).len()) <= 4;
            let expected = if fits { shorten(&list(a & b)) } else { TOO_LONG };
            assert_eq!(intersect(shorten(&list(a)), shorten(&list(b))), expected);
        }
    }
}
