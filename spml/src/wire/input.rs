//! Checking and executing what the peer sends.

use super::endpoint::{Endpoint, Expected, Owed};
use super::frame::{Blocks, COPY_LIMIT, Header, MAX_HEADER, Malformed, NoHeader};
use crate::{Strides, copy};
use atomic::Amo;
use std::mem;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::fence;

/// The most memory that a message gets on the strength of its header alone.
const FIRST_ROOM: usize = 4 << 20;

/// A whole message for the mailbox.
#[derive(Debug, PartialEq, Eq)]
pub struct Message {
    /// What the receiver will ask for.
    pub tag: u128,
    /// The contents.
    pub bytes: Vec<u8>,
}

/// Where a large payload goes.
enum Sink {
    Put(*mut u8),
    Reply(*mut u8),
    Message(Message),
}

/// The frame that has arrived in part, if any.
#[derive(Default)]
pub(super) struct Input {
    /// The start of a header, or of a small frame. Those run only when whole, so a word is never half written.
    partial: Vec<u8>,
    /// A large payload's destination, and the bytes still to come.
    large: Option<(Sink, usize)>,
}

impl Endpoint {
    /// Executes the next bytes from the peer, which may start and end anywhere, and delivers the messages that
    /// they complete.
    ///
    /// # Errors
    /// At the first frame that is not allowed. That frame has touched no memory.
    pub fn receive(&mut self, mut bytes: &[u8], deliver: &mut impl FnMut(Message)) -> Result<(), Malformed> {
        while !bytes.is_empty() {
            let used = if let Some((to, room)) = self.destination() {
                let len = room.min(bytes.len());
                // SAFETY: `destination` gives memory that may be written.
                unsafe {
                    copy::bytes(to, bytes.as_ptr(), len);
                    self.received(len, deliver);
                }
                len
            } else if self.input.partial.is_empty() {
                self.run_frames(bytes, deliver)?
            } else {
                self.resume_frame(bytes, deliver)?
            };
            bytes = &bytes[used..];
        }
        Ok(())
    }

    /// In the middle of a large payload, where its next bytes belong and how many fit there. The owner may write
    /// them itself and call [`Endpoint::received`], which saves a copy.
    #[inline]
    pub fn destination(&mut self) -> Option<(*mut u8, usize)> {
        let (sink, left) = self.input.large.as_mut()?;
        Some(match sink {
            Sink::Put(to) | Sink::Reply(to) => (*to, *left),
            Sink::Message(Message { bytes, .. }) => {
                if bytes.len() == bytes.capacity() {
                    bytes.reserve_exact(bytes.len().max(FIRST_ROOM).min(*left));
                }
                let room = bytes.spare_capacity_mut();
                (room.as_mut_ptr().cast(), room.len().min(*left))
            }
        })
    }

    /// Takes note of bytes written to the [destination](Endpoint::destination).
    ///
    /// # Safety
    /// The first `len` bytes of it must have been written.
    pub unsafe fn received(&mut self, len: usize, deliver: &mut impl FnMut(Message)) {
        let Some((sink, left)) = &mut self.input.large else { return };
        match sink {
            Sink::Put(to) | Sink::Reply(to) => *to = to.wrapping_add(len),
            // SAFETY: the caller's promise.
            Sink::Message(Message { bytes, .. }) => unsafe { bytes.set_len(bytes.len() + len) },
        }
        *left -= len;
        match self.input.large.take_if(|(_, left)| *left == 0) {
            Some((Sink::Reply(_), _)) => self.finish_reply(),
            Some((Sink::Message(message), _)) => deliver(message),
            Some((Sink::Put(_), _)) | None => {}
        }
    }

    /// Runs frames until a large payload starts or the bytes end. Returns how many it used or kept.
    fn run_frames(&mut self, bytes: &[u8], deliver: &mut impl FnMut(Message)) -> Result<usize, Malformed> {
        let mut unread = bytes;
        loop {
            let (header, rest) = match Header::read(unread) {
                Ok(read) => read,
                Err(NoHeader::Incomplete) => break,
                Err(NoHeader::Malformed(why)) => return Err(why),
            };
            if header.payload() > COPY_LIMIT {
                self.input.large = Some((self.sink(header)?, header.payload()));
                return Ok(bytes.len() - rest.len());
            }
            let Some((payload, rest)) = rest.split_at_checked(header.payload()) else { break };
            self.run(header, payload, deliver)?;
            unread = rest;
        }
        self.input.partial.extend_from_slice(unread);
        Ok(bytes.len())
    }

    /// Adds to the partial frame what it lacks, or a header's worth if that is not known, and runs the result.
    fn resume_frame(&mut self, bytes: &[u8], deliver: &mut impl FnMut(Message)) -> Result<usize, Malformed> {
        let mut joined = mem::take(&mut self.input.partial);
        let lacking = match Header::read(&joined) {
            Ok((header, rest)) => header.payload() - rest.len(),
            Err(_) => MAX_HEADER,
        };
        let (kept, taken) = (joined.len(), lacking.min(bytes.len()));
        joined.extend_from_slice(&bytes[..taken]);
        let used = self.run_frames(&joined, deliver)?;
        // Where the borrowed bytes began yet another frame, the caller reads that one in place.
        let begun = self.input.partial.len();
        if begun < taken {
            self.input.partial.clear();
            return Ok(used - kept - begun);
        }
        Ok(used - kept)
    }

    fn sink(&self, header: Header) -> Result<Sink, Malformed> {
        match (header, self.expected.front()) {
            (Header::Put { at, len }, _) => self.resolve_put(at, len).map(Sink::Put),
            (Header::Message { tag, .. }, _) => Ok(Sink::Message(Message { tag, bytes: Vec::new() })),
            (Header::Reply { len }, Some(&Expected::Bytes { dest, len: asked })) if len == asked => {
                Ok(Sink::Reply(dest))
            }
            _ => Err(Malformed::Reply),
        }
    }

    #[inline(always)]
    fn run(
        &mut self,
        header: Header,
        payload: &[u8],
        deliver: &mut impl FnMut(Message),
    ) -> Result<(), Malformed> {
        match header {
            Header::Put { at, len } => {
                let to = self.resolve_put(at, len)?;
                // SAFETY: the segments hold the range, and the payload has that length.
                unsafe { copy::bytes(to, payload.as_ptr(), len) };
            }
            Header::PutStrided(blocks @ Blocks { at, stride, block, count }) => {
                let to = self.resolve_put(at, span(blocks)?)?;
                let strides = Strides { dest: stride, source: block, block, count };
                // SAFETY: the segments hold the span, and the payload holds the blocks.
                unsafe { copy::strided(to, payload.as_ptr(), strides) };
            }
            Header::Get { at, len } => self.reply(Owed::Bytes { from: self.resolve_get(at, len)?, len }),
            Header::GetStrided(blocks) => {
                self.reply(Owed::Blocks { from: self.resolve_get(blocks.at, span(blocks)?)?, blocks });
            }
            Header::Update { at, amo } => drop(self.execute(at, amo)?),
            Header::Fetch { at, amo } => {
                self.check_window()?;
                self.reply(Owed::Word { value: self.execute(at, amo)?, width: amo.width });
            }
            Header::Message { tag, .. } => deliver(Message { tag, bytes: payload.to_vec() }),
            Header::Reply { len } => {
                // SAFETY: the buffer was lent until this reply, which has the length that was asked for.
                unsafe {
                    match self.expected.front() {
                        Some(&Expected::Bytes { dest, len: asked }) if len == asked => {
                            copy::bytes(dest, payload.as_ptr(), len);
                        }
                        Some(&Expected::Blocks { dest, strides }) if len == strides.block * strides.count => {
                            copy::strided(dest, payload.as_ptr(), strides);
                        }
                        _ => return Err(Malformed::Reply),
                    }
                }
                self.finish_reply();
            }
        }
        Ok(())
    }

    fn finish_reply(&mut self) {
        self.expected.pop_front();
        self.answered.add(1);
    }

    #[inline(always)]
    fn resolve_put(&self, at: usize, len: usize) -> Result<*mut u8, Malformed> {
        // Pairs with the acquiring load of a thread that waits for this put, which then sees the earlier ones.
        fence(Release);
        self.segments.resolve(at, len).ok_or(Malformed::Range)
    }

    fn resolve_get(&self, at: usize, len: usize) -> Result<*const u8, Malformed> {
        self.check_window()?;
        // Pairs with the release of a flag that an earlier get has read.
        fence(Acquire);
        Ok(self.segments.resolve(at, len).ok_or(Malformed::Range)?)
    }

    #[inline(always)]
    fn execute(&self, at: usize, amo: Amo) -> Result<u64, Malformed> {
        let word = self.segments.resolve(at, amo.width.bytes()).ok_or(Malformed::Range)?;
        if word.addr() & (amo.width.align() - 1) != 0 {
            return Err(Malformed::Alignment);
        }
        // SAFETY: the word is in a segment, and aligned.
        Ok(unsafe { amo.execute(word) })
    }
}

fn span(Blocks { stride, block, count, .. }: Blocks) -> Result<usize, Malformed> {
    Strides { dest: stride, source: stride, block, count }.span(stride).ok_or(Malformed::Range)
}
