//! Asking an epoll instance what is ready.

use rustix::event::epoll::Event;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::{ptr, slice};

/// The events that `poller` has now. Rustix's call leaves the last argument unset, which valgrind reports.
pub(super) fn ready<'a>(poller: &OwnedFd, room: &'a mut [MaybeUninit<Event>; 64]) -> &'a [Event] {
    const { assert!(size_of::<Event>() == size_of::<libc::epoll_event>()) };
    // SAFETY: `Event` has the kernel's layout, and the kernel fills as many as it returns, at most 64.
    unsafe {
        let (poller, no_mask) = (poller.as_raw_fd(), ptr::null::<libc::sigset_t>());
        let count = libc::syscall(libc::SYS_epoll_pwait, poller, room.as_mut_ptr(), 64, 0, no_mask, 0usize);
        slice::from_raw_parts(room.as_ptr().cast(), usize::try_from(count).unwrap_or(0))
    }
}
