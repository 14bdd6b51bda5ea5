//! The remote key cache.

use crate::MAX_SEGMENTS;
use std::sync::OnceLock;

/// What a NIC needs to reach one segment of one PE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RemoteKey {
    /// The segment's address in its owner's process.
    pub base: u64,
    /// The key of its registration.
    pub rkey: u32,
}

/// PEs per page of the table. Pages and rows appear on first use, so a PE that is never reached costs
/// a fraction of a byte.
const PAGE: usize = 64;

type Row = [OnceLock<RemoteKey>; MAX_SEGMENTS];
type Page = [OnceLock<Box<Row>>; PAGE];

/// Maps (PE, segment) to a [`RemoteKey`]. A hit takes no lock. Entries never change, because a segment
/// that peers have used stays registered until the process ends.
pub struct KeyCache {
    pages: Box<[OnceLock<Box<Page>>]>,
}

fn empty<T, const N: usize>() -> Box<[OnceLock<T>; N]> {
    Box::new([const { OnceLock::new() }; N])
}

impl KeyCache {
    /// An empty cache for a job of `n_pes`.
    pub fn new(n_pes: usize) -> KeyCache {
        KeyCache { pages: (0..n_pes.div_ceil(PAGE)).map(|_| OnceLock::new()).collect() }
    }

    /// The key of `pe`'s segment number `segment`, if it has been learnt.
    #[inline]
    pub fn get(&self, pe: usize, segment: usize) -> Option<RemoteKey> {
        self.pages[pe / PAGE].get()?[pe % PAGE].get()?[segment].get().copied()
    }

    /// Records a key. The first one recorded for a segment stays.
    pub fn insert(&self, pe: usize, segment: usize, key: RemoteKey) {
        self.pages[pe / PAGE].get_or_init(empty)[pe % PAGE].get_or_init(empty)[segment].get_or_init(|| key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_under_its_own_pe_and_segment_only() {
        let (cache, key) = (KeyCache::new(130), RemoteKey { base: 1 << 40, rkey: 7 });
        cache.insert(129, 3, key);
        assert_eq!(cache.get(129, 3), Some(key));
        assert_eq!([cache.get(129, 2), cache.get(128, 3), cache.get(1, 3)], [None; 3]);
    }
}
