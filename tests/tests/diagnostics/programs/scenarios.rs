//! Programs that go wrong, or only seem to. `scenarios.c` has the same ones. They run on four PEs.

use shmem::{Cmp, Result, World};
use std::time::Duration;
use std::{env, hint, process, thread};

/// Longer than it takes to find that a job is stuck.
const SLOW: Duration = Duration::from_secs(3);

fn main() -> Result<()> {
    let scenario = env::args().nth(1).expect("a scenario is named");
    for _ in 0..if scenario == "repeats" { 3 } else { 1 } {
        shmem::run(|world| play(&scenario, world))?;
    }
    Ok(())
}

fn play(scenario: &str, world: &World) -> Result<()> {
    let (me, odd) = (world.my_pe(), world.my_pe() == 2);
    let (words, lock) = (world.alloc::<i64>(1024)?, world.new_lock()?);
    let (flag, mut data) = (words.at(1), [0i64; 4]);
    let evens = world.split_strided(0, 2, 2)?;
    let put_to_next = |len: usize| world.put(words.slice(..len), &[7; 1024][..len], (me + 1) % 4);
    match scenario {
        "kind" if odd => world.barrier_all(),
        "kind" => world.broadcast_in_place(&mut data, 0),
        "size" => world.broadcast_in_place(&mut data[..if odd { 2 } else { 4 }], 0),
        "root" => world.broadcast_in_place(&mut data, odd.into()),
        "type" if odd => _ = world.sum(1.0f64),
        "operator" if odd => _ = world.max(1i64),
        "type" | "operator" => _ = world.sum(1i64),
        "allocation" => _ = world.alloc::<u8>(if odd { 2000 } else { 1000 })?,
        "team-kind" => evens.iter().for_each(|team| if odd { team.sync() } else { _ = team.sum(1i64) }),

        "skips-barrier" | "returns-before-barrier" if !odd => world.barrier_all(),
        "returns-before-barrier" | "all-return" => process::exit(0),
        "leaves-team" if !odd => evens.iter().for_each(|team| team.sync()),
        "leaves-waiters" if !odd => _ = world.wait_until(flag, Cmp::Eq, 5),
        "leaves-lock" => {
            std::mem::forget(odd.then(|| lock.lock()));
            world.barrier_all();
            drop((!odd).then(|| lock.lock()));
        }
        "skips-barrier" | "leaves-team" | "leaves-waiters" => {}
        "crossed-teams" if odd => evens.iter().for_each(|team| team.sync()),
        "crossed-teams" => world.barrier_all(),
        "barrier-under-lock" => {
            let _guard = lock.lock();
            world.barrier_all();
        }
        "lost-signal" if odd => _ = world.wait_until(flag, Cmp::Eq, 5),
        "computes" if odd => {
            println!("{}", process::id());
            thread::sleep(100 * SLOW);
        }
        "lost-signal" | "computes" => world.barrier_all(),

        "slow" if odd => thread::sleep(SLOW),
        "slow" => {}
        "slow-thread" if odd => thread::scope(|threads| {
            let context = world.context();
            threads.spawn(move || {
                thread::sleep(SLOW);
                (0..4).for_each(|pe| context.atomic_set(flag, 5, pe));
            });
            world.wait_until(flag, Cmp::Eq, 5);
        }),
        "slow-thread" if me != 0 => _ = world.wait_until(flag, Cmp::Eq, 5),
        "slow-thread" => {}
        "all-fail" => world.p(flag, 1, hint::black_box(9)),

        "ring" => {
            (0..=me).for_each(|_| put_to_next(1024));
            thread::sleep(Duration::from_millis(if odd { 300 } else { 0 }));
            world.barrier_all();
            drop(lock.lock());
        }
        "repeats" => put_to_next(1),
        "many-calls" => (0..if odd { 100_000 } else { 0 }).for_each(|_| world.p(flag, 1, me)),
        "threads" => {
            let (context, both) = (world.context(), &std::sync::Barrier::new(2));
            let work = move || {
                context.p(flag, 1, me);
                both.wait();
            };
            for _ in 0..10 {
                let pair =
                    thread::scope(|threads| [(); 2].map(|()| threads.spawn(work)).map(|one| one.join()));
                assert!(pair.iter().all(|ended| ended.is_ok()));
            }
        }
        _ => panic!("there is no scenario {scenario}"),
    }
    Ok(())
}
