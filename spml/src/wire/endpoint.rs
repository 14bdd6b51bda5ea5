//! One end of a stream: the requests that it makes, and the replies that it owes.

use super::frame::{Blocks, Header, Malformed};
use super::input::Input;
use super::mark::{Counter, Mark};
use super::output::Output;
use super::request::Request;
use crate::{Strides, copy};
use atomic::Width;
use memheap::Segments;
use std::collections::VecDeque;
use std::ptr;

/// The most requests that may be waiting for a reply from one peer.
pub const WINDOW: usize = 4096;

/// Where a reply belongs.
#[derive(Clone, Copy)]
pub(super) enum Expected {
    Bytes { dest: *mut u8, len: usize },
    Blocks { dest: *mut u8, strides: Strides },
}

/// A reply that is owed. Memory is read when the output has room.
#[derive(Clone, Copy)]
pub(super) enum Owed {
    Bytes { from: *const u8, len: usize },
    Blocks { from: *const u8, blocks: Blocks },
    Word { value: u64, width: Width },
}

/// One end of the stream between two PEs. A PE that addresses itself feeds an endpoint its own output.
///
/// Each request has a *ticket*: the number of the reply that will confirm it.
pub struct Endpoint {
    pub(super) segments: &'static Segments,
    pub(super) input: Input,
    pub(super) expected: VecDeque<Expected>,
    /// The replies received.
    pub(super) answered: Counter,
    output: Output,
    owed: VecDeque<Owed>,
    /// The newest request's ticket.
    ticket: u64,
    /// Where the newest request ends in the output.
    requested: u64,
}

// SAFETY: its pointers lead to symmetric memory, or to buffers that were lent to it whichever thread runs it.
unsafe impl Send for Endpoint {}

impl Endpoint {
    /// An endpoint that lets its peer read and write `segments`.
    ///
    /// # Safety
    /// Every segment that the table ever holds must be memory that any thread may read and write at any time.
    pub unsafe fn new(segments: &'static Segments) -> Endpoint {
        Endpoint {
            segments,
            input: Input::default(),
            expected: VecDeque::new(),
            answered: Counter::default(),
            output: Output::default(),
            owed: VecDeque::new(),
            ticket: 0,
            requested: 0,
        }
    }

    /// Whether senders should wait for the output to shrink or for replies to come. The queues stay bounded if
    /// each adds a bounded amount after this turns true.
    #[inline]
    pub fn is_congested(&self) -> bool {
        // Replies alone may keep the output full for ever, and must not shut requests out.
        (self.output.is_full() && self.output.sent.get() < self.requested)
            || self.expected.len() >= WINDOW / 2
    }

    /// Whether the window has room. Without it, nothing may be submitted or confirmed.
    #[inline]
    pub fn can_ask(&self) -> bool {
        self.expected.len() < WINDOW
    }

    /// Queues a request, and returns its ticket.
    ///
    /// # Safety
    /// The local memory that it names must stay valid until it is confirmed. A source need only last until this
    /// returns, or if it is [lent](Request::lends_source), until it has been [sent](Endpoint::sent).
    #[inline(always)]
    pub unsafe fn submit(&mut self, request: Request) -> u64 {
        self.ticket = self.asked() + 1;
        match request {
            Request::Put { at, source, len } => {
                self.output.header(Header::Put { at, len });
                // SAFETY: the caller's promise.
                unsafe { self.output.payload(source, len) };
            }
            Request::PutStrided { at, source, strides: Strides { dest, source: stride, block, count } } => {
                self.output.header(Header::PutStrided(Blocks { at, stride: dest, block, count }));
                // SAFETY: the caller's promise.
                unsafe { self.output.pack(source, stride, block, count) };
            }
            Request::Get { at, dest, len } => {
                self.ask(Header::Get { at, len }, Expected::Bytes { dest, len })
            }
            Request::GetStrided { at, dest, strides } => {
                let blocks =
                    Blocks { at, stride: strides.source, block: strides.block, count: strides.count };
                let strides = Strides { source: strides.block, ..strides };
                self.ask(Header::GetStrided(blocks), Expected::Blocks { dest, strides });
            }
            Request::Atomic { at, amo, old } if old.is_null() => {
                self.output.header(Header::Update { at, amo })
            }
            Request::Atomic { at, amo, old } => {
                self.ask(Header::Fetch { at, amo }, Expected::Bytes { dest: old, len: amo.width.bytes() });
            }
        }
        self.requested = self.output.end();
        self.ticket
    }

    /// Queues the concatenation of `parts` as one message. It needs no room in the window.
    ///
    /// # Safety
    /// Each part longer than [`COPY_LIMIT`](super::COPY_LIMIT) must last until it has been [sent](Endpoint::sent).
    pub unsafe fn submit_message(&mut self, tag: u128, parts: &[&[u8]]) {
        self.ticket = self.asked() + 1;
        self.output.header(Header::Message { tag, len: parts.iter().map(|part| part.len()).sum() });
        for part in parts {
            // SAFETY: the caller's promise.
            unsafe { self.output.payload(part.as_ptr(), part.len()) };
        }
        self.requested = self.output.end();
    }

    #[inline]
    fn asked(&self) -> u64 {
        self.answered.get() + self.expected.len() as u64
    }

    #[inline(always)]
    fn ask(&mut self, header: Header, reply: Expected) {
        debug_assert!(self.can_ask());
        self.output.header(header);
        self.expected.push_back(reply);
    }

    /// The ticket that covers everything submitted so far.
    pub fn ticket(&self) -> u64 {
        self.ticket
    }

    /// Whether the peer is known to have executed the requests with this ticket.
    #[inline]
    pub fn is_confirmed(&self, ticket: u64) -> bool {
        self.answered.get() >= ticket
    }

    /// A mark that is reached when `ticket` is confirmed. If no reply on its way will do that, this asks for one.
    pub fn confirm(&mut self, ticket: u64) -> Mark {
        if ticket > self.asked() {
            self.ask(Header::Get { at: 0, len: 0 }, Expected::Bytes { dest: ptr::dangling_mut(), len: 0 });
        }
        self.answered.mark(ticket)
    }

    /// A mark that is reached when all of the present output has been consumed.
    pub fn sent(&self) -> Mark {
        self.output.sent.mark(self.output.end())
    }

    /// The number of bytes that are ready to be sent.
    #[inline]
    pub fn pending(&self) -> u64 {
        self.output.len()
    }

    /// Those bytes, as addresses and lengths that hold until the endpoint next changes. Some are symmetric memory.
    pub fn output(&self) -> impl Iterator<Item = (*const u8, usize)> {
        self.output.pieces()
    }

    /// Drops the first `len` bytes of the output, which have been sent.
    pub fn consume(&mut self, len: usize) {
        self.output.consume(len);
        while !self.output.is_full()
            && let Some(reply) = self.owed.pop_front()
        {
            self.write_reply(reply);
        }
    }

    /// Moves output into `buffer` until either runs out, and returns how much.
    pub fn fill(&mut self, buffer: &mut [u8]) -> usize {
        let mut filled = 0;
        while filled < buffer.len() {
            let Some((from, len)) = self.output().next() else { break };
            let len = len.min(buffer.len() - filled);
            // SAFETY: the output is readable, and the buffer has room.
            unsafe { copy::bytes(buffer[filled..].as_mut_ptr(), from, len) };
            self.consume(len);
            filled += len;
        }
        filled
    }

    /// Forgets a stream that has been dropped, so that another can start. Nothing may be unconfirmed.
    pub fn restart(&mut self) {
        debug_assert!(self.is_confirmed(self.ticket));
        (self.input, self.output, self.owed, self.requested) = Default::default();
    }

    /// Refuses a request for a reply that the peer had no room to make.
    #[inline]
    pub(super) fn check_window(&self) -> Result<(), Malformed> {
        if self.owed.len() < WINDOW { Ok(()) } else { Err(Malformed::Window) }
    }

    #[inline]
    pub(super) fn reply(&mut self, reply: Owed) {
        // `consume` leaves replies owed only while the output is full, so this one cannot pass them.
        if self.output.is_full() { self.owed.push_back(reply) } else { self.write_reply(reply) }
    }

    fn write_reply(&mut self, reply: Owed) {
        let output = &mut self.output;
        // SAFETY: `from` was resolved in the segments for the whole of its range, and a word is copied at once.
        unsafe {
            match reply {
                Owed::Bytes { from, len } => {
                    output.header(Header::Reply { len });
                    output.payload(from, len);
                }
                Owed::Blocks { from, blocks: Blocks { stride, block, count, .. } } => {
                    output.header(Header::Reply { len: block * count });
                    output.pack(from, stride, block, count);
                }
                Owed::Word { value, width } => {
                    let mut word = [0; 8];
                    width.write(word.as_mut_ptr(), value);
                    output.header(Header::Reply { len: width.bytes() });
                    output.payload(word.as_ptr(), width.bytes());
                }
            }
        }
    }
}
