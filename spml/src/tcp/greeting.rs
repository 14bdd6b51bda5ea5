//! The first bytes on a connection, by which each side proves that it belongs to the job and says who it is.
//!
//! A greeting has 32 bytes: 8 for its role, the job's key, the sender's PE and the PE that it expects to reach.

use std::io::{self, ErrorKind, Read};

const LEN: usize = 32;

/// The caller's greeting differs from the answer, so an echo is not an answer.
pub(super) const CALL: [u8; 8] = *b"oxshmem?";
pub(super) const ANSWER: [u8; 8] = *b"oxshmem!";

pub(super) fn greeting(role: [u8; 8], key: &[u8; 16], from: usize, to: usize) -> Vec<u8> {
    let pe = |pe| u32::try_from(pe).expect("a PE's number fits a C int").to_le_bytes();
    [&role[..], key, &pe(from), &pe(to)].concat()
}

/// A greeting as it arrives.
#[derive(Default)]
pub(super) struct Heard {
    bytes: [u8; LEN],
    len: usize,
}

impl Heard {
    /// Reads more of the greeting and nothing beyond it. Returns whether it is whole.
    pub fn read(&mut self, mut socket: impl Read) -> io::Result<bool> {
        match socket.read(&mut self.bytes[self.len..]) {
            Ok(0) => return Err(io::Error::other("the other side closed the connection")),
            Ok(len) => self.len += len,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        Ok(self.len == LEN)
    }

    /// The PE that sent it, if it has this role and key, and is meant for `me`.
    pub fn sender(&self, role: [u8; 8], key: &[u8; 16], me: usize) -> Option<usize> {
        let from = u32::from_le_bytes(*self.bytes[24..].first_chunk()?) as usize;
        // Every byte is compared, so the time taken says nothing about the key.
        let expected = greeting(role, key, from, me);
        let difference = self.bytes.iter().zip(expected).fold(0, |bits, (heard, byte)| bits | (heard ^ byte));
        (difference == 0).then_some(from)
    }
}
