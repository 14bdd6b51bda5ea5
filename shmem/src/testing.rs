//! Jobs of several processes inside a plain `#[test]`.
//!
//! ```no_run
//! #[test]
//! fn every_pe_is_counted() {
//!     shmem::testing::run(3, |world| {
//!         assert_eq!(world.sum(1), 3);
//!         Ok(())
//!     });
//! }
//! # fn main() {}
//! ```
//!
//! Each PE is a copy of the test binary that runs the same test, as far as the same call. So call these
//! on the test's own thread, and reach them the same way each time. `SHMEM_` variables pass through to the
//! PEs, and `SHMEM_TEST_LAUNCHER` names a launcher to use, such as `srun --mpi=pmi2`.

use crate::{Result, World, raw};
use pmi::launch::{Bind, Launch};
use std::cell::Cell;
use std::process::{self, Command, Stdio};
use std::time::Duration;
use std::{env, fmt, thread};

/// Tells a copy of the test binary which of the test's jobs it is a PE of.
const WHICH_JOB: &str = "OXSHMEM_TEST_JOB";
/// What each PE prints when its program has returned.
const FINISHED: &str = "oxshmem test PE finished";

/// Runs `program` on `n_pes` PEs. It panics, with the job's output, unless all of them finish.
#[track_caller]
pub fn run(n_pes: usize, program: impl FnOnce(&World) -> Result<()>) {
    Job::new(n_pes).run(program);
}

/// A test job with settings of its own.
#[must_use]
#[derive(Clone, Debug)]
pub struct Job {
    n_pes: usize,
    variables: Vec<(String, String)>,
    timeout: Duration,
}

/// How a test job ended.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// The job's exit status.
    pub status: i32,
    /// Its standard output, with the test harness's lines in it.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "status {}\n--- stdout\n{}--- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}

impl Job {
    /// A job of `n_pes`, with two minutes to run.
    pub fn new(n_pes: usize) -> Job {
        Job { n_pes, variables: Vec::new(), timeout: Duration::from_secs(120) }
    }

    /// Sets a variable for the PEs.
    pub fn env(mut self, name: &str, value: &str) -> Job {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Ends the job after this long, with status 124.
    pub fn timeout(self, timeout: Duration) -> Job {
        Job { timeout, ..self }
    }

    /// Runs `program` on each PE. It panics, with the job's output, unless all of them finish.
    #[track_caller]
    pub fn run(self, program: impl FnOnce(&World) -> Result<()>) {
        let n_pes = self.n_pes;
        if let Some(outcome) = self.outcome(program) {
            let finished = outcome.stdout.matches(FINISHED).count();
            assert!(
                outcome.status == 0 && finished == n_pes,
                "{finished} of {n_pes} PEs finished; {outcome}"
            );
        }
    }

    /// Runs `program` on each PE, and returns how the job ended. A PE of one of the test's later jobs
    /// passes through here too, and gets `None`.
    pub fn outcome(self, program: impl FnOnce(&World) -> Result<()>) -> Option<Outcome> {
        self.outcome_of_main(|| crate::run(program))
    }

    /// As [`Job::outcome`], for a program that calls [`init`](crate::init) itself.
    pub fn outcome_of_main(self, main: impl FnOnce() -> Result<()>) -> Option<Outcome> {
        thread_local!(static JOBS: Cell<usize> = const { Cell::new(0) });
        let number = JOBS.replace(JOBS.get() + 1).to_string();
        match env::var(WHICH_JOB) {
            Err(_) => Some(self.env(WHICH_JOB, &number).launch().expect("the job starts")),
            Ok(wanted) if wanted != number => None,
            Ok(_) => {
                // The harness's main thread only waits for this one.
                raw::status::add_bystanders(1);
                main().unwrap_or_else(|error| raw::fail(&error.to_string()));
                println!("{FINISHED}");
                process::exit(0)
            }
        }
    }

    fn launch(self) -> Result<Outcome> {
        let (program, thread) = (env::current_exe()?, thread::current());
        let test = thread.name().expect("a test's thread has its name");
        let args = [test, "--exact", "--include-ignored", "--nocapture", "--quiet"];
        let (status, stdout, stderr) = match env::var("SHMEM_TEST_LAUNCHER") {
            Ok(launcher) => {
                let mut command = Command::new("timeout");
                command
                    .args(["-k", "5", &self.timeout.as_secs_f64().to_string()])
                    .args(launcher.split_whitespace());
                command.args(["-n", &self.n_pes.to_string()]).arg(program).args(args);
                let output = command.envs(self.variables).stdin(Stdio::null()).output()?;
                (output.status.code().unwrap_or(-1), output.stdout, output.stderr)
            }
            Err(_) => {
                // Tests run side by side, and would all be bound to the first cores.
                let launch =
                    Launch::new(program).args(args).pes(self.n_pes).bind(Bind::None).timeout(self.timeout);
                let outcome = self
                    .variables
                    .iter()
                    .fold(launch, |launch, (name, value)| launch.env(name, value))
                    .capture()
                    .run()?;
                (outcome.status, outcome.stdout, outcome.stderr)
            }
        };
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        Ok(Outcome { status, stdout: text(stdout), stderr: text(stderr) })
    }
}
