//! Making and freeing things, up to a whole job.

use crate::{Bench, Timing};
use pmi::launch::Launch;
use rustix::process::getppid;
use rustix::thread::{sched_getaffinity, sched_setaffinity};
use shmem::Result;
use std::{env, io, thread};

/// The option with which this program only joins a job and leaves it.
pub const EMPTY_JOB: &str = "empty-job";

/// Times a collective that says whether it worked.
fn succeeding(bench: &Bench, call: impl Fn() -> bool) -> Result<Timing> {
    bench.together(|batch| {
        let mut successes = 0;
        batch.time(|_| successes += usize::from(call()));
        batch.expect(successes == batch.calls);
    })
}

/// Allocates a zeroed array, and drops it.
pub fn alloc(bench: &Bench, bytes: usize) -> Result<Timing> {
    // A size that does not fit is an error of its own, not a wrong result.
    bench.world.alloc::<u8>(bytes)?;
    succeeding(bench, || bench.world.alloc::<u8>(bytes).is_ok())
}

/// Makes a team of all PEs in reverse order, and drops it.
pub fn split_strided(bench: &Bench, _: usize) -> Result<Timing> {
    succeeding(bench, || {
        let team = bench.world.split_strided(bench.peer, -1, bench.pes);
        matches!(team, Ok(Some(team)) if team.my_pe() == bench.peer - bench.me)
    })
}

/// Makes rows of two PEs and their columns, and drops them.
pub fn split_2d(bench: &Bench, _: usize) -> Result<Timing> {
    let place = (bench.me % 2, bench.me / 2);
    succeeding(bench, || {
        bench.world.split_2d(2).is_ok_and(|(row, column)| (row.my_pe(), column.my_pe()) == place)
    })
}

/// PE 0 starts an empty job of as many PEs as its node has, and waits for it to end.
pub fn start_up(bench: &Bench, _: usize) -> Result<Timing> {
    let job = Launch::new(env::current_exe()?).args([format!("--{EMPTY_JOB}")]).capture();
    let job = job.pes(bench.world.shared().n_pes());
    // A PE may be bound to one core, so a thread with its launcher's cores starts the job.
    let cores = sched_getaffinity(getppid()).map_err(io::Error::from)?;
    bench.alone(|batch| {
        let launch = || {
            let mut successes = 0;
            batch.expect(sched_setaffinity(None, &cores).is_ok());
            batch.time(|_| successes += usize::from(job.clone().run().is_ok_and(|ended| ended.status == 0)));
            batch.expect(successes == batch.calls);
        };
        thread::scope(|threads| _ = threads.spawn(launch));
    })
}
