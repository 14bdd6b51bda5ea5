//! Every form of wait and test.

use crate::neighbours;
use shmem::{Cmp, Result, Waitable, World};
use std::collections::BTreeSet;
use std::fmt::Debug;

checks![
    comparisons_see_one_word_of_their_own_width,
    array_forms_agree_with_a_filter,
    waits_end_when_peers_write,
    no_matching_word_is_passed_over_for_ever,
];

const CMPS: [Cmp; 6] = [Cmp::Eq, Cmp::Ne, Cmp::Gt, Cmp::Ge, Cmp::Lt, Cmp::Le];

fn holds<T: Ord>(word: T, cmp: Cmp, value: T) -> bool {
    match cmp {
        Cmp::Eq => word == value,
        Cmp::Ne => word != value,
        Cmp::Gt => word > value,
        Cmp::Ge => word >= value,
        Cmp::Lt => word < value,
        Cmp::Le => word <= value,
    }
}

fn comparisons_see_one_word_of_their_own_width(world: &World) -> Result<()> {
    fn check<T: Waitable + Debug>(world: &World, values: [T; 4]) -> Result<()> {
        let words = world.alloc::<T>(3)?;
        for (i, word) in values.into_iter().enumerate() {
            words.copy_from(&[values[3 - i], word, values[3 - i]]);
            for (cmp, value) in CMPS.into_iter().flat_map(|cmp| values.map(|value| (cmp, value))) {
                if holds(word, cmp, value) {
                    assert!(world.test(words.at(1), cmp, value), "{word} {cmp} {value}");
                    assert_eq!(world.wait_until(words.at(1), cmp, value), word);
                } else {
                    assert!(!world.test(words.at(1), cmp, value), "{word} {cmp} {value}");
                }
            }
        }
        Ok(())
    }
    macro_rules! check {
        ($($int:ty),*) => { $(check(world, [0, 1 << (<$int>::BITS - 1), <$int>::MAX - 1, 1])?;)* };
    }
    check!(i16, u16, i32, u32, i64, u64, isize, usize);
    Ok(())
}

fn array_forms_agree_with_a_filter(world: &World) -> Result<()> {
    let (array, mut rng) = (world.alloc::<i32>(6)?, fastrand::Rng::with_seed(5));
    for case in 0..90 {
        let (len, cmp) = (rng.usize(..=4), CMPS[case / 3 % 6]);
        let contents = Vec::from_iter((0..6).map(|_| rng.i32(-1..=1)));
        array.copy_from(&contents);
        let words = array.slice(1..1 + len);
        macro_rules! check {
            ($with:expr, $model:expr) => {{
                let model: Vec<Option<i32>> = $model;
                let included = model.iter().flatten().count();
                let meets = |&i: &usize| model[i].is_some_and(|value| holds(contents[1 + i], cmp, value));
                let met = Vec::from_iter((0..len).filter(meets));
                let is_one = |found: Option<usize>| found.map_or(met.is_empty(), |i| met.contains(&i));
                assert_eq!(world.test_all(words, cmp, $with), met.len() == included);
                assert_eq!(world.test_some(words, cmp, $with), met);
                assert!(is_one(world.test_any(words, cmp, $with)));
                if met.len() == included {
                    world.wait_until_all(words, cmp, $with);
                }
                if !met.is_empty() || included == 0 {
                    assert_eq!(world.wait_until_some(words, cmp, $with), met);
                    assert!(is_one(world.wait_until_any(words, cmp, $with)));
                }
            }};
        }
        let values = Vec::from_iter((0..len).map(|_| rng.i32(-1..=1)));
        let masked = Vec::from_iter(values.iter().map(|&value| rng.bool().then_some(value)));
        match case % 3 {
            0 => check!(0, vec![Some(0); len]),
            1 => check!(&values[..], values.iter().copied().map(Some).collect()),
            _ => check!(&masked[..], masked.clone()),
        }
    }
    Ok(())
}

fn waits_end_when_peers_write(world: &World) -> Result<()> {
    let (me, n_pes, (next, _)) = (world.my_pe(), world.n_pes(), neighbours(world));
    let (flags, short) = (world.alloc::<u32>(n_pes)?, world.alloc::<i16>(1)?);
    for round in 1..=3 {
        if me == round as usize % n_pes {
            std::thread::sleep(std::time::Duration::from_millis(3));
        }
        (0..n_pes).for_each(|pe| world.atomic_set(flags.at(me), round, pe));
        let mut awaited = vec![Some(round); n_pes];
        while awaited.iter().any(Option::is_some) {
            let arrived = match round {
                1 => Vec::from_iter(world.wait_until_any(&flags, Cmp::Ge, &awaited[..])),
                2 => world.wait_until_some(&flags, Cmp::Ge, &awaited[..]),
                _ => {
                    world.wait_until_all(&flags, Cmp::Ge, round);
                    Vec::from_iter(0..n_pes)
                }
            };
            assert!(!arrived.is_empty());
            for pe in arrived {
                assert!(awaited[pe].take().is_some() && flags.at(pe).read() >= round);
            }
        }
    }
    world.p(short.at(0), -5, next);
    assert_eq!(world.wait_until(short.at(0), Cmp::Lt, 0), -5);
    Ok(())
}

/// Calls on a second array in between must not lock the search into one place.
fn no_matching_word_is_passed_over_for_ever(world: &World) -> Result<()> {
    let (words, others) = (world.alloc::<u64>(8)?, world.alloc::<u64>(8)?);
    words.copy_from(&[0, 0, 1, 0, 0, 0, 1, 0]);
    let (mut waited, mut tested) = (BTreeSet::new(), BTreeSet::new());
    for _ in 0..200 {
        waited.extend(world.wait_until_any(&words, Cmp::Eq, 0));
        tested.extend(world.test_any(&words, Cmp::Eq, 0));
        assert!((0..2).all(|_| world.test_any(&others, Cmp::Eq, 0).is_some()));
    }
    assert_eq!([waited, tested], [(); 2].map(|()| BTreeSet::from([0, 1, 3, 4, 5, 7])));
    Ok(())
}
