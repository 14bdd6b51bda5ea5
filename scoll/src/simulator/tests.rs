//! Every collective against its definition, with its steps and bytes counted.

use super::{Pe, Traffic, simulate};
use crate::leaders::SMALL;
use crate::medium::STAGE;
use crate::op::Sum;
use crate::{Call, Element, Kind, Reduction, Scan, Site, Team};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use spml::Members;

const SITE: Site = Site::named("test");

#[derive(Clone, Copy, Debug, PartialEq)]
enum Collective {
    Barrier,
    Broadcast,
    Collect,
    Fcollect,
    Alltoall,
    Reduce,
    Scan(Scan),
}
use Collective::{Alltoall, Barrier, Broadcast, Collect, Fcollect, Reduce};

const ALL: [Collective; 8] = [
    Barrier,
    Broadcast,
    Collect,
    Fcollect,
    Alltoall,
    Reduce,
    Collective::Scan(Scan::Inclusive),
    Collective::Scan(Scan::Exclusive),
];

/// Where a member keeps its buffers.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Buffers {
    Symmetric,
    Private,
    /// Private on every third member.
    Mixed,
    InPlace,
}

/// Element `index` of the source of `rank`. The sum over ranks has a closed form.
fn input(rank: usize, index: usize) -> u32 {
    (rank as u32).wrapping_mul(0x0101_0003).wrapping_add(index as u32 + 1)
}

fn sum_below(ranks: usize, index: usize) -> u32 {
    ((ranks * ranks.saturating_sub(1) / 2) as u32)
        .wrapping_mul(0x0101_0003)
        .wrapping_add((ranks as u32).wrapping_mul(index as u32 + 1))
}

/// Calls `collective` on `count` elements, and checks the result and the word after it.
fn check(team: &Team<Pe>, heap: *mut u8, collective: Collective, count: usize, buffers: Buffers) {
    let (me, n) = (team.rank(), team.members().len());
    let (root, varied) = (n * 2 / 3, |rank: usize| count * (rank % 3) / 2);
    let (given, expected): (usize, Vec<u32>) = match collective {
        Barrier => (0, vec![]),
        Broadcast => (count, (0..count).map(|index| input(root, index)).collect()),
        Collect => (
            varied(me),
            (0..n).flat_map(|rank| (0..varied(rank)).map(move |index| input(rank, index))).collect(),
        ),
        Fcollect => (count, (0..n * count).map(|index| input(index / count, index % count)).collect()),
        Alltoall => (
            n * count,
            (0..n * count).map(|index| input(index / count, me * count + index % count)).collect(),
        ),
        Reduce => (count, (0..count).map(|index| sum_below(n, index)).collect()),
        Collective::Scan(scan) => (
            count,
            (0..count).map(|index| sum_below(me + usize::from(scan == Scan::Inclusive), index)).collect(),
        ),
    };
    let (room, by, element) = (words(collective, n, count), Reduction::new::<u32, _>(&Sum), Element::UNTYPED);
    let mut private = vec![0u32; 2 * room];
    let is_private = buffers == Buffers::Private || buffers == Buffers::Mixed && me % 3 == 0;
    let dest = if is_private { private.as_mut_ptr() } else { heap.cast() };
    // SAFETY: there is room for two buffers of `room` words, and no peer touches them outside the call.
    unsafe {
        let source = if buffers == Buffers::InPlace { dest } else { dest.add(room) };
        dest.write_bytes(0xee, room);
        (0..given).for_each(|index| source.add(index).write(input(me, index)));
        let after = dest.add(expected.len()).read();
        let (to, from, len) = (dest.cast(), source.cast(), 4 * count);
        match collective {
            Barrier => team.sync(Call::new(SITE, Kind::Barrier, 0, 0)),
            Broadcast => team.broadcast(SITE, element, to, from, len, root),
            Collect => team.collect(SITE, element, |_| to, from, 4 * given),
            Fcollect => team.fcollect(SITE, element, to, from, len),
            Alltoall => team.alltoall(SITE, element, to, from, len),
            Reduce => team.reduce(SITE, &by, to, from, len),
            Collective::Scan(scan) => team.scan(SITE, &by, scan, to, from, len),
        }
        assert!(std::slice::from_raw_parts(dest, expected.len()) == expected, "{collective:?} on rank {me}");
        assert_eq!(dest.add(expected.len()).read(), after);
        // A peer that still read the source would now get this.
        source.write_bytes(0xdd, given);
    }
}

/// The words in each of a member's two buffers.
fn words(collective: Collective, n: usize, count: usize) -> usize {
    1 + if matches!(collective, Collect | Fcollect | Alltoall) { n * count } else { count }
}

fn traffic(node_of: &[usize], collective: Collective, count: usize, buffers: Buffers) -> Vec<Traffic> {
    let (n, members) = (node_of.len(), Members::world(node_of.len()));
    let heap = 8 * words(collective, n, count);
    simulate(7, node_of, &members, heap, |team, heap| check(team, heap, collective, count, buffers)).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), cases: 150, max_shrink_iters: 0, ..Default::default() })]

    #[test]
    fn any_run_of_collectives_is_right_on_any_placement(
        seed: u64,
        node_of in (1..7usize).prop_flat_map(|nodes| prop::collection::vec(0..nodes, 1..12)),
        stride in prop::sample::select(&[1isize, 1, 2, -1]),
        calls in prop::collection::vec(
            (
                prop::sample::select(&ALL),
                prop_oneof![0..3usize, 3..70usize, 70..1500usize, 1500..6000usize, 32_760..32_780usize],
                prop::sample::select(&[Buffers::Symmetric, Buffers::Private, Buffers::Mixed, Buffers::InPlace]),
            ),
            1..4,
        ),
    ) {
        let start = if stride < 0 { node_of.len() - 1 } else { 0 };
        let members = Members::world(node_of.len()).strided(start, stride, node_of.len().div_ceil(stride.unsigned_abs())).unwrap();
        let heap = calls.iter().map(|&(collective, count, _)| 8 * words(collective, members.len(), count)).max().unwrap();
        let outcome = simulate(seed, &node_of, &members, heap, |team, heap| {
            calls.iter().for_each(|&(collective, count, buffers)| check(team, heap, collective, count, buffers));
        });
        prop_assert_eq!(outcome.err(), None);
    }
}

/// One element takes a number of steps that is logarithmic in the nodes, and only leaders send.
fn check_steps(n: usize, node_of: impl Fn(usize) -> usize) {
    let node_of: Vec<_> = (0..n).map(node_of).collect();
    let nodes = node_of.iter().max().unwrap() + 1;
    let log = nodes.next_power_of_two().ilog2() as usize;
    for collective in ALL {
        let traffic = traffic(&node_of, collective, 1, Buffers::Private);
        let steps = traffic.iter().map(|pe| pe.steps).max().unwrap();
        // A collect exchanges the lengths first.
        assert_eq!(
            steps,
            if collective == Collect { 2 * log } else { log },
            "{collective:?} on {nodes} nodes"
        );
        assert_eq!(traffic.iter().filter(|pe| !pe.peers.is_empty()).count(), nodes);
        assert_eq!(traffic.iter().map(|pe| pe.peers.len()).max(), Some(log));
    }
}

/// A large broadcast or reduction sends at most twice its data from any PE, still in logarithmic steps.
fn check_bandwidth(n: usize, node_size: usize) {
    let node_of: Vec<_> = (0..n).map(|pe| pe / node_size).collect();
    let (log, count) = (n.div_ceil(node_size).next_power_of_two().ilog2() as usize, SMALL + 1);
    for collective in [Broadcast, Reduce] {
        for pe in traffic(&node_of, collective, count, Buffers::Symmetric) {
            assert!(
                pe.bytes <= 2 * 4 * count && pe.steps <= 2 * log + 1,
                "{collective:?}: {} bytes in {} steps",
                pe.bytes,
                pe.steps
            );
        }
    }
}

#[test]
fn steps_and_bytes_are_few_at_a_hundred_pes() {
    check_steps(64, |pe| pe);
    check_steps(100, |pe| pe * pe % 101 % 11);
    check_bandwidth(45, 2);
}

/// Whenever the root waits for room in its stage, the seed picks which member gets to copy.
#[test]
fn a_long_broadcast_outruns_no_member() {
    let count = 5 * STAGE / 4 + 3;
    for (seed, buffers) in (0..).zip([Buffers::Symmetric, Buffers::Private, Buffers::InPlace]) {
        let outcome = simulate(seed, &[0; 4], &Members::world(4), 8 * (count + 1), |team, heap| {
            check(team, heap, Broadcast, count, buffers);
            check(team, heap, Collect, 100, buffers);
        });
        assert_eq!(outcome.err(), None, "{buffers:?}");
    }
}

#[test]
fn a_large_alltoall_sends_each_byte_once() {
    let count = SMALL / 4 + 1;
    for buffers in [Buffers::Symmetric, Buffers::Private] {
        let traffic = traffic(&[0, 1, 2, 3, 4, 5, 6, 7], Alltoall, count, buffers);
        assert!(traffic.iter().all(|pe| pe.bytes <= 8 * 4 * count + 128), "{buffers:?}");
    }
}

#[test]
#[ignore = "starts 4,096 threads; run it with --release"]
fn steps_and_bytes_are_few_at_4096_pes() {
    check_steps(4096, |pe| pe);
    check_steps(4096, |pe| pe / 8);
    check_steps(3001, |pe| pe % 333);
    check_bandwidth(4096, 4);
}

#[test]
fn a_single_member_that_disagrees_is_named_whatever_the_algorithms() {
    let node_of = [0, 0, 1, 2, 2, 3, 4];
    for (odd, (theirs, count)) in (0..7).flat_map(|odd| {
        [(Barrier, 0), (Broadcast, 9000), (Reduce, 9001), (Alltoall, 1)].map(|call| (odd, call))
    }) {
        let failure = simulate(odd as u64, &node_of, &Members::world(7), 80_000, |team, heap| {
            let (collective, count) = if team.rank() == odd { (theirs, count) } else { (Reduce, 9000) };
            check(team, heap, collective, count, Buffers::Symmetric);
        });
        let failure = failure.unwrap_err();
        assert!(
            failure.contains(&format!("PE {odd} called")) && failure.contains("sum reduction of 36000 bytes"),
            "{failure}"
        );
    }
}
