//! Fence, quiet, signals, and progress without the target's help.

use crate::neighbours;
use oxshmem_tests::{assert_same, noise};
use shmem::{Cmp, Result, Signal, SymCell, World};
use std::thread;

checks![
    a_flag_never_passes_its_data,
    fenced_writes_to_one_word_keep_their_order,
    a_third_pe_sees_completed_puts,
    signals_from_every_pe_add_up,
    operations_finish_while_the_target_computes,
    operations_leave_while_the_sender_computes,
];

/// Data and flag take every pair of routes: written by a NIC, or executed by the target's CPU.
fn a_flag_never_passes_its_data(world: &World) -> Result<()> {
    const SIZES: [usize; 4] = [1, 7, 500, 20_000];
    let (me, (next, previous)) = (world.my_pe(), neighbours(world));
    let (data, wide, narrow) =
        (world.alloc::<u64>(SIZES[3])?, world.alloc::<u64>(1)?, world.alloc::<u32>(1)?);
    let (wide, narrow) = (wide.at(0), narrow.at(0));
    for round in 1..=28_u32 {
        let (len, way, count) = (SIZES[round as usize % 4], round % 7, u64::from(round));
        let payload = |pe| noise::<u64>(pe + 100 * round as usize, len);
        let (dest, source) = (data.slice(..len), payload(me));
        let fenced = |flag: &dyn Fn()| {
            match len {
                7 => world.iput(dest, &source, 1, 1, len, next),
                _ => world.put(dest, &source, next),
            }
            world.fence();
            flag();
        };
        match way {
            0 => fenced(&|| world.p(wide, count, next)),
            1 => fenced(&|| world.atomic_set(wide, count, next)),
            2 => fenced(&|| world.atomic_set(narrow, round, next)),
            3 => world.batch(|| fenced(&|| world.signal(wide, Signal::Set(count), next))),
            4 => world.put_signal(dest, &source, wide, Signal::Set(count), next),
            5 => world.put_signal(dest, &source, wide, Signal::Add(1), next),
            _ => world.nonblocking(|scope| scope.put_signal(dest, &source, wide, Signal::Add(1), next)),
        }
        match way {
            2 => assert_eq!(world.wait_until(narrow, Cmp::Ge, round), round),
            _ => assert_eq!(world.wait_until(wide, Cmp::Ge, count), count),
        }
        assert_same(&dest.to_vec(), &payload(previous), (way, len));
        world.barrier_all();
    }
    Ok(())
}

fn fenced_writes_to_one_word_keep_their_order(world: &World) -> Result<()> {
    let (wide, narrow, (next, _)) = (world.alloc::<u64>(1)?, world.alloc::<u32>(1)?, neighbours(world));
    for round in 1..=10 {
        world.p(wide.at(0), round << 8, next);
        world.atomic_set(narrow.at(0), 7, next);
        world.fence();
        world.atomic_xor(wide.at(0), 3, next);
        world.p(narrow.at(0), round as u32, next);
        world.fence();
        world.atomic_add(wide.at(0), 1, next);
        world.atomic_add(narrow.at(0), 100, next);
        world.quiet();
        assert_eq!(world.g(wide.at(0), next), (round << 8) + 4);
        assert_eq!(world.g(narrow.at(0), next), round as u32 + 100);
    }
    Ok(())
}

/// Each PE writes to the next, and the one before it reads that from there.
fn a_third_pe_sees_completed_puts(world: &World) -> Result<()> {
    let (me, (next, previous)) = (world.my_pe(), neighbours(world));
    let (data, flag) = (world.alloc::<u8>(100_000)?, world.alloc::<usize>(1)?);
    for round in 1..=9 {
        let len = [8, 3000, data.len()][round % 3];
        world.put(data.slice(..len), &noise::<u8>(me + round * 50, len), next);
        match round {
            1..=3 => world.barrier_all(),
            4..=6 => world.quiet(),
            _ => world.pe_quiet(&[next]),
        }
        world.p(flag.at(0), round, previous);
        world.wait_until(flag.at(0), Cmp::Eq, round);
        let mut seen = vec![0; len];
        world.get(&mut seen, data.slice(..len), (next + 1) % world.n_pes());
        assert_same(&seen, &noise(next + round * 50, len), round);
        world.sync();
    }
    Ok(())
}

fn signals_from_every_pe_add_up(world: &World) -> Result<()> {
    let (me, n_pes) = (world.my_pe(), world.n_pes());
    let (data, words) = (world.alloc::<usize>(n_pes)?, world.alloc::<u64>(3)?);
    for pe in 0..n_pes {
        world.put_signal(data.at(me), &[me + 1], words.at(1), Signal::Add(1 << 40), pe);
        world.put_signal(data.slice(..0), &[], words.at(1), Signal::Add(2), pe);
        world.signal(words.at(1), Signal::Add(1), pe);
    }
    let total = n_pes as u64 * ((1 << 40) + 3);
    assert_eq!(world.wait_until(words.at(1), Cmp::Ge, total), total);
    assert_eq!(world.signal_fetch(words.at(1)), total);
    assert_eq!((data.to_vec(), words.to_vec()), (Vec::from_iter(1..=n_pes), vec![0, total, 0]));
    Ok(())
}

/// Waits with plain loads, so that the library gets no call in which to make progress.
fn compute_until(word: SymCell<u32>, value: usize) {
    while word.read() as usize != value {
        thread::yield_now();
    }
}

fn operations_finish_while_the_target_computes(world: &World) -> Result<()> {
    let (data, wide, narrow) = (world.alloc::<u8>(200_000)?, world.alloc::<u64>(1)?, world.alloc::<u32>(2)?);
    data.copy_from(&noise::<u8>(5, data.len()));
    world.sync();
    if world.my_pe() == 0 {
        compute_until(narrow.at(0), world.n_pes() - 1);
        assert_eq!([wide.at(0).read(), narrow.at(1).read().into()], [3 * (world.n_pes() as u64 - 1); 2]);
    } else {
        let mut seen = vec![0; data.len()];
        world.get(&mut seen, &data, 0);
        assert_same(&seen, &data.to_vec(), "get");
        assert_eq!(world.atomic_fetch_add(wide.at(0), 3, 0) % 3, 0);
        assert_eq!(world.atomic_fetch_add(narrow.at(1), 3, 0) % 3, 0);
        world.atomic_inc(narrow.at(0), 0);
    }
    Ok(())
}

/// A token goes round with no quiet behind it, also from within a batching session.
fn operations_leave_while_the_sender_computes(world: &World) -> Result<()> {
    let (token, (next, _)) = (world.alloc::<u32>(3)?, neighbours(world));
    let pass = |lap: usize, send: &dyn Fn(SymCell<u32>)| {
        if world.my_pe() == 0 {
            send(token.at(lap));
        }
        compute_until(token.at(lap), 1);
        if world.my_pe() != 0 {
            send(token.at(lap));
        }
    };
    pass(0, &|word| world.p(word, 1, next));
    pass(1, &|word| world.atomic_inc(word, next));
    world.batch(|| pass(2, &|word| world.p(word, 1, next)));
    assert_eq!(token.to_vec(), [1; 3]);
    Ok(())
}
