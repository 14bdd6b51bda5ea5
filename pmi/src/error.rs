//! What can go wrong while joining or launching a job.

use std::io;

use rustix::process::{Resource, getrlimit};

/// The result of joining or launching.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job could not be joined or launched.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A launcher started several processes and gave them no way to meet.
    #[error("{variable}={value} shows a launcher that offers neither PMI-1 nor PMIx; {remedy}")]
    UnsupportedLauncher {
        /// The variable that gave the launcher away.
        variable: &'static str,
        /// Its value.
        value: String,
        /// How to start the job instead.
        remedy: &'static str,
    },
    /// The launcher refused a request, or its answer or environment makes no sense.
    #[error("cannot talk to the launcher: {0}")]
    Launcher(String),
    /// [`Joining::join`](crate::Joining::join) ran before in this process.
    #[error("this process has already joined its job")]
    AlreadyJoined,
    /// Two PEs differ in word size or byte order.
    #[error("PE 0 is {first} but PE {pe} is {other}; build every PE for one architecture")]
    MixedArchitectures {
        /// What PE 0 is.
        first: String,
        /// The lowest PE that differs.
        pe: usize,
        /// What that PE is.
        other: String,
    },
    /// The choice of interface is malformed or matches nothing.
    #[error("SHMEM_TCP_INTERFACE={choice} {problem}; give interface names or subnets, out of: {available}")]
    Interface {
        /// The list as given.
        choice: String,
        /// What is wrong with it.
        problem: String,
        /// This host's interfaces.
        available: String,
    },
    /// Another PE died or could not be reached during start-up.
    #[error("lost PE {pe} on {host} during start-up: {why}")]
    Lost {
        /// That PE.
        pe: usize,
        /// Its host.
        host: String,
        /// How it showed.
        why: String,
    },
    /// Some PE has not reached start-up, under a launcher that does not report why.
    #[error(
        "not every PE has joined the job after {0:?}; one has ended before init, or is slow and needs a \
         larger SHMEM_LINK_TIMEOUT"
    )]
    Incomplete(std::time::Duration),
    /// The PEs did not make the same start-up calls.
    #[error("the PEs disagree during start-up ({0}); run the same build of oxshmem on every PE")]
    Disagreement(&'static str),
    /// A launch of zero PEs.
    #[error("a job needs at least 1 PE, not 0")]
    NoPes,
    /// The program could not be executed.
    #[error("cannot start {program}: {source}")]
    Spawn {
        /// The program as given.
        program: String,
        /// The system's reason.
        source: io::Error,
    },
    /// The process ran out of file descriptors.
    #[error("cannot {step}: the limit of {limit} open files is reached; raise it with `ulimit -n`")]
    Descriptors {
        /// What was being done.
        step: &'static str,
        /// The limit in force.
        limit: u64,
    },
    /// A system call failed.
    #[error("cannot {step}: {source}")]
    Io {
        /// What was being done.
        step: &'static str,
        /// The system's reason.
        source: io::Error,
    },
}

/// Names the step that a system call belongs to.
pub(crate) trait During<T> {
    fn during(self, step: &'static str) -> Result<T>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, step: &'static str) -> Result<T> {
        self.map_err(|source| match source.into() {
            source if source.raw_os_error() == Some(libc::EMFILE) => {
                Error::Descriptors { step, limit: getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) }
            }
            source => Error::Io { step, source },
        })
    }
}
