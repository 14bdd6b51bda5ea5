//! The sizes and the kinds of buffer on which the collectives are checked.

use shmem::{Pod, Result, SymArray, Team, World};
use std::collections::BTreeSet;

/// Where a member keeps a collective's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Ordinary,
    Symmetric,
    /// Odd members have an ordinary source, and even ones an ordinary dest.
    Mixed,
    /// Dest and source are the same symmetric memory.
    Aliased,
}

pub const PLACES: [Place; 4] = [Place::Ordinary, Place::Symmetric, Place::Mixed, Place::Aliased];

/// The bytes that a node's members can show each other in one step.
pub const STAGE: usize = if usize::BITS == 64 { 128 << 10 } else { 64 << 10 };

/// The sizes in bytes after which the collectives change algorithm: a flag's payload in a collect and elsewhere,
/// data too short to push, a small message, a short broadcast, and a stage.
const LIMITS: [usize; 6] = [224 - 2 * size_of::<usize>(), 224, (16 << 10) - 1, 16 << 10, STAGE / 2, STAGE];

/// The numbers of `T` on both sides of each limit, when that is divided by each of `divisors`.
pub fn lengths<T>(divisors: &[usize]) -> BTreeSet<usize> {
    let below = LIMITS.iter().flat_map(|limit| divisors.iter().map(move |by| limit / by / size_of::<T>()));
    below.flat_map(|len| [len, len + 1]).chain([0, 1]).collect()
}

/// The number of nodes, and the PEs of the largest. Collective.
pub fn shape(world: &World) -> (usize, usize) {
    (world.sum(usize::from(world.shared().my_pe() == 0)), world.max(world.shared().n_pes()))
}

/// Symmetric room for a dest and a source.
pub struct Room<'w, T> {
    pub dest: SymArray<'w, T>,
    pub source: SymArray<'w, T>,
}

impl<'w, T: Pod> Room<'w, T> {
    /// Room for any of the [`lengths`] from each PE, or two stages, with guards.
    pub fn new(world: &'w World) -> Result<Self> {
        let len = (STAGE / size_of::<T>() + 1) * world.n_pes().max(2) + 2;
        Ok(Room { dest: world.alloc(len)?, source: world.alloc(len)? })
    }
}

impl Place {
    /// Whether this member's dest, and its source, are symmetric.
    pub fn sides(self, team: &Team) -> (bool, bool) {
        let odd = team.my_pe() % 2 == 1;
        match self {
            Place::Ordinary => (false, false),
            Place::Symmetric | Place::Aliased => (true, true),
            Place::Mixed => (odd, !odd),
        }
    }
}

/// Evaluates `$call` with `$dest` and `$source` in `$place`, and asserts that `$input` gave `$expected`.
/// The elements beside dest must not change, nor must a source that is not dest. In place, the source
/// lies `$offset` elements into dest.
///
/// It is a macro because each kind of buffer has a type of its own.
macro_rules! assert_collective {
    ($team:expr, $room:expr, $place:expr, $offset:expr, $input:expr => $expected:expr,
     |$dest:ident, $source:ident| $call:expr) => {{
        use oxshmem_tests::{assert_same, noise};
        let (place, input, expected): (_, &Vec<_>, &Vec<_>) = ($place, &$input, &$expected);
        let (case, end) = ((stringify!($call), place, input.len()), expected.len() + 1);
        let mut ordinary = noise(77, end + 1);
        let wanted = [&ordinary[..1], expected, &ordinary[end..]].concat();
        let (symmetric, in_place) = ($room.dest.slice(..=end), place == crate::buffers::Place::Aliased);
        let shared = if in_place { symmetric.slice(1 + $offset..) } else { $room.source.slice(1..) };
        let shared = shared.slice(..input.len());
        symmetric.copy_from(&ordinary);
        shared.copy_from(input);
        let sides = place.sides($team);
        match (sides, symmetric.slice(1..end), &mut ordinary[1..end], shared, input) {
            ((true, true), $dest, _, $source, _) => $call,
            ((true, false), $dest, _, _, $source) => $call,
            ((false, true), _, $dest, $source, _) => $call,
            ((false, false), _, $dest, _, $source) => $call,
        }
        assert_same(&if sides.0 { symmetric.to_vec() } else { ordinary }, &wanted, case);
        if !in_place {
            assert_same(&shared.to_vec(), input, ("the source", case));
        }
    }};
}

pub(crate) use assert_collective;
