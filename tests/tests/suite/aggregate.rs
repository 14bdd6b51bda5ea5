//! Aggregation loses, repeats and reorders nothing, and distributed arrays agree with a plain one.
//!
//! Buffers of 128 bytes put a few hundred items under the pressure that millions would.

use fastrand::Rng;
use shmem::Distribution::{Block, Cyclic};
use shmem::testing::Job;
use shmem::{Aggregator, Result, World};
use std::cell::Cell;

checks![rounds_deliver_everything_in_order, polling_handles_items_before_the_end, arrays_agree_with_a_model];

/// The target of each item that `pe` pushes. Some PEs push nothing.
fn targets(pe: usize, n_pes: usize, flooded: Option<usize>) -> Vec<usize> {
    let (mut random, count) = (Rng::with_seed(pe as u64), if pe % 4 == 2 { 0 } else { 150 + 7 * pe });
    (0..count).map(|_| flooded.unwrap_or_else(|| random.usize(..n_pes))).collect()
}

/// The `N` bytes that stand for item `number` of `pe`.
fn item<const N: usize>(pe: usize, number: usize) -> [u8; N] {
    std::array::from_fn(|byte| (number + byte * (pe + 1)) as u8)
}

/// A round with items of `N` bytes, and one with replies of `M` to two thirds of them.
fn two_rounds<const N: usize, const M: usize>(
    world: &World,
    aggregator: &mut Aggregator,
    flooded: Option<usize>,
) {
    let (me, n_pes) = (world.my_pe(), world.n_pes());
    let between = |source, target| {
        let numbered = targets(source, n_pes, flooded).into_iter().enumerate();
        numbered.filter(move |&(_, pe)| pe == target).map(move |(number, _)| item::<N>(source, number))
    };
    let send = |outbox: &mut shmem::Outbox<[u8; N]>| {
        for (number, pe) in targets(me, n_pes, flooded).into_iter().enumerate() {
            outbox.push(item(me, number), pe);
        }
    };
    let answer = |pe, asked: [u8; N]| (!asked[0].is_multiple_of(3)).then(|| item::<M>(pe, asked[0].into()));
    let expected = Vec::from_iter((0..n_pes).map(|pe| Vec::from_iter(between(pe, me))));

    let mut items = vec![Vec::new(); n_pes];
    aggregator.exchange(send, |item, from| items[from].push(item));
    assert_eq!(items, expected);

    let (mut items, mut replies) = (vec![Vec::new(); n_pes], vec![Vec::new(); n_pes]);
    let handle = |item, from: usize| {
        items[from].push(item);
        answer(me, item)
    };
    aggregator.ask(send, handle, |reply, from| replies[from].push(reply));
    assert_eq!(items, expected);
    for (pe, replies) in replies.into_iter().enumerate() {
        assert_eq!(replies, Vec::from_iter(between(me, pe).filter_map(|asked| answer(pe, asked))));
    }
}

fn rounds_deliver_everything_in_order(world: &World) -> Result<()> {
    let mut aggregator = world.aggregator_with_buffers(128)?;
    two_rounds::<5, 24>(world, &mut aggregator, None);
    two_rounds::<12, 41>(world, &mut aggregator, Some(0));
    two_rounds::<17, 1>(world, &mut aggregator, Some(world.n_pes() - 1));
    // The largest item is a whole buffer, less a tag.
    let (mut largest, last) = (Vec::new(), world.n_pes() - 1 - world.my_pe());
    aggregator.exchange(|outbox| outbox.push(item::<124>(last, 0), last), |item, _| largest.push(item));
    assert_eq!(largest, [item(world.my_pe(), 0)]);
    Ok(())
}

fn polling_handles_items_before_the_end(world: &World) -> Result<()> {
    let (mut aggregator, handled) = (world.aggregator_with_buffers(128)?, Cell::new(0));
    let send = |outbox: &mut shmem::Outbox<u64>| {
        (0..17).for_each(|number| outbox.push(number, world.my_pe()));
        outbox.poll();
        handled.get()
    };
    let early = aggregator.exchange(send, |_, _| handled.set(handled.get() + 1));
    assert_eq!((early, handled.get()), (16, 17));
    Ok(())
}

fn arrays_agree_with_a_model(world: &World) -> Result<()> {
    let (me, n_pes) = (world.my_pe(), world.n_pes());
    for (len, distribution) in [(1001, Block), (1001, Cyclic), (2, Block), (1, Cyclic)] {
        let mut array = world.distribute(len, distribution, |index| index as u32)?;
        let mut model = Vec::from_iter(0..len as u32);
        let additions = |pe: usize| {
            let mut random = Rng::with_seed(pe as u64);
            (0..pe * 1000 + 1).map(move |_| (random.usize(..len), random.u32(..)))
        };
        array.add(additions(me));
        (0..n_pes)
            .flat_map(additions)
            .for_each(|(index, value)| model[index] = model[index].wrapping_add(value));

        // Each index has one writer, whose later value stays.
        let mine = (0..len).filter(|index| index % 3 == 1 && index / 3 % n_pes == me);
        array.scatter(mine.flat_map(|index| [(index, 0), (index, !(index as u32))]));
        (1..len).step_by(3).for_each(|index| model[index] = !(index as u32));

        for (at, index) in array.local_indices().enumerate() {
            let owner = if distribution == Block { index / len.div_ceil(n_pes) } else { index % n_pes };
            assert_eq!((owner, array.locate(index), array.local()[at]), (me, (me, at), model[index]));
        }
        assert_eq!(world.sum(array.local().len()), array.len());
        let indices = Vec::from_iter((me..3 * len).map(|n| n * 5 % len));
        let mut values = vec![0; indices.len()];
        array.gather(&mut values, &indices);
        assert_eq!(values, Vec::from_iter(indices.iter().map(|&index| model[index])));
    }
    assert!(world.distribute(0, Block, |_| 0u8)?.local().is_empty());
    Ok(())
}

#[test]
fn misuse_ends_the_job_with_a_message() {
    type Program = fn(&World) -> Result<()>;
    let cases: [(Program, &str); 7] = [
        (
            |world| world.aggregator_with_buffers(128 << world.my_pe()).map(drop),
            "but PE 1 called the creation of an aggregator with buffer size 256",
        ),
        (
            |world| world.distribute(9, [Block, Cyclic][world.my_pe()], |_| 0u8).map(drop),
            "but PE 1 called the creation of a cyclic array of 9 elements of u8",
        ),
        (
            |world| {
                [world.aggregator()?, world.aggregator()?][world.my_pe()].exchange(|_| (), |_: u8, _| ());
                Ok(())
            },
            "but PE 1 called a round on aggregator 2, with items of 1 bytes of u8",
        ),
        (
            |world| world.aggregator().map(|mut all| all.exchange(|outbox| outbox.push(0u8, 2), |_, _| ())),
            "push: PE 2 is out of range",
        ),
        (
            |world| {
                world.aggregator_with_buffers(1).map(|mut all| all.exchange(|_| (), |_: [u8; 125], _| ()))
            },
            "use sizes from 1 to 124",
        ),
        (
            |world| world.distribute(9, Block, |_| 0u8).map(|mut array| array.add([(9, 1)])),
            "index 9 is out of bounds for a distributed array of 9 elements",
        ),
        (
            |world| {
                let send = |outbox: &mut shmem::Outbox<u64>| {
                    (0..world.my_pe() * 1000).for_each(|_| outbox.push(0, 0));
                    world.barrier_all();
                };
                world.aggregator_with_buffers(128).map(|mut all| all.exchange(send, |_, _| ()))
            },
            "waiting for PE 0 to take its items",
        ),
    ];
    for (program, message) in cases {
        if let Some(outcome) = Job::new(2).outcome(program) {
            assert!(
                [1, 101].contains(&outcome.status) && outcome.stderr.contains(message),
                "no {message:?} in {outcome}"
            );
        }
    }
}
