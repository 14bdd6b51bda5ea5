//! Small wrappers around system calls.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::thread::JoinHandle;
use std::time::Instant;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec};
use rustix::io::{Errno, FdFlags};
use rustix::net::SendFlags;

/// Waits for an event, a signal or the deadline. Callers recheck their condition in a loop.
pub fn poll(fds: &mut [PollFd<'_>], deadline: Option<Instant>) {
    let left = deadline.and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
    // The only failures are a signal and a lack of memory, and trying again is right for both.
    let _ = rustix::event::poll(fds, left.as_ref());
}

/// Waits as [`poll`] does, and tells which descriptors can be read or have closed.
pub fn readable<'a>(fds: impl IntoIterator<Item = BorrowedFd<'a>>, deadline: Option<Instant>) -> Vec<bool> {
    let mut fds: Vec<_> = fds.into_iter().map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
    poll(&mut fds, deadline);
    fds.iter().map(|fd| !fd.revents().is_empty()).collect()
}

/// Sends all of `bytes` without raising SIGPIPE, which C programs do not ignore.
pub fn send_all(socket: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        let sent = rustix::io::retry_on_intr(|| rustix::net::send(&socket, bytes, SendFlags::NOSIGNAL))?;
        bytes = &bytes[sent..];
    }
    Ok(())
}

/// Copies a socket that the launcher left open, and keeps both from programs that this one starts.
pub fn inherit_socket(number: RawFd) -> io::Result<OwnedFd> {
    if number < 0 {
        return Err(Errno::BADF.into());
    }
    // SAFETY: the borrow ends with this function, and a number that is not open only yields EBADF.
    let fd = unsafe { BorrowedFd::borrow_raw(number) };
    rustix::net::sockopt::socket_type(fd)?;
    rustix::io::fcntl_setfd(fd, FdFlags::CLOEXEC)?;
    fd.try_clone_to_owned()
}

/// A number from the kernel's generator.
pub fn random() -> io::Result<u128> {
    let mut bytes = [0; 16];
    // Requests of up to 256 bytes are never cut short.
    rustix::io::retry_on_intr(|| rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty()))?;
    Ok(u128::from_le_bytes(bytes))
}

/// The name of this machine.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Wakes a thread that polls its descriptor.
pub struct Bell(OwnedFd);

impl Bell {
    /// A silent bell.
    pub fn new() -> io::Result<Self> {
        Ok(Self(rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    /// Safe in a signal handler. It can only fail when the bell is already ringing.
    pub fn ring(&self) {
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    /// Forgets the rings so far.
    pub fn silence(&self) {
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Handles `signal` if nobody has chosen to handle or ignore it, and tells whether it now does.
pub fn claim_signal(signal: i32, handler: extern "C" fn(i32)) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and both calls get pointers to a live one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        if action.sa_sigaction != libc::SIG_DFL {
            return false;
        }
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_RESTART;
        libc::sigaction(signal, &action, std::ptr::null_mut()) == 0
    }
}

/// Starts a thread that takes none of the program's signals.
pub fn spawn_quiet(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    // SAFETY: all zeros is a valid `sigset_t`, and every call gets pointers to live ones.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
        let spawned = std::thread::Builder::new().name(name.into()).spawn(body);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        spawned
    }
}
