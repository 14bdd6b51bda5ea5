//! Test data that is cheap to make and to compare, even in a debug build under emulation.

use bytemuck::Pod;
use fastrand::Rng;
use std::fmt::Debug;
use std::sync::LazyLock;

/// Odd, so that data moved by a power of two never looks right.
const PERIOD: usize = 65_537;

static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut bytes = vec![0; PERIOD];
    Rng::with_seed(1).fill(&mut bytes);
    bytes
});

/// `len` random elements, which depend only on `seed`.
pub fn noise<T: Pod>(seed: usize, len: usize) -> Vec<T> {
    let mut values = bytemuck::zeroed_vec(len);
    let (tail, head) = BYTES.split_at(seed % PERIOD * 7919 % PERIOD);
    for chunk in bytemuck::cast_slice_mut::<T, u8>(&mut values).chunks_mut(PERIOD) {
        let (first, second) = chunk.split_at_mut(head.len().min(chunk.len()));
        first.copy_from_slice(&head[..first.len()]);
        second.copy_from_slice(&tail[..second.len()]);
    }
    values
}

/// Asserts that two slices have the same bits, and shows only the first difference.
#[track_caller]
pub fn assert_same<T: Pod + Debug>(got: &[T], expected: &[T], case: impl Debug) {
    assert_eq!(got.len(), expected.len(), "the lengths differ in case {case:?}");
    if bytemuck::cast_slice::<T, u8>(got) != bytemuck::cast_slice::<T, u8>(expected) {
        let differs = |&i: &usize| bytemuck::bytes_of(&got[i]) != bytemuck::bytes_of(&expected[i]);
        let at = (0..got.len()).find(differs).expect("some element differs");
        panic!("element {at} of {} is {:?}, not {:?}, in case {case:?}", got.len(), got[at], expected[at]);
    }
}
