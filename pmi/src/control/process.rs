//! The job as this process holds it: the state that all threads share, and the hooks for exit, fork and
//! the survey signal.

use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::JoinHandle;

use super::ending::Ending;
use super::engine::Control;
use super::link::Link;
use crate::client::{self, Client};
use crate::hotline::Hotline;
use crate::sys::{self, Bell};
use crate::{Error, Hosts, Result, Status};

type Launcher = Option<Box<dyn Client>>;

/// The process that began to join, or 0.
static JOINER: AtomicU32 = AtomicU32::new(0);
static LAUNCHER: Mutex<Launcher> = Mutex::new(None);
/// On the heap, because a forked child's handler may run while it still shares its parent's globals.
static PROCESS: OnceLock<Box<Process>> = OnceLock::new();

/// A job must still be able to end after a panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Connects to the launcher, once in a process's life.
pub fn claim() -> Result<MutexGuard<'static, Launcher>> {
    JOINER.compare_exchange(0, std::process::id(), Relaxed, Relaxed).map_err(|_| Error::AlreadyJoined)?;
    // From here on, programs that this one starts inherit none of the launcher's sockets.
    Hotline::inherited();
    let mut launcher = lock(&LAUNCHER);
    *launcher = client::connect()?;
    // SAFETY: the handler is a plain function, and the C library runs it before unloading this code.
    unsafe { libc::atexit(finalize_at_exit) };
    Ok(launcher)
}

extern "C" fn finalize_at_exit() {
    if let Some(process) = Process::current() {
        process.retire_thread();
    }
    part_with_launcher(|client| client.finalize());
}

/// Whether this process, or one that it was forked from, has begun to join.
pub fn is_claimed() -> bool {
    JOINER.load(Relaxed) != 0
}

/// Whether this is a forked child of a PE.
pub fn is_forked() -> bool {
    ![0, std::process::id()].contains(&JOINER.load(Relaxed))
}

/// Makes the last request of the launcher, unless that is done or another thread is talking to it.
pub fn part_with_launcher(request: impl FnOnce(&mut dyn Client)) {
    if !is_forked()
        && let Some(mut client) = LAUNCHER.try_lock().ok().and_then(|mut launcher| launcher.take())
    {
        request(&mut *client);
    }
}

/// This PE's number, as far as it is known yet.
pub fn rank() -> Option<usize> {
    let given = || ["PMI_RANK", "PMIX_RANK", "SLURM_PROCID"].iter().find_map(|name| std::env::var(name).ok());
    PROCESS.get().map(|process| process.rank).or_else(|| given()?.parse().ok())
}

/// What other threads ask of the event loop.
pub enum Command {
    Watch(fn() -> Status),
    End(Ending),
    Lost(usize, String),
    Pause(Reply),
    Resume,
    Retire(Reply),
}

/// Wakes the giver of a command. It is no channel, because waiting on one makes the standard library
/// allocate a handle for the main thread, which leak checkers report.
pub struct Reply(Arc<OnceLock<bool>>);

impl Reply {
    pub fn send(self, carried_out: bool) {
        self.0.get_or_init(|| carried_out);
    }
}

/// A PE whose edges are connected.
pub struct Process {
    pub rank: usize,
    pub hosts: OnceLock<Arc<Hosts>>,
    pub bell: Bell,
    pub signalled: AtomicBool,
    commands: Sender<Command>,
    control: Mutex<Control>,
    thread: Mutex<Option<JoinHandle<()>>>,
    /// The links' descriptors, or -1 once a forked child has closed its copy.
    descriptors: Vec<AtomicI32>,
}

impl Process {
    pub fn install(rank: usize, size: usize, links: Vec<Link>) -> io::Result<&'static Self> {
        let (commands, inbox) = mpsc::channel();
        let process = Self {
            rank,
            hosts: OnceLock::new(),
            bell: Bell::new()?,
            signalled: AtomicBool::new(false),
            commands,
            descriptors: links.iter().map(|link| AtomicI32::new(link.socket.as_raw_fd())).collect(),
            control: Mutex::new(Control::new(rank, size, links, inbox)),
            thread: Mutex::new(None),
        };
        // SAFETY: the handler only swaps atomics and closes descriptors, which a forked child may do.
        unsafe { libc::pthread_atfork(None, None, Some(close_links_in_child)) };
        Ok(PROCESS.get_or_init(|| Box::new(process)))
    }

    /// `None` before the tree is connected, and in a forked child.
    pub fn current() -> Option<&'static Self> {
        PROCESS.get().filter(|_| !is_forked()).map(|process| &**process)
    }

    /// The event loop, which keeps its holder for as long as it waits.
    pub fn control(&self) -> Driver<'_> {
        Driver { process: self, control: lock(&self.control) }
    }

    pub fn tell(&self, command: Command) {
        // The receiver lives as long as `self`.
        let _ = self.commands.send(command);
        self.bell.ring();
    }

    /// Starts the control thread unless it runs already.
    pub fn start_thread(&'static self) -> io::Result<()> {
        let mut thread = lock(&self.thread);
        if thread.is_none() {
            *thread = Some(sys::spawn_quiet("oxshmem-control", || self.serve())?);
        }
        Ok(())
    }

    /// Turns the event loop until it is retired.
    pub fn serve(&self) {
        let mut control = lock(&self.control);
        while !std::mem::take(&mut control.retired) {
            control.turn(self, None);
        }
    }

    /// Ends the control thread of a paused PE, because leak checkers report a thread that runs at exit.
    fn retire_thread(&self) {
        let mut thread = lock(&self.thread);
        if thread.is_some() && self.request(Command::Retire) {
            let _ = thread.take().map(JoinHandle::join);
        }
    }

    /// Gives a command that is answered, and tells whether it was carried out.
    pub fn request(&self, command: impl FnOnce(Reply) -> Command) -> bool {
        let answer = Arc::default();
        self.tell(command(Reply(Arc::clone(&answer))));
        *answer.wait()
    }

    /// Makes SIGUSR1 print a survey, unless the program has its own use for it.
    pub fn survey_on_signal(&self) {
        extern "C" fn on_signal(_: i32) {
            if let Some(process) = Process::current() {
                process.signalled.store(true, Relaxed);
                process.bell.ring();
            }
        }
        sys::claim_signal(libc::SIGUSR1, on_signal);
    }
}

/// A child that kept the links open would hide its parent's death.
extern "C" fn close_links_in_child() {
    for descriptor in PROCESS.get().iter().flat_map(|process| &process.descriptors) {
        // SAFETY: the child never uses or drops the links, and the swap closes each number only once.
        unsafe { libc::close(descriptor.swap(-1, Relaxed)) };
    }
}

/// The event loop in the hands of a start-up collective.
pub struct Driver<'a> {
    process: &'a Process,
    control: MutexGuard<'a, Control>,
}

impl Driver<'_> {
    /// Handles whatever has happened, without waiting.
    pub fn catch_up(&mut self) {
        self.control.turn(self.process, Some(std::time::Instant::now()));
    }

    /// Collective: merges every PE's bytes in the tree's gather order, and gives all PEs the result.
    pub fn combine(
        &mut self,
        mine: Vec<u8>,
        merge: impl Fn(Vec<u8>, Vec<u8>) -> Option<Vec<u8>>,
    ) -> Option<Vec<u8>> {
        self.control.combine(self.process, mine, merge)
    }
}
