//! The cases of `yardstick/yardstick.c`, under its names and with its method. Those on C's globals are
//! absent, since a Rust program has no symmetric globals.

use crate::cases::{Run, atomics, collectives, setup, strided, transfer, waits};
use crate::{Method, Timing};
use std::time::Duration;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// How the yardstick times a case.
pub const METHOD: Method = Method { batch: Duration::from_millis(10), laps: false };

/// Each case's name, function and size in bytes.
const CASES: &[(&str, Run, usize)] = &[
    ("p_quiet", transfer::p_quiet, 8),
    ("p_rate", transfer::p_rate, 8),
    ("g", transfer::g, 8),
    ("fetch_add", atomics::fetch_add, 8),
    ("put_64", transfer::put, 64),
    ("put_4k", transfer::put, 4 * KIB),
    ("put_1m", transfer::put, MIB),
    ("put_32m", transfer::put, 32 * MIB),
    ("get_4k", transfer::get, 4 * KIB),
    ("get_1m", transfer::get, MIB),
    ("iput_1k", strided::put::<u64, 1>, 8 * KIB),
    ("ping_pong", waits::ping_pong, 8),
    ("random_update", atomics::random_update, 8),
    ("barrier", collectives::barrier, 0),
    ("broadcast_8", collectives::broadcast, 8),
    ("broadcast_1m", collectives::broadcast, MIB),
    ("sum_8", collectives::sum, 8),
    ("sum_8k", collectives::sum, 8 * KIB),
    ("sum_1m", collectives::sum, MIB),
    ("fcollect_8", collectives::fcollect, 8),
    ("fcollect_256k", collectives::fcollect, 256 * KIB),
    ("alltoall_8", collectives::alltoall, 8),
    ("alltoall_256k", collectives::alltoall, 256 * KIB),
    ("lock", atomics::lock, 8),
    ("malloc_free", setup::alloc, 4 * KIB),
];

/// The cases that `parts` choose: parts of names, or `=NAME` for one exact name. None chooses all.
pub fn chosen(parts: &[String]) -> impl Iterator<Item = &'static (&'static str, Run, usize)> {
    let chooses =
        |part: &String, name: &str| part.strip_prefix('=').map_or(name.contains(part), |all| all == name);
    CASES.iter().filter(move |(name, ..)| parts.is_empty() || parts.iter().any(|part| chooses(part, name)))
}

/// A result as the comparison scripts read it.
pub fn line(name: &str, timing: Timing) -> String {
    format!("{name} {:.2} {:.0}", timing.median, timing.hop)
}
