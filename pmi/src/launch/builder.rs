//! The description of a launch, and starting one PE from it.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::io::FdFlags;
use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};
use rustix::thread::CpuSet;

use super::{Bind, default_pes, supervisor};
use crate::error::During;
use crate::{Error, Result};

/// A job to start on this machine.
#[derive(Clone, Debug)]
#[must_use]
pub struct Launch {
    program: OsString,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    pub(super) pes: Option<usize>,
    pub(super) bind: Bind,
    pub(super) tag_output: bool,
    pub(super) timeout: Option<Duration>,
    pub(super) capture: bool,
}

/// How a job ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// 0, or the first failure's status: 128 plus the number for a signal, and 124 for the timeout.
    pub status: i32,
    /// What the PEs wrote to standard output, if it was captured.
    pub stdout: Vec<u8>,
    /// What the PEs and the launcher wrote to standard error, if it was captured.
    pub stderr: Vec<u8>,
}

impl Launch {
    /// A job in which every PE runs `program`, which is looked for on `PATH`.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            program: program.as_ref().into(),
            args: Vec::new(),
            env: Vec::new(),
            pes: None,
            bind: Bind::default(),
            tag_output: false,
            timeout: None,
            capture: false,
        }
    }

    /// Adds arguments for the program.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// The number of PEs, in place of [`default_pes`].
    pub fn pes(self, pes: usize) -> Self {
        Self { pes: Some(pes), ..self }
    }

    /// Sets a variable for every PE, on top of this process's own.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Which cores each PE may use.
    pub fn bind(self, bind: Bind) -> Self {
        Self { bind, ..self }
    }

    /// Whether each line of output starts with its PE, as in `[3] `.
    pub fn tag_output(self, tag_output: bool) -> Self {
        Self { tag_output, ..self }
    }

    /// Ends the job after this long, saying what each PE was doing.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Collects the output in the [`Outcome`], and gives the PEs no input.
    ///
    /// Captured launches leave this process's signals and other children alone, so several can run at once.
    /// Any other launch takes over SIGINT, SIGTERM, SIGHUP, SIGQUIT and SIGUSR1 while it runs, and in the
    /// end kills every child that the process has gained meanwhile. After SIGINT it then dies of that signal.
    pub fn capture(self) -> Self {
        Self { capture: true, ..self }
    }

    /// Runs the job to its end. A job that fails is an [`Outcome`]; one that cannot start is an error.
    pub fn run(self) -> Result<Outcome> {
        match self.pes.unwrap_or_else(default_pes) {
            0 => Err(Error::NoPes),
            size => supervisor::run(&self, size),
        }
    }

    /// Starts one PE, which inherits `sockets` and dies with the calling thread.
    pub(super) fn spawn(
        &self,
        rank: usize,
        variables: &[(&str, String)],
        sockets: [BorrowedFd<'_>; 2],
        cores: Option<CpuSet>,
    ) -> Result<Child> {
        let mut command = Command::new(&self.program);
        command.args(&self.args).envs(self.env.iter().cloned()).envs(variables.iter().cloned());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        if rank != 0 || self.capture {
            command.stdin(Stdio::null());
        }
        // Other PEs stay in our group, where the terminal's input and Ctrl-Z reach them.
        if self.capture {
            command.process_group(0);
        }
        let (launcher, sockets) = (getpid(), sockets.map(|socket| socket.as_raw_fd()));
        let prepare = move || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            if getppid() != Some(launcher) {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            for socket in sockets {
                // SAFETY: the caller's borrow lasts until `spawn` returns, which is after the exec.
                rustix::io::fcntl_setfd(unsafe { BorrowedFd::borrow_raw(socket) }, FdFlags::empty())?;
            }
            Ok(cores.map_or(Ok(()), |cores| rustix::thread::sched_setaffinity(None, &cores))?)
        };
        // SAFETY: `prepare` makes only system calls, and neither allocates nor locks.
        match unsafe { command.pre_exec(prepare) }.spawn() {
            Err(source) if source.raw_os_error() != Some(libc::EMFILE) => {
                Err(Error::Spawn { program: self.program.to_string_lossy().into_owned(), source })
            }
            spawned => spawned.during("start so many PEs"),
        }
    }
}
