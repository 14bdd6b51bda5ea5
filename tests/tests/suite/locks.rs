//! Locks exclude, publish their holder's puts, and serve in order of arrival.

use shmem::{Result, World};
use std::thread;

checks![counts_under_locks_are_exact, a_held_lock_refuses_every_try, waiters_are_served_as_they_arrived];

fn counts_under_locks_are_exact(world: &World) -> Result<()> {
    const TURNS: usize = 6;
    let (locks, counts) = ([world.new_lock()?, world.new_lock()?], world.alloc::<usize>(2)?);
    let (context, last) = (world.context(), world.n_pes() - 1);
    let count = || {
        for turn in 0..2 * TURNS {
            let (lock, count, home) = (&locks[turn % 2], counts.at(turn % 2), turn % 2 * last);
            let _guard = lock.try_lock().unwrap_or_else(|| lock.lock());
            context.p(count, context.g(count, home) + 1, home);
        }
    };
    thread::scope(|threads| {
        threads.spawn(count);
        count();
    });
    world.sync();
    assert_eq!([world.g(counts.at(0), 0), world.g(counts.at(1), last)], [2 * TURNS * world.n_pes(); 2]);
    Ok(())
}

fn a_held_lock_refuses_every_try(world: &World) -> Result<()> {
    let (lock, other) = (world.new_lock()?, world.new_lock()?);
    for holder in [0, world.n_pes() - 1] {
        let guard = (world.my_pe() == holder).then(|| lock.try_lock().expect("the lock is free"));
        world.sync();
        assert!(lock.try_lock().is_none());
        drop(other.lock());
        world.sync();
        drop(guard);
        world.barrier_all();
    }
    Ok(())
}

/// The last PE holds the lock while the others queue, from the highest down. Each asks only when the lock's
/// word shows that the one before it has, so the order does not rest on timing.
fn waiters_are_served_as_they_arrived(world: &World) -> Result<()> {
    use shmem::raw::{self, Site, Width};
    let (me, n_pes, served) = (world.my_pe(), world.n_pes(), world.alloc::<usize>(1)?);
    let (context, place) = (raw::context("test"), n_pes - 1 - me);
    macro_rules! check {
        ($int:ty) => {{
            let (word, width) = (world.alloc::<$int>(1)?, Width::of::<$int>());
            let at = world.ptr(&word, me).unwrap().addr() - context.fabric().own_window().addr();
            let wait_for_tickets = |drawn: usize| {
                while (0..n_pes).all(|pe| world.atomic_fetch(word.at(0), pe) as usize != drawn) {
                    thread::yield_now();
                }
            };
            if place > 0 {
                wait_for_tickets(place);
            }
            // SAFETY: this is the default context, and the word is symmetric and zero.
            unsafe { raw::lock::set(context, Site::here("set"), at, width) };
            if place == 0 {
                wait_for_tickets(n_pes);
            }
            assert_eq!(world.atomic_fetch_inc(served.at(0), 0) % n_pes, place);
            // SAFETY: as above.
            unsafe { raw::lock::clear(context, "clear", at, width) };
            world.barrier_all();
        }};
    }
    check!(u32);
    check!(u64);
    Ok(())
}
