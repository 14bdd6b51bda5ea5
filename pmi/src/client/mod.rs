//! The PE's side of the launcher's key-value store, and finding out which kind there is.

mod pmi1;
mod pmix;

use std::env;
use std::time::Instant;

use crate::{Error, Result};

/// A key-value store shared by the PEs of a job.
pub trait Client: Send {
    fn rank(&self) -> usize;
    fn size(&self) -> usize;
    /// The requests made so far.
    fn calls(&self) -> usize;
    /// Publishes this PE's `value`, a word without spaces, and waits until every PE has published its own.
    /// Returns whether they all did so before the deadline.
    fn exchange(&mut self, name: &str, value: &str, deadline: Option<Instant>) -> Result<bool>;
    /// What `pe` published as `name`.
    fn get(&mut self, name: &str, pe: usize) -> Result<String>;
    /// No more values will be asked for.
    fn start_up_done(&mut self) {}
    /// Asks the launcher to end every PE.
    fn abort(&mut self, status: i32);
    /// Tells the launcher that the coming exit is meant.
    fn finalize(&mut self);
}

/// A variable that counts the processes a launcher has started, and how to make that launcher offer PMI.
const MUTE_LAUNCHERS: [(&str, &str); 5] = [
    ("SLURM_STEP_NUM_TASKS", "add --mpi=pmi2 or --mpi=pmix to srun"),
    ("OMPI_COMM_WORLD_SIZE", "use the mpirun of Open MPI 4 or later"),
    ("MV2_COMM_WORLD_SIZE", "use mpiexec.hydra"),
    ("FLUX_JOB_SIZE", "add -o pmi=simple to flux run"),
    ("PMI_SIZE", "use oshrun, mpiexec or srun --mpi=pmi2"),
];

enum Launcher {
    Descriptor(String),
    Port(String),
    Pmix,
    Mute(Error),
}

fn detect() -> Option<Launcher> {
    let mute = |&(variable, remedy): &(&'static str, &'static str)| {
        let value =
            env::var(variable).ok().filter(|value| value.parse().is_ok_and(|count: u64| count > 1))?;
        Some(Launcher::Mute(Error::UnsupportedLauncher { variable, value, remedy }))
    };
    (env::var("PMI_FD").ok().map(Launcher::Descriptor))
        .or_else(|| env::var("PMI_PORT").ok().map(Launcher::Port))
        .or_else(|| env::var_os("PMIX_RANK").map(|_| Launcher::Pmix))
        .or_else(|| MUTE_LAUNCHERS.iter().find_map(mute))
}

/// Whether a launcher started this process, even one that we cannot talk to.
pub fn launcher_present() -> bool {
    detect().is_some()
}

/// Whether that launcher is one that we cannot talk to.
pub fn launcher_is_mute() -> bool {
    matches!(detect(), Some(Launcher::Mute(_)))
}

/// Connects to the launcher, if there is one.
pub fn connect() -> Result<Option<Box<dyn Client>>> {
    Ok(Some(match detect() {
        None => return Ok(None),
        Some(Launcher::Descriptor(number)) => Box::new(pmi1::Pmi1::inherit(&number)?),
        Some(Launcher::Port(address)) => Box::new(pmi1::Pmi1::dial(&address)?),
        Some(Launcher::Pmix) => Box::new(pmix::Pmix::connect()?),
        Some(Launcher::Mute(error)) => return Err(error),
    }))
}
