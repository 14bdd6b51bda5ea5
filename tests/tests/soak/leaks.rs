//! Memory and descriptors stay flat.

use crate::scaled;
use oxshmem_tests::{Layout, process};
use shmem::{Result, Signal, World};
use std::time::Duration;

/// Runs `work` for `0..count`, after a warm-up in which connections open and queues reach their size.
fn assert_flat(world: &World, count: usize, work: impl Fn(usize) -> Result<()>) -> Result<()> {
    let held_after = |count| {
        (0..count).try_for_each(&work)?;
        world.barrier_all();
        Result::<_>::Ok((process::kib("RssAnon") + process::kib("RssShmem"), process::descriptors().len()))
    };
    let (before, after) = (held_after((count / 5).max(100))?, held_after(count)?);
    println!("KiB and descriptors: {before:?}, then {after:?}");
    assert!(
        after.0 < before.0 + 512 && after.1 <= before.1,
        "KiB and descriptors: {before:?}, then {after:?}"
    );
    Ok(())
}

fn run(program: impl Fn(&World) -> Result<()>) {
    for job in Layout::jobs(3) {
        job.timeout(Duration::from_secs(3600)).run(|world| {
            Layout::assert_in_force(world);
            program(world)
        });
    }
}

#[test]
#[ignore = "a soak"]
fn over_a_million_operations() {
    run(|world| {
        let (data, words, me) = (world.alloc::<u8>(3000)?, world.alloc::<u64>(2)?, world.my_pe());
        let (block, narrow) = (data.slice(me * 1000..).slice(..1000), world.alloc::<u32>(1)?);
        // Each round is a hundred operations on each PE.
        assert_flat(world, scaled(10_000), |round| {
            let (pe, value, mut back) = (round % 3, round as u8, [0; 1000]);
            for i in 0..19 {
                world.p(block.at(i), value, pe);
                world.atomic_add(words.at(0), 1, pe);
                world.atomic_xor(narrow.at(0), 1, pe);
                world.iput(block, &[value; 4], 3, 1, 4, pe);
                world.put_signal(block, &[value; 1000], words.at(1), Signal::Add(1), pe);
            }
            world.quiet();
            world.get(&mut back, block, pe);
            assert!(back == [value; 1000] && world.atomic_fetch_inc(words.at(0), pe) >= 19);
            world.broadcast_in_place(&mut back, pe);
            assert_eq!(world.sum(round), 3 * round);
            Ok(())
        })
    });
}

#[test]
#[ignore = "a soak"]
fn over_ten_thousand_teams_contexts_and_arrays() {
    run(|world| {
        assert_flat(world, scaled(10_000), |cycle| {
            let (array, team) =
                (world.alloc::<usize>(1 + cycle % 50)?, world.split_strided(2, -1, 3)?.unwrap());
            let next = (team.my_pe() + 1) % 3;
            team.with_private(|context| context.atomic_add(array.at(0), cycle, next));
            team.with_shared(|context| context.atomic_inc(array.at(0), next));
            // Large enough to need the team's stage.
            let mut data = [cycle; 100];
            team.reduce_in_place(shmem::op::Sum, &mut data);
            assert_eq!((data[99], array.at(0).read()), (3 * cycle, cycle + 1));
            Ok(())
        })
    });
}
