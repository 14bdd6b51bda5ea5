//! One edge of the tree: framed messages over a socket that never blocks.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read};

use rustix::event::{PollFd, PollFlags};
use socket2::Socket;

use super::ending::Ending;
use super::survey::Tally;
use crate::wire::Wire;

/// What neighbours say to each other.
#[derive(Debug, PartialEq)]
pub enum Message {
    /// Either way: a step of a start-up collective.
    Data(Vec<u8>),
    /// Up: a wish to end the job.
    Propose(Ending),
    /// Up: a lost PE, which ends the job unless a better cause turns up.
    Suspect(Ending),
    /// Down: flush, then exit with this status when the link closes.
    End(i32),
    /// Up: this subtree has flushed.
    Flushed,
    /// Up: this subtree is in `pause`.
    Arrived,
    /// Down: every PE is.
    Release,
    /// Up: print a survey.
    Ask,
    /// Down: what is this subtree doing?
    Survey,
    /// Up: the answer.
    Answer(Tally),
    /// Down: the parent sees to an `Ask`.
    Heard,
}

impl Wire for Message {
    fn put(&self, out: &mut Vec<u8>) {
        let (tag, body) = match self {
            Self::Data(bytes) => (0, bytes.encode()),
            Self::Propose(ending) => (1, ending.encode()),
            Self::Suspect(ending) => (2, ending.encode()),
            Self::End(status) => (3, status.encode()),
            Self::Flushed => (4, Vec::new()),
            Self::Arrived => (5, Vec::new()),
            Self::Release => (6, Vec::new()),
            Self::Ask => (7, Vec::new()),
            Self::Survey => (8, Vec::new()),
            Self::Answer(tally) => (9, tally.encode()),
            Self::Heard => (10, Vec::new()),
        };
        out.push(tag);
        out.extend(body);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(match u8::take(bytes)? {
            0 => Self::Data(Wire::take(bytes)?),
            1 => Self::Propose(Wire::take(bytes)?),
            2 => Self::Suspect(Wire::take(bytes)?),
            3 => Self::End(Wire::take(bytes)?),
            4 => Self::Flushed,
            5 => Self::Arrived,
            6 => Self::Release,
            7 => Self::Ask,
            8 => Self::Survey,
            9 => Self::Answer(Wire::take(bytes)?),
            10 => Self::Heard,
            _ => return None,
        })
    }
}

/// The connection to a neighbour, and what that neighbour owes or has delivered.
pub struct Link {
    pub pe: usize,
    pub host: String,
    pub socket: Socket,
    /// Why the link is down. The socket stays open, because the fork handler knows its number.
    pub down: Option<String>,
    pub data: VecDeque<Vec<u8>>,
    pub flushed: bool,
    pub arrived: bool,
    pub owes_answer: bool,
    incoming: Vec<u8>,
    outgoing: VecDeque<u8>,
}

impl Link {
    pub fn new(pe: usize, host: String, socket: Socket) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self {
            pe,
            host,
            socket,
            down: None,
            data: VecDeque::new(),
            flushed: false,
            arrived: false,
            owes_answer: false,
            incoming: Vec::new(),
            outgoing: VecDeque::new(),
        })
    }

    pub fn is_up(&self) -> bool {
        self.down.is_none()
    }

    pub fn is_sending(&self) -> bool {
        self.is_up() && !self.outgoing.is_empty()
    }

    pub fn interest(&self) -> Option<PollFd<'_>> {
        let events = if self.is_sending() { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
        self.is_up().then(|| PollFd::new(&self.socket, events))
    }

    pub fn send(&mut self, message: &Message) {
        if self.is_up() {
            let body = message.encode();
            self.outgoing.extend(body.len().encode());
            self.outgoing.extend(body);
            self.push();
        }
    }

    /// A broken link is left for [`Self::exchange`] to find, after whatever the peer said last.
    fn push(&mut self) {
        while self.is_sending() {
            match self.socket.send_with_flags(self.outgoing.as_slices().0, libc::MSG_NOSIGNAL) {
                Ok(sent) => drop(self.outgoing.drain(..sent)),
                Err(_) => return,
            }
        }
        self.outgoing.shrink_to(256);
    }

    /// Sends what is queued and returns what has arrived. The link may be down afterwards.
    pub fn exchange(&mut self) -> Vec<Message> {
        self.push();
        self.down = match (&self.socket).read_to_end(&mut self.incoming) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => None,
            Err(error) if error.kind() != ErrorKind::ConnectionReset => {
                Some(format!("its host stopped answering (SHMEM_LINK_TIMEOUT): {error}"))
            }
            _ => Some("it ended without finalizing".into()),
        };
        let mut messages = Vec::new();
        let mut rest = &self.incoming[..];
        while let Some(body) = take_frame(&mut rest) {
            match Message::decode(body) {
                Some(message) => messages.push(message),
                None => self.down = Some("it sent a malformed control message".into()),
            }
        }
        if rest.len() < self.incoming.len() {
            self.incoming = rest.to_vec();
        }
        messages
    }
}

fn take_frame<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let mut rest = *bytes;
    let length = usize::take(&mut rest)?;
    let body = rest.split_off(..length)?;
    *bytes = rest;
    Some(body)
}
