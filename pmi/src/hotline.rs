//! The direct line between our own launcher and its PEs: one packet socket that all PEs share.
//!
//! It lets the launcher print the job's one message and ask for a survey, and it closes when the launcher
//! dies. All of that works through wrappers and before a PE has joined.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::LazyLock;

use rustix::io::Errno;
use rustix::net::{AddressFamily, RecvFlags, SocketFlags, SocketType};

use crate::sys;
use crate::wire::{Wire, wire_struct};

/// Holds `DESCRIPTOR:INODE`. The inode exposes a number that has come to mean something else.
pub const VARIABLE: &str = "OXSHMEM_LAUNCHER";

/// Longer texts are cut, so that a note fits in one packet.
const MAX_TEXT: usize = 60_000;

/// From a PE, a text to print, and perhaps the end of the job. From the launcher, a request for a survey.
#[derive(Default)]
pub struct Note {
    pub status: Option<i32>,
    pub text: String,
}
wire_struct!(Note { status, text });

pub struct Hotline(OwnedFd);

impl Hotline {
    /// The launcher's end and the PEs' end.
    pub fn pair() -> io::Result<(Self, Self)> {
        let (ours, theirs) =
            rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        Ok((Self(ours), Self(theirs)))
    }

    /// The value of [`VARIABLE`] that names this end.
    pub fn name(&self) -> io::Result<String> {
        Ok(format!("{}:{}", self.0.as_raw_fd(), rustix::fs::fstat(&self.0)?.st_ino))
    }

    /// This PE's end, if our launcher started it.
    pub fn inherited() -> Option<&'static Self> {
        static LINE: LazyLock<Option<Hotline>> = LazyLock::new(|| {
            let name = std::env::var(VARIABLE).ok()?;
            let (number, inode) = name.split_once(':')?;
            let socket = sys::inherit_socket(number.parse().ok()?).ok()?;
            (rustix::fs::fstat(&socket).ok()?.st_ino.to_string() == inode).then_some(Hotline(socket))
        });
        LINE.as_ref()
    }

    pub fn send(&self, mut note: Note) -> io::Result<()> {
        if let Some(end) = (MAX_TEXT..note.text.len()).find(|&at| note.text.is_char_boundary(at)) {
            note.text.replace_range(end.., "...");
        }
        sys::send_all(&self.0, &note.encode())
    }

    /// A note, if one is waiting. Fails once the other end has closed.
    pub fn receive(&self) -> io::Result<Option<Note>> {
        let mut packet = vec![0; MAX_TEXT + 64];
        match rustix::net::recv(&self.0, &mut packet[..], RecvFlags::DONTWAIT) {
            Ok((0, _)) => Err(io::ErrorKind::UnexpectedEof.into()),
            Ok((length, _)) => Ok(Note::decode(&packet[..length])),
            Err(Errno::AGAIN | Errno::INTR) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

impl AsFd for Hotline {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
