//! The whole Rust API, checked against models on any layout.
//!
//! Starting a process is slow under emulation, so one job runs every check. `docs/testing.md` lists the
//! variables that choose the layout, the PE counts and the checks.

/// Lists a module's checks.
macro_rules! checks {
    ($($check:ident),* $(,)?) => {
        pub const CHECKS: &[crate::Check] = &[$((concat!(module_path!(), "::", stringify!($check)), $check)),*];
    };
}

mod aggregate;
mod atomics;
mod buffers;
mod collectives;
mod locks;
mod memory;
mod ordering;
mod reductions;
mod sessions;
mod teams;
mod threads;
mod transfers;
mod waits;

use oxshmem_tests::Layout;
use shmem::{Context, World};
use std::env;
use std::time::{Duration, Instant};

/// A name, and a collective function that leaves no operation under way.
type Check = (&'static str, fn(&World) -> shmem::Result<()>);

/// Transfers come first, while the heap is small enough for their segment edges to be cheap to reach.
const TOPICS: &[&[Check]] = &[
    transfers::CHECKS,
    ordering::CHECKS,
    atomics::CHECKS,
    sessions::CHECKS,
    waits::CHECKS,
    locks::CHECKS,
    collectives::CHECKS,
    reductions::CHECKS,
    teams::CHECKS,
    threads::CHECKS,
    aggregate::CHECKS,
    memory::CHECKS,
];

/// The next PE and the previous one, in a ring.
fn neighbours<K>(context: &Context<K>) -> (usize, usize) {
    let (me, n_pes) = (context.my_pe(), context.n_pes());
    ((me + 1) % n_pes, (me + n_pes - 1) % n_pes)
}

fn run_checks(world: &World) -> shmem::Result<()> {
    Layout::assert_in_force(world);
    let filter = env::var("OXSHMEM_TEST_CHECKS").unwrap_or_default();
    let chosen = Vec::from_iter(TOPICS.concat().into_iter().filter(|(name, _)| name.contains(&filter)));
    assert!(!chosen.is_empty(), "no check has {filter:?} in its name");
    let start = Instant::now();
    for (name, check) in chosen {
        if world.my_pe() == 0 {
            println!("{:8.3} s  {name}", start.elapsed().as_secs_f64());
        }
        check(world)?;
        world.barrier_all();
    }
    Ok(())
}

#[test]
fn every_check_passes() {
    let counts = env::var("OXSHMEM_TEST_PES").unwrap_or("1,2,3,4,7".to_owned());
    for layout in Layout::all() {
        let counts = counts.split(',').map(|count| count.trim().parse().expect("a list of PE counts"));
        for n_pes in counts.filter(|&n_pes| layout.suits(n_pes)) {
            let job = layout.job(n_pes).timeout(Duration::from_secs(300));
            if let Some(outcome) = job.outcome(|world| run_checks(world).map(|()| println!("all passed"))) {
                println!("{n_pes} PEs, {layout:?}: {outcome}");
                assert_eq!((outcome.status, outcome.stdout.matches("all passed").count()), (0, n_pes));
            }
        }
    }
}
