//! Atomics: what each does to a word, and that contention loses nothing.

use crate::neighbours;
use oxshmem_tests::{assert_same, noise};
use shmem::{Atomic, Result, World};
use std::fmt::Debug;

checks![
    every_operation_on_every_integer,
    floats_keep_their_bits,
    contended_words_lose_nothing,
    a_narrow_word_leaves_its_neighbour_alone,
];

/// Gives each operation a word of its own on the next PE, with an untouched word on either side.
macro_rules! each_operation {
    ($world:ident, $int:ty) => {{
        let (array, (next, _)) = ($world.alloc::<$int>(2 * 25 + 1)?, neighbours($world));
        let mut before = noise::<$int>(1, array.len());
        // The increments wrap, or carry into the upper half.
        let carries = <$int>::MAX >> (<$int>::BITS / 2 - <$int>::MIN.count_ones());
        (before[2 * 4 + 1], before[2 * 13 + 1], before[2 * 19 + 1]) = (<$int>::MAX, carries, !0);
        array.copy_from(&before);
        $world.sync();

        let (word, old, v) = (|i: usize| array.at(2 * i + 1), |i: usize| before[2 * i + 1], noise(2, 1)[0]);
        let top = 1 << (<$int>::BITS - 1);
        let mut fetched = vec![
            $world.atomic_fetch(word(0), next),
            $world.atomic_swap(word(1), v, next),
            $world.atomic_compare_swap(word(2), old(2), v, next),
            $world.atomic_compare_swap(word(3), old(3) ^ top, v, next),
            $world.atomic_fetch_inc(word(4), next),
            $world.atomic_fetch_add(word(5), v, next),
            $world.atomic_fetch_and(word(6), v, next),
            $world.atomic_fetch_or(word(7), v, next),
            $world.atomic_fetch_xor(word(8), v, next),
        ];
        let mut later = [0; 9];
        let [a, b, c, d, e, f, g, h, i] = &mut later;
        $world.nonblocking(|scope| {
            scope.atomic_fetch(a, word(9), next);
            scope.atomic_swap(b, word(10), v, next);
            scope.atomic_compare_swap(c, word(11), old(11), v, next);
            scope.atomic_compare_swap(d, word(12), old(12) ^ 1, v, next);
            scope.atomic_fetch_inc(e, word(13), next);
            scope.atomic_fetch_add(f, word(14), v, next);
            scope.atomic_fetch_and(g, word(15), v, next);
            scope.atomic_fetch_or(h, word(16), v, next);
            scope.atomic_fetch_xor(i, word(17), v, next);
        });
        fetched.extend(later);
        assert_eq!(fetched, Vec::from_iter((0..18).map(old)), stringify!($int));
        $world.atomic_set(word(18), v, next);
        $world.atomic_inc(word(19), next);
        $world.atomic_add(word(20), v, next);
        $world.atomic_and(word(21), v, next);
        $world.atomic_or(word(22), v, next);
        $world.atomic_xor(word(23), v, next);
        $world.barrier_all();

        let mut expected = before.clone();
        let rows = (0..9).chain(0..9).chain([1, 4, 5, 6, 7, 8]);
        for (i, row) in rows.enumerate() {
            let x = old(i);
            expected[2 * i + 1] =
                [x, v, v, x, x.wrapping_add(1), x.wrapping_add(v), x & v, x | v, x ^ v][row];
        }
        assert_same(&array.to_vec(), &expected, stringify!($int));
    }};
}

fn every_operation_on_every_integer(world: &World) -> Result<()> {
    each_operation!(world, i32);
    each_operation!(world, u32);
    each_operation!(world, i64);
    each_operation!(world, u64);
    each_operation!(world, isize);
    each_operation!(world, usize);
    Ok(())
}

fn floats_keep_their_bits(world: &World) -> Result<()> {
    fn check<T: Atomic + Debug>(world: &World, [a, b]: [T; 2]) -> Result<()> {
        let (array, (next, _)) = (world.alloc::<T>(3)?, neighbours(world));
        world.atomic_set(array.at(1), a, next);
        world.quiet();
        let fetched = [world.atomic_swap(array.at(1), b, next), world.atomic_fetch(array.at(1), next)];
        assert_same(&fetched, &[a, b], "fetched");
        world.sync();
        assert_same(&array.to_vec(), &[T::zeroed(), b, T::zeroed()], "stored");
        Ok(())
    }
    check(world, [-0.0, f32::from_bits(0x7fc1_2345)])?;
    check(world, [f64::from_bits(0xfff8_1234_5678_9abc), f64::MIN_POSITIVE / 2.0])
}

const ROUNDS: usize = 25;

/// The target's own CPU takes part, so a word with two executors would lose updates.
macro_rules! contend {
    ($world:ident, $int:ty) => {{
        let (words, me, n_pes) = ($world.alloc::<$int>(4)?, $world.my_pe(), $world.n_pes());
        let (home, bit, total) = (n_pes - 1, 1 << me, (n_pes * ROUNDS) as $int);
        let (mut tickets, mut swapped) = (Vec::new(), Vec::new());
        for round in 0..ROUNDS {
            tickets.push($world.atomic_fetch_inc(words.at(0), home));
            swapped.push($world.atomic_swap(words.at(1), (me * ROUNDS + round + 1) as $int, home));
            $world.atomic_add(words.at(2), 2, home);
            let mut guess = 0;
            while let seen = $world.atomic_compare_swap(words.at(2), guess, guess + 1, home)
                && seen != guess
            {
                guess = seen;
            }
            let (before, expected) = match round % 4 {
                0 => ($world.atomic_fetch_or(words.at(3), bit, home), 0),
                1 => ($world.atomic_fetch_and(words.at(3), !bit, home), bit),
                odd => ($world.atomic_fetch_xor(words.at(3), bit, home), bit * (odd as $int - 2)),
            };
            assert_eq!(before & bit, expected);
        }
        $world.barrier_all();
        let (mut tickets, mut swapped) = ($world.collect(&tickets), $world.collect(&swapped));
        swapped.push($world.g(words.at(1), home));
        tickets.sort_unstable();
        swapped.sort_unstable();
        assert_eq!((tickets, swapped), (Vec::from_iter(0..total), Vec::from_iter(0..=total)));
        assert_eq!([2, 3].map(|i| $world.g(words.at(i), home)), [3 * total, (1 << n_pes) - 1]);
    }};
}

fn contended_words_lose_nothing(world: &World) -> Result<()> {
    contend!(world, u32);
    contend!(world, u64);
    Ok(())
}

/// An atomic that was widened to 64 bits would write back a stale neighbour.
fn a_narrow_word_leaves_its_neighbour_alone(world: &World) -> Result<()> {
    let (pair, others) = (world.alloc::<u32>(2)?, world.n_pes() as u32 - 1);
    for (counter, neighbour) in [(pair.at(0), pair.at(1)), (pair.at(1), pair.at(0))] {
        pair.copy_from(&[0, 0]);
        world.sync();
        if world.my_pe() == 0 {
            for value in 1.. {
                neighbour.write(value);
                let done = world.test(counter, shmem::Cmp::Eq, others * 50);
                assert_eq!(neighbour.read(), value);
                if done {
                    break;
                }
            }
        } else {
            (0..50).for_each(|_| world.atomic_inc(counter, 0));
        }
        world.barrier_all();
    }
    Ok(())
}
