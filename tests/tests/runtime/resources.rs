//! What a job costs in memory and addresses, and the largest things that it can do.

use crate::assert_says;
use oxshmem_tests::{Layout, assert_same, noise, process};
use shmem::testing::Job;
use shmem::{Error, Team, World};
use std::time::Duration;
use std::{fs, thread};

/// A gigabyte, where there are addresses for it.
const LARGE: usize = if usize::BITS == 64 { 1 << 30 } else { 1 << 28 };

/// This counts data alone: most of the code in this process is the tests'. `examples/tests` counts a whole PE.
#[test]
fn an_idle_pe_is_small_and_unused_heap_costs_nothing() {
    for job in Layout::jobs(3) {
        job.run(|world| {
            world.barrier_all();
            let data = || process::kib("RssAnon") + process::kib("RssShmem");
            let idle = data();
            assert!(idle < 2 << 10, "{idle} KiB");
            let array = world.alloc::<u8>(LARGE)?;
            world.p(array.at(LARGE - 1), 1, (world.my_pe() + 1) % 3);
            world.barrier_all();
            assert_eq!(array.at(LARGE - 1).read(), 1);
            assert!(data() < idle + 256, "{idle} KiB, then {}", data());
            process::assert_shares_no_named_memory();
            Ok(())
        });
    }
}

#[test]
fn a_large_array_gives_its_pages_back() {
    Job::new(1).run(|world| {
        let mut array = world.alloc::<u8>(64 << 20)?;
        world.lend(&mut array, |mine| mine.fill(1));
        assert!(process::kib("RssShmem") >= 64 << 10);
        drop(array);
        world.alloc::<u8>(1)?;
        assert!(process::kib("RssShmem") < 1 << 10);
        Ok(())
    });
}

/// PE 0 looks for scratch to reuse while PE 1 still has its teams, and must look again when it runs out.
#[test]
fn the_scratch_of_dropped_teams_is_always_reused() {
    // With their stages, these fill more than half of the smallest arena.
    const TEAMS: usize = if usize::BITS == 64 { 600 } else { 40 };
    Job::new(2).env("SHMEM_SYMMETRIC_SIZE", "2m").run(|world| {
        for _ in 0..2 {
            let mut teams = Vec::new();
            for _ in 0..TEAMS {
                let team = world.split_strided(0, 1, 2)?.unwrap();
                use_a_stage(&team, 1);
                teams.push(team);
            }
            teams.retain(|_| world.my_pe() == 1);
            let _last = world.split_strided(0, 1, 2)?;
            drop(teams);
            world.sync();
        }
        Ok(())
    });
}

/// Teams that fill the smallest arena. All but the last few thousand have stages.
fn fill_the_arena(world: &World) -> Vec<Team<'_>> {
    const STAGED: usize = if usize::BITS == 64 { 1010 } else { 58 };
    let mut teams = Vec::new();
    loop {
        match world.split_strided(0, 1, 2) {
            Ok(team) => teams.extend(team),
            Err(Error::TooManyTeams) => return teams,
            Err(error) => panic!("{error}"),
        }
        if teams.len() <= STAGED {
            use_a_stage(&teams[teams.len() - 1], 0);
        }
    }
}

fn use_a_stage(team: &Team, root: u8) {
    let mut data = [team.my_pe() as u8; 300];
    team.broadcast_in_place(&mut data, root.into());
    assert_eq!(data, [root; 300]);
}

/// PE 0 goes on to ask for room while PE 1 still has the teams.
fn drop_late(world: &World, teams: Vec<Team>) {
    thread::sleep(Duration::from_millis(100) * world.my_pe() as u32);
    drop(teams);
}

#[test]
fn a_split_that_found_no_room_works_once_teams_are_dropped() {
    Job::new(2).env("SHMEM_SYMMETRIC_SIZE", "2m").run(|world| {
        drop_late(world, fill_the_arena(world));
        use_a_stage(&world.split_strided(0, 1, 2)?.unwrap(), 0);
        Ok(())
    });
}

#[test]
fn a_stage_is_found_once_teams_are_dropped() {
    Job::new(2).env("SHMEM_SYMMETRIC_SIZE", "2m").run(|world| {
        let mut teams = fill_the_arena(world);
        let last = teams.pop().unwrap();
        drop_late(world, teams);
        use_a_stage(&last, 0);
        Ok(())
    });
}

#[test]
fn a_job_with_no_room_for_a_stage_says_what_to_do() {
    let outcome = Job::new(2).env("SHMEM_SYMMETRIC_SIZE", "2m").outcome(|world| {
        use_a_stage(fill_the_arena(world).last().unwrap(), 0);
        Ok(())
    });
    assert_says(outcome.as_ref(), 1, &["team scratch are used up", "destroy some teams"]);
}

/// This matters on 32-bit hosts, where all the heaps of a node share about 2 GiB of addresses.
#[test]
fn the_default_heap_fits_and_leaves_the_program_room() {
    for n_pes in [2, 9, 16] {
        Job::new(n_pes).run(|world| {
            let array = world.alloc::<u8>(32 << 20)?;
            let last = array.at(array.len() - 1);
            last.write(world.my_pe() as u8);
            world.sync();
            assert!((0..n_pes).all(|pe| usize::from(world.g(last, pe)) == pe));
            Vec::<u8>::new().try_reserve_exact(512 << 20).expect("there are addresses to spare");
            Ok(())
        });
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_small_dev_shm_changes_nothing() {
    let script = r#"mount -t tmpfs -o size=64k tmpfs /dev/shm && "$@" && test -z "$(ls -A /dev/shm)""#;
    if let Some(output) = process::rerun_under(&["unshare", "-rm", "sh", "-c", script, "sh"]) {
        return assert!(output.status.success(), "{output:?}");
    }
    Job::new(2).run(|world| {
        assert!(fs::read_to_string("/proc/mounts")?.contains("size=64k"));
        let array = world.alloc::<u8>(80 << 20)?;
        world.put(&array, &noise::<u8>(world.my_pe(), array.len()), 1 - world.my_pe());
        world.barrier_all();
        assert_same(&array.to_vec(), &noise(1 - world.my_pe(), array.len()), "the put");
        Ok(())
    });
}

#[test]
#[cfg(target_pointer_width = "64")]
#[ignore = "needs 9 GiB of memory"]
fn one_call_moves_more_bytes_than_32_bits_count() {
    const LENGTHS: [usize; 2] = [(1 << 31) + 8, (1 << 32) + 8];
    for job in Layout::jobs(2) {
        job.env("SHMEM_SYMMETRIC_SIZE", "5g").run(|world| {
            let array = world.alloc::<u8>(LENGTHS[1] + 1)?;
            let mut local = vec![0; array.len()];
            for (round, len) in LENGTHS.into_iter().enumerate().filter(|_| world.my_pe() == 0) {
                let marks = || (0..len).step_by(1_000_003).chain(len - 16..len);
                let mark = |at: usize| (at % 251 + round + 1) as u8;
                marks().for_each(|at| local[at] = mark(at));
                local[len] = 0xff;
                world.put(array.slice(..len), &local[..len], 1);
                world.quiet();
                assert!(marks().all(|at| world.g(array.at(at), 1) == mark(at)), "a put of {len} bytes");
                assert_eq!(world.g(array.at(len), 1), 0);
                marks().for_each(|at| local[at] = 0);
                world.get(&mut local[..len], array.slice(..len), 1);
                assert!(marks().all(|at| local[at] == mark(at)), "a get of {len} bytes");
                assert_eq!(std::mem::take(&mut local[len]), 0xff);
            }
            Ok(())
        });
    }
}
