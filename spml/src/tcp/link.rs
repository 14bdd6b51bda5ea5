//! An open connection: moving an endpoint's bytes over it, and telling a cut link from a slow peer.

use crate::wire::{Endpoint, Malformed, Message};
use rustix::net::{RecvFlags, recv};
use socket2::{Socket, TcpKeepalive};
use std::io::{self, ErrorKind};
use std::mem;
use std::os::fd::AsRawFd;
use std::time::Duration;

/// The most pieces in one write.
const PIECES: usize = 32;

/// The most system calls on one link before the others, and other threads, get their turn.
const BURST: usize = 8;

/// How much is read along with the end of a large payload: room for some requests, but not for much of another
/// large payload, which would be copied twice.
const TAIL: usize = 2048;

/// Why a link cannot be used any more.
#[derive(Debug, thiserror::Error)]
pub(super) enum Broken {
    #[error("it closed the connection")]
    Closed,
    #[error("nothing has come from its host for the time that SHMEM_LINK_TIMEOUT allows")]
    Cut,
    #[error("it sent {0}")]
    Malformed(#[from] Malformed),
    #[error("the connection to it failed: {0}")]
    Io(io::Error),
}

impl From<io::Error> for Broken {
    fn from(error: io::Error) -> Broken {
        if error.kind() == ErrorKind::TimedOut { Broken::Cut } else { Broken::Io(error) }
    }
}

/// Sets a TCP socket to send at once, and to find a cut link while it is idle.
pub(super) fn configure(socket: &Socket, timeout: Duration) -> io::Result<()> {
    let Some(address) = socket.local_addr()?.as_socket() else { return Ok(()) };
    if address.ip().to_canonical().is_loopback() {
        // Loopback has no congestion, and an algorithm that paces, such as BBR, only costs time there.
        let _ = socket.set_tcp_congestion(b"reno");
    }
    // Probes start after half the time. The kernel takes whole seconds, below 2^15.
    let seconds = u32::try_from(timeout.as_secs()).unwrap_or(u32::MAX).clamp(2, 65_000);
    let (quiet, interval) = (seconds / 2, seconds.div_ceil(20));
    let probes = TcpKeepalive::new()
        .with_time(Duration::from_secs(quiet.into()))
        .with_interval(Duration::from_secs(interval.into()))
        .with_retries((seconds - quiet).div_ceil(interval));
    socket.set_tcp_keepalive(&probes)?;
    socket.set_tcp_nodelay(true)
}

/// The bytes moved by a call that must not block. `None` if it would have.
fn moved(result: io::Result<usize>) -> Result<Option<usize>, Broken> {
    match result {
        Ok(0) => Err(Broken::Closed),
        Ok(len) => Ok(Some(len)),
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        Err(error) => Err(error.into()),
    }
}

fn checked(result: isize) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

fn piece(start: *const u8, len: usize) -> libc::iovec {
    // The kernel moves under 2 GiB at once, and a 32-bit process may not ask for more.
    libc::iovec { iov_base: start.cast_mut().cast(), iov_len: len.min(32 << 20) }
}

pub(super) struct Link {
    pub socket: Socket,
    /// The socket took less than it was offered, and has not reported room since.
    pub full: bool,
    /// The poller reports room in the socket.
    pub watching_room: bool,
    /// Bytes were written that the peer's host may not have acknowledged.
    unacknowledged: bool,
}

impl Link {
    pub fn new(socket: Socket) -> Link {
        Link { socket, full: false, watching_room: false, unacknowledged: true }
    }

    /// Writes as much of the output as the socket takes. Returns whether it took any.
    pub fn send(&mut self, endpoint: &mut Endpoint) -> Result<bool, Broken> {
        let mut any = false;
        for _ in 0..BURST {
            if self.full || endpoint.pending() == 0 {
                break;
            }
            let (offered, result) = self.write(endpoint);
            let taken = moved(result)?.unwrap_or(0);
            endpoint.consume(taken);
            (self.full, self.unacknowledged) = (taken < offered, true);
            any |= taken > 0;
        }
        Ok(any)
    }

    fn write(&self, endpoint: &Endpoint) -> (usize, io::Result<usize>) {
        let mut pieces = [piece(std::ptr::null(), 0); PIECES];
        let (mut count, mut offered) = (0, 0);
        for (slot, (start, len)) in pieces.iter_mut().zip(endpoint.output()) {
            *slot = piece(start, len);
            (count, offered) = (count + 1, offered + slot.iov_len);
            if slot.iov_len < len {
                break;
            }
        }
        let socket = self.socket.as_raw_fd();
        // SAFETY: the endpoint's output is readable, and all zeros is a valid `msghdr`.
        let result = unsafe {
            if count == 1 {
                libc::send(socket, pieces[0].iov_base, offered, libc::MSG_NOSIGNAL)
            } else {
                let message =
                    libc::msghdr { msg_iov: pieces.as_mut_ptr(), msg_iovlen: count, ..mem::zeroed() };
                libc::sendmsg(socket, &message, libc::MSG_NOSIGNAL)
            }
        };
        (offered, checked(result))
    }

    /// Executes what has arrived. Large payloads go straight to their place, and the rest through `buffer`.
    /// Returns whether anything had.
    pub fn receive(
        &mut self,
        endpoint: &mut Endpoint,
        buffer: &mut [u8],
        deliver: &mut impl FnMut(Message),
    ) -> Result<bool, Broken> {
        for call in 0..BURST {
            let (result, direct, room) = match endpoint.destination() {
                None => {
                    let result = recv(&self.socket, &mut *buffer, RecvFlags::empty());
                    (result.map(|(len, _)| len).map_err(io::Error::from), 0, buffer.len())
                }
                Some((to, len)) => {
                    let pieces = [piece(to, len), piece(buffer.as_mut_ptr(), TAIL)];
                    // SAFETY: the destination and the buffer are writable.
                    let result = unsafe { libc::readv(self.socket.as_raw_fd(), pieces.as_ptr(), 2) };
                    (checked(result), pieces[0].iov_len, TAIL)
                }
            };
            let Some(len) = moved(result)? else { return Ok(call > 0) };
            // SAFETY: the kernel has written that much of the destination.
            unsafe { endpoint.received(len.min(direct), deliver) };
            endpoint.receive(&buffer[..len.saturating_sub(direct)], deliver)?;
            if len < direct + room {
                break;
            }
        }
        Ok(true)
    }

    /// Fails if the peer's host has left data unacknowledged for `timeout`. Keep-alive probes cover an idle link.
    ///
    /// `TCP_USER_TIMEOUT` would also end a link whose window stays closed, as a stopped peer's does. Such a peer's
    /// kernel still answers every probe, however rare they become.
    pub fn check(&mut self, timeout: Duration) -> Result<(), Broken> {
        /// The milliseconds after which a packet counts as unanswered.
        const OVERDUE: u32 = 500;
        if !self.unacknowledged {
            return Ok(());
        }
        let Some((info, queued)) = self.state() else {
            self.unacknowledged = false;
            return Ok(());
        };
        self.unacknowledged = queued > 0;
        let silence = info.tcpi_last_ack_recv;
        let resent_in_vain =
            info.tcpi_retransmits > 0 && (OVERDUE..silence).contains(&info.tcpi_last_data_sent);
        if Duration::from_millis(silence.into()) >= timeout && (resent_in_vain || info.tcpi_probes > 2) {
            return Err(Broken::Cut);
        }
        Ok(())
    }

    /// The kernel's view of a TCP connection, and the bytes that it still holds. A Unix socket has none.
    fn state(&self) -> Option<(libc::tcp_info, libc::c_int)> {
        let (socket, mut queued) = (self.socket.as_raw_fd(), 0);
        let mut len = libc::socklen_t::try_from(size_of::<libc::tcp_info>()).ok()?;
        // SAFETY: all zeros is a valid `tcp_info`, and each call writes only to the variables that it is given.
        unsafe {
            let mut info: libc::tcp_info = mem::zeroed();
            let found =
                libc::getsockopt(socket, libc::IPPROTO_TCP, libc::TCP_INFO, (&raw mut info).cast(), &mut len);
            (found == 0 && libc::ioctl(socket, libc::TIOCOUTQ, &raw mut queued) == 0)
                .then_some((info, queued))
        }
    }
}
