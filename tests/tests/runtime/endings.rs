//! However one PE ends, the whole job ends soon, says why, and leaves nothing behind.
//!
//! These take their layout and launcher from the environment, as the suite does.

use crate::assert_says;
use oxshmem_tests::{Layout, noise, process};
use shmem::testing::{Job, Outcome};
use shmem::{Cmp, Error, World};
use std::time::Duration;
use std::{env, fs, hint, thread};

const PES: usize = 5;

fn has_foreign_launcher() -> bool {
    env::var_os("SHMEM_TEST_LAUNCHER").is_some()
}

/// `culprit` calls `end`, while the others wait, compute, transfer and queue for a lock. The job must be over
/// within a second. Under another launcher, every PE must be gone within two. That launcher's own exit does
/// not count: Open MPI's sleeps for up to two seconds between the signals that it sends to dead processes.
fn ended_by(job: Job, culprit: usize, end: impl FnOnce(&World)) -> Option<Outcome> {
    let vigil = process::Vigil::new();
    let outcome = vigil.over(job).env("RUST_BACKTRACE", "0").outcome(|world| {
        process::announce();
        process::Vigil::attend();
        let (data, lock, role) =
            (world.alloc::<u64>(50_000)?, world.new_lock()?, (world.my_pe() + PES - culprit) % PES);
        let _guard = (role == 0).then(|| lock.lock());
        print!("[unflushed]");
        world.barrier_all();
        match role {
            0 => {
                world.wait_until(data.at(1), Cmp::Ne, 0);
                eprintln!("ends at {}", process::now().as_millis());
                end(world);
            }
            1 => loop {
                hint::black_box(data.at(0).read());
                thread::yield_now();
            },
            2 => loop {
                world.put(&data, &noise::<u64>(1, data.len()), culprit);
                world.atomic_fetch_inc(data.at(0), culprit);
            },
            3 => drop(lock.lock()),
            _ => world.barrier_all(),
        }
        Ok(())
    })?;
    let start = outcome.stderr.lines().find_map(|line| line.strip_prefix("ends at ")?.parse().ok());
    let over = if has_foreign_launcher() { vigil.last_exit(PES) } else { process::now() };
    let took = over - Duration::from_millis(start.unwrap_or_else(|| panic!("{outcome}")));
    assert!(took < Duration::from_secs(1 + u64::from(has_foreign_launcher())), "took {took:?}: {outcome}");
    assert_eq!(process::assert_gone(&outcome.stdout.replace("[unflushed]", ""), Duration::from_secs(1)), PES);
    Some(outcome)
}

#[test]
fn global_exit_keeps_its_status_and_flushes_every_pe() {
    for (job, culprit, status) in Layout::jobs(PES).flat_map(|job| [(job.clone(), 0, 0), (job, 3, 42)]) {
        let Some(outcome) = ended_by(job, culprit, |world| world.global_exit(status)) else { continue };
        assert!(outcome.status == status && !outcome.stderr.contains("oxshmem"), "{outcome}");
        assert_eq!(outcome.stdout.matches("[unflushed]").count(), PES, "{outcome}");
    }
}

#[test]
fn a_panic_on_any_thread_ends_the_job_and_names_the_pe() {
    for job in Layout::jobs(PES) {
        let outcome = ended_by(job.clone(), 2, |_| panic!("the mesh is torn"));
        assert_says(outcome.as_ref(), 101, &["PE 2 on ", file!(), "the mesh is torn"]);
        let outcome = ended_by(job, 0, |_| drop(thread::spawn(|| panic!("in a worker")).join()));
        assert_says(outcome.as_ref(), 101, &["PE 0 on ", "in a worker"]);
    }
}

#[test]
fn an_error_or_a_failing_exit_ends_the_job_and_names_the_pe() {
    for job in Layout::jobs(PES) {
        let outcome = job.clone().outcome(|world| match world.my_pe() {
            4 => Err(Error::Other("no input".into())),
            _ => world.alloc::<u8>(1).map(drop),
        });
        assert_says(outcome.as_ref(), 1, &["PE 4 on ", "no input"]);
        let outcome = ended_by(job, 1, |_| std::process::exit(9));
        assert_says(outcome.as_ref(), 9, &["PE 1 on ", "status 9"]);
    }
}

#[test]
fn a_killed_pe_ends_the_job_and_is_named() {
    for (job, culprit) in Layout::jobs(PES).flat_map(|job| [(job.clone(), 0), (job, 3)]) {
        let Some(outcome) = ended_by(job, culprit, |_| process::die()) else { continue };
        if !has_foreign_launcher() {
            assert_says(Some(&outcome), 137, &[&format!("PE {culprit} was killed by SIGKILL")]);
        } else if !outcome.stdout.contains("BAD TERMINATION") {
            // Hydra may kill every PE before one can speak, and then reports the death itself.
            assert_ne!(outcome.status, 0);
            assert_says(Some(&outcome), outcome.status, &[&format!("PE {culprit} on ")]);
        }
    }
}

#[test]
fn the_runtime_starts_again_with_an_empty_heap() {
    for job in Layout::jobs(3) {
        let outcome = job.env("SHMEM_SYMMETRIC_SIZE", "4m").outcome_of_main(|| {
            for round in 1..=3 {
                let world = shmem::init()?;
                Layout::assert_in_force(&world);
                let (array, next) = (world.alloc::<usize>(1 << 18)?, (world.my_pe() + 1) % 3);
                assert_eq!(world.atomic_swap(array.at(1000), round, next), 0);
                assert_eq!(world.split_strided(2, -1, 3)?.unwrap().sum(round), 3 * round);
                // Neither the leak nor the put under way may reach the next round.
                world.p(array.at(1000), round, next);
                std::mem::forget(array);
                drop(world);
                assert!(!shmem::raw::is_initialized());
            }
            println!("three rounds");
            Ok(())
        });
        let Some(outcome) = outcome else { continue };
        assert!(outcome.status == 0 && outcome.stdout.matches("three rounds").count() == 3, "{outcome}");
    }
}

/// A program may reset its globals between a finalize and an init, and put to another PE's right after.
#[test]
fn a_later_init_waits_for_every_pe_as_the_first_does() {
    let outcome = Job::new(2).outcome_of_main(|| {
        let pe = shmem::init()?.my_pe();
        thread::sleep(Duration::from_millis(100 * pe as u64));
        let (entered, world, left) = (process::now(), shmem::init()?, process::now());
        assert!(world.max(entered.as_micros() as u64) <= left.as_micros() as u64);
        Ok(())
    });
    outcome.inspect(|outcome| assert_eq!(outcome.status, 0, "{outcome}"));
}

#[test]
fn a_killed_launcher_takes_running_pes_along() {
    const LIST: &str = "OXSHMEM_TEST_PID_LIST";
    let list = format!("{}/pids-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    let wrapper = ["env", "-u", "SHMEM_TEST_LAUNCHER", &format!("{LIST}={list}")];
    if let Some(output) = process::rerun_under(&wrapper) {
        let pids = fs::read_to_string(&list).unwrap();
        fs::remove_file(list).unwrap();
        assert_eq!((output.status.code(), process::assert_gone(&pids, Duration::from_secs(1))), (None, 3));
        return;
    }
    Layout::Tcp(2).job(3).run(|world| {
        let pids = world.collect(&[std::process::id()]);
        if world.my_pe() == 0 {
            fs::write(
                env::var(LIST).unwrap(),
                String::from_iter(pids.iter().map(|pid| format!("pid {pid}\n"))),
            )?;
            // SAFETY: it only signals the launcher, which is the second run of this test.
            unsafe { libc::kill(libc::getppid(), libc::SIGKILL) };
        }
        (0..100_000).for_each(|_| (world.barrier_all(), thread::sleep(Duration::from_millis(1))).0);
        Ok(())
    });
}
