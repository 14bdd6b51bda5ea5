//! The job's processes: learning how they end, and leaving none behind.

use std::io;
use std::process::Child;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::sync::{Arc, OnceLock};

use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

use crate::sys::{self, Bell};

/// How a PE ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Status(i32),
    Signal(i32),
}

/// Waits for `pid` to end without reaping it, so that its number stays ours to signal.
pub fn await_exit(pid: Pid) -> Exit {
    match retry_on_intr(|| process::waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)) {
        Ok(Some(end)) => {
            end.terminating_signal().map_or(Exit::Status(end.exit_status().unwrap_or(1)), Exit::Signal)
        }
        _ => Exit::Status(1),
    }
}

/// The PEs and their descendants. Dropping it kills and reaps them all.
pub struct Family {
    pub pes: Vec<Child>,
    /// The children that we had before we began to adopt orphans. With `None` we adopt none, and each PE
    /// leads a process group instead.
    elders: Option<Vec<Pid>>,
}

impl Family {
    pub fn new(adopt: bool) -> Self {
        if adopt {
            // Emulators refuse this. Only grandchildren that have lost their parent then escape.
            let _ = process::set_child_subreaper(Some(process::getpid()));
        }
        Self { pes: Vec::new(), elders: adopt.then(children) }
    }

    pub fn signal(&self, signal: Signal) {
        for pid in self.pes.iter().map(Pid::from_child) {
            if self.elders.is_none() {
                let _ = process::kill_process_group(pid, signal);
            }
            let _ = process::kill_process(pid, signal);
        }
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        for pe in &mut self.pes {
            let _ = pe.wait();
        }
        let Some(elders) = &self.elders else { return };
        // Each generation that dies leaves us the next.
        loop {
            let mut orphans = children();
            orphans.retain(|&pid| !elders.contains(&pid) && process::kill_process(pid, Signal::KILL).is_ok());
            if orphans.is_empty() {
                break;
            }
            for pid in orphans {
                let _ = retry_on_intr(|| process::waitpid(Some(pid), WaitOptions::empty()));
            }
        }
        let _ = process::set_child_subreaper(None);
    }
}

/// This process's children. Mostly there are none, which one system call tells.
fn children() -> Vec<Pid> {
    let any =
        process::waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT);
    let (Ok(_), Ok(entries)) = (any, std::fs::read_dir("/proc")) else { return Vec::new() };
    let child = |entry: std::fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        let parent: u32 =
            String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()?;
        (parent == std::process::id()).then_some(pid)
    };
    entries.flatten().filter_map(child).collect()
}

static BELL: OnceLock<Arc<Bell>> = OnceLock::new();
static INTERRUPT: AtomicI32 = AtomicI32::new(0);
static SURVEY: AtomicBool = AtomicBool::new(false);

/// The signals that the launcher has taken over. Dropping it gives them back.
pub struct Signals(Vec<i32>);

impl Signals {
    /// Returns the bell that a signal rings.
    pub fn claim() -> io::Result<(Self, Arc<Bell>)> {
        extern "C" fn on_signal(signal: i32) {
            if signal == libc::SIGUSR1 {
                SURVEY.store(true, Relaxed)
            } else {
                INTERRUPT.store(signal, Relaxed)
            }
            BELL.get().inspect(|bell| bell.ring());
        }
        let fresh = Bell::new()?;
        let bell = BELL.get_or_init(|| Arc::new(fresh)).clone();
        // An ignored SIGCHLD, which `exec` preserves, would throw the PEs' statuses away.
        // SAFETY: the second call puts back what the first found.
        unsafe {
            let before = libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            if before != libc::SIG_IGN {
                libc::signal(libc::SIGCHLD, before);
            }
        }
        let wanted = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGUSR1];
        Ok((Self(wanted.into_iter().filter(|&signal| sys::claim_signal(signal, on_signal)).collect()), bell))
    }

    /// A signal that asks for the job to end.
    pub fn interrupt(&self) -> Option<i32> {
        Some(INTERRUPT.swap(0, Relaxed)).filter(|&signal| signal != 0)
    }

    pub fn survey_wanted(&self) -> bool {
        SURVEY.swap(false, Relaxed)
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        for &signal in &self.0 {
            // SAFETY: this restores the default action, which is what `claim_signal` replaced.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
    }
}

pub fn signal_name(signal: i32) -> String {
    macro_rules! names {
        ($($name:ident)*) => {
            match signal {
                $(libc::$name => stringify!($name).into(),)*
                _ => format!("signal {signal}"),
            }
        };
    }
    names!(SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2 SIGPIPE SIGALRM SIGTERM SIGXCPU SIGXFSZ SIGSYS)
}
