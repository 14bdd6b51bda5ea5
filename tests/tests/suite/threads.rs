//! Contexts and teams in several threads of each PE.

use crate::neighbours;
use oxshmem_tests::{assert_same, noise};
use shmem::{Cmp, Error, Result, World};
use std::thread;

checks![
    threads_create_use_and_destroy_contexts_at_once,
    threads_share_a_context,
    threads_run_collectives_on_teams_of_their_own,
    a_blocked_thread_holds_up_no_other,
    only_one_thread_has_the_world,
];

const THREADS: usize = 3;

/// Runs `work` on each thread, with that thread's number.
fn on_threads(work: impl Fn(usize) + Sync) {
    thread::scope(|threads| {
        for number in 0..THREADS {
            let work = &work;
            threads.spawn(move || work(number));
        }
    });
}

fn threads_create_use_and_destroy_contexts_at_once(world: &World) -> Result<()> {
    const CYCLES: usize = 6;
    let (slots, count) = (world.alloc::<u64>(THREADS * CYCLES * 40)?, world.alloc::<usize>(1)?);
    let (default, (next, previous)) = (world.context(), neighbours(world));
    let mine = noise::<u64>(world.my_pe(), slots.len());
    on_threads(|number| {
        for cycle in 0..CYCLES {
            let start = (number * CYCLES + cycle) * 40;
            let (dest, source, mut back) = (slots.slice(start..start + 40), &mine[start..][..40], [0; 40]);
            match cycle % 2 {
                0 => default.with_private(|context| {
                    context.put(dest, source, next);
                    context.atomic_inc(count.at(0), 0);
                }),
                _ => default.with_shared(|context| {
                    context.batch(|| context.put(dest, source, next));
                    context.atomic_inc(count.at(0), 0);
                }),
            }
            // The scope has ended, so another context sees its put.
            default.get(&mut back, dest, next);
            assert_eq!(back, source);
        }
    });
    world.sync();
    assert_same(&slots.to_vec(), &noise(previous, slots.len()), "the puts");
    assert_eq!(world.atomic_fetch(count.at(0), 0), THREADS * CYCLES * world.n_pes());
    Ok(())
}

fn threads_share_a_context(world: &World) -> Result<()> {
    const ROUNDS: usize = 8;
    let (slots, tickets) = (world.alloc::<u8>(THREADS * 20_000)?, world.alloc::<u32>(1)?);
    let (default, (next, _)) = (world.context(), neighbours(world));
    macro_rules! hammer {
        ($context:expr) => {
            on_threads(|number| {
                for round in 0..ROUNDS {
                    let data = noise::<u8>(number * ROUNDS + round, [9, 20_000][round % 2]);
                    let (dest, mut back) = (slots.slice(number * 20_000..).slice(..data.len()), data.clone());
                    $context.put(dest, &data, next);
                    $context.atomic_inc(tickets.at(0), next);
                    $context.quiet();
                    back.fill(0);
                    $context.nonblocking(|scope| scope.get(&mut back, dest, next));
                    assert_same(&back, &data, (number, round));
                }
            })
        };
    }
    hammer!(default);
    default.with_shared(|context| hammer!(context));
    assert_eq!(world.atomic_fetch(tickets.at(0), next) as usize, 2 * THREADS * ROUNDS);
    Ok(())
}

/// The teams have the same members, and each PE starts their threads in an order of its own.
fn threads_run_collectives_on_teams_of_their_own(world: &World) -> Result<()> {
    let (me, n_pes) = (world.my_pe(), world.n_pes());
    let teams = (0..THREADS).map(|number| Ok((number, world.split_strided(0, 1, n_pes)?.unwrap())));
    let mut teams = teams.collect::<Result<Vec<_>>>()?;
    teams.rotate_left(me % THREADS);
    thread::scope(|threads| {
        for (number, team) in teams {
            threads.spawn(move || {
                for len in [1, 9000, 60] {
                    let data = |pe| noise::<u16>(number * n_pes + pe, len + number);
                    let all = Vec::from_iter((0..n_pes).map(data)).concat();
                    assert_same(&team.collect(&data(me)), &all, (number, len));
                    let child = team.split_strided(n_pes - 1, -1, n_pes).unwrap().unwrap();
                    assert_eq!(child.sum(number + len), (number + len) * n_pes);
                    team.barrier();
                }
            });
        }
        assert_eq!(world.sum(1), n_pes);
    });
    Ok(())
}

fn a_blocked_thread_holds_up_no_other(world: &World) -> Result<()> {
    let (flag, lock, (next, _)) = (world.alloc::<u64>(1)?, world.new_lock()?, neighbours(world));
    let (default, guard) = (world.context(), (world.my_pe() == 0).then(|| lock.lock()));
    world.sync();
    thread::scope(|threads| {
        let waiter = threads.spawn(|| default.wait_until(flag.at(0), Cmp::Ne, 0));
        threads.spawn(|| drop(lock.lock()));
        assert_eq!((world.g(flag.at(0), next), world.sum(1)), (0, world.n_pes()));
        world.p(flag.at(0), 8, next);
        drop(guard);
        assert_eq!(waiter.join().unwrap(), 8);
    });
    Ok(())
}

fn only_one_thread_has_the_world(_: &World) -> Result<()> {
    assert!(thread::spawn(|| matches!(shmem::init(), Err(Error::WorldInUse))).join().unwrap());
    Ok(())
}
