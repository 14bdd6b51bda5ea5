//! Many short jobs, which end well or are cut short.

use crate::{rng, scaled};
use oxshmem_tests::{Layout, assert_same, noise, process};
use shmem::testing::Job;
use shmem::{Result, World};
use std::time::{Duration, Instant};
use std::{env, thread};

/// `full` jobs in each layout, each with its number of PEs and a seed.
fn jobs(full: usize) -> impl Iterator<Item = (Job, usize, u64)> {
    let mut rng = rng();
    let layouts = Layout::all().into_iter().filter(|layout| layout.suits(3));
    layouts.flat_map(move |layout| vec![layout; scaled(full)]).map(move |layout| {
        let n_pes = rng.usize(2..=5);
        (layout.job(n_pes).timeout(Duration::from_secs(60)), n_pes, rng.u64(..))
    })
}

/// Checked traffic between all PEs, and then traffic that nobody waits for. Its sizes differ between PEs,
/// so some finish while others still need them.
fn traffic(world: &World, seed: u64) -> Result<()> {
    const BLOCK: usize = 5000;
    let (me, n_pes) = (world.my_pe(), world.n_pes());
    let (data, count) = (world.alloc::<u64>(n_pes * BLOCK)?, world.alloc::<u64>(2)?);
    let mut rng = fastrand::Rng::with_seed(seed + me as u64);
    assert_eq!(world.sum(me), n_pes * (n_pes - 1) / 2);
    for pe in (0..n_pes).cycle().take(rng.usize(..3 * n_pes)) {
        let values = noise::<u64>(rng.usize(..9999), rng.usize(..=BLOCK));
        let (place, mut back) = (data.slice(me * BLOCK..).slice(..values.len()), vec![0; values.len()]);
        world.put(place, &values, pe);
        world.quiet();
        world.get(&mut back, place, pe);
        assert_same(&back, &values, pe);
    }
    for pe in 0..n_pes {
        world.put(data.slice(me * BLOCK..).slice(..BLOCK), &noise::<u64>(pe, BLOCK), pe);
        (0..rng.usize(..20)).for_each(|_| world.atomic_inc(count.at(0), pe));
        world.batch(|| world.atomic_xor(count.at(1), 1, pe));
    }
    Ok(())
}

#[test]
#[ignore = "a soak"]
fn jobs_with_traffic_up_to_the_end_exit_cleanly() {
    let before = process::descriptors().len();
    for (job, n_pes, seed) in jobs(1000) {
        let outcome = job.outcome(|world| {
            process::announce();
            process::assert_shares_no_named_memory();
            traffic(world, seed)?;
            // A third of the jobs end without a finalize.
            if seed % 3 == 0 {
                std::process::exit(0);
            }
            Ok(())
        });
        let Some(outcome) = outcome else { continue };
        assert!(outcome.status == 0 && outcome.stderr.is_empty(), "seed {seed}: {outcome}");
        assert_eq!(process::assert_gone(&outcome.stdout, Duration::ZERO), n_pes);
    }
    // The other tests' launches hold a few at any moment.
    assert!(process::descriptors().len() < before + 60, "the launcher leaks descriptors");
}

#[test]
#[ignore = "a soak"]
fn jobs_with_a_pe_killed_at_a_random_moment_end() {
    // The moments are spread over twice the time that start-up takes here.
    let start = Instant::now();
    jobs(1).next().unwrap().0.run(|_| Ok(()));
    let span = start.elapsed() * 2;

    let (mut while_starting, mut while_running) = (0, 0);
    for (job, n_pes, seed) in jobs(300) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (victim, delay) = (rng.usize(..n_pes).to_string(), span.mul_f64(rng.f64().powi(2)));
        let outcome = job.env("OXSHMEM_TEST_DELAY", &delay.as_micros().to_string()).outcome_of_main(|| {
            process::announce();
            if env::var("SHMEM_RANK").expect("the built-in launcher") == victim {
                let delay = Duration::from_micros(env::var("OXSHMEM_TEST_DELAY").unwrap().parse().unwrap());
                thread::spawn(move || {
                    thread::sleep(delay);
                    process::die()
                });
            }
            shmem::run(|world| {
                println!("running");
                (0..).try_for_each(|round| traffic(world, round))
            })
        });
        let Some(outcome) = outcome else { continue };
        // A process that holds RDMA resources can be so slow to die that its peers report it first.
        let says = |status, text: String| outcome.status == status && outcome.stderr.contains(&text);
        let named = says(137, format!("PE {victim} was killed by SIGKILL"))
            || says(1, format!("PE {victim} on ")) && outcome.stderr.contains(" is lost: ");
        assert!(named && outcome.stderr.lines().count() == 1, "{delay:?}: {outcome}");
        assert!(process::assert_gone(&outcome.stdout, Duration::ZERO) > 0);
        *if outcome.stdout.contains("running\n") { &mut while_running } else { &mut while_starting } += 1;
    }
    println!("{while_starting} were killed while starting, and {while_running} while running");
    assert!(while_starting > 0 && while_running > 0);
}
