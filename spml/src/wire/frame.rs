//! The bytes on the wire.
//!
//! A header is one to four little-endian 64-bit words. The first has the kind in its low byte and a size in the
//! rest. A payload, in the job's own byte order, follows some headers. Before a payload of more than
//! [`COPY_LIMIT`], zeros fill the header out to 64 bytes.
//!
//! | Kind | Size | More words | Payload | Reply |
//! |---|---|---|---|---|
//! | 1 put | length | offset | the data | |
//! | 2 get | length | offset | | the data |
//! | 3 strided put | block | offset, stride, count | the blocks | |
//! | 4 strided get | block | offset, stride, count | | the blocks |
//! | 5 update | operation, width << 8 | offset, operand, and what a compare-swap expects | | |
//! | 6 fetch | as update | as update | | the old value |
//! | 7 message | length | the tag's low and high halves | the message | |
//! | 8 reply | length | | what was asked for | |
//!
//! Replies come in the order of their requests, so each one also confirms all that was sent before. A get of
//! nothing asks for that confirmation alone.

use atomic::{Amo, Op, Width};

/// The largest payload that is copied through a buffer. A larger one moves straight from and to its place.
pub const COPY_LIMIT: usize = 16 << 10;

/// The size of a large payload's header, which is the longest. After a shorter one, the kernel would copy an
/// aligned payload to a few bytes into a page, where Zen 3's string moves stall.
pub(super) const MAX_HEADER: usize = 64;

/// Why a peer's bytes were refused. The stream cannot be used afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    /// The kind of frame, or of atomic, does not exist.
    #[error("a request of an unknown kind")]
    Kind,
    /// The request reaches outside symmetric memory.
    #[error("a request that reaches outside symmetric memory")]
    Range,
    /// The word of an atomic is not aligned.
    #[error("a misaligned atomic")]
    Alignment,
    /// A strided request is empty, or carries more than [`COPY_LIMIT`].
    #[error("a strided request of an impossible size")]
    Shape,
    /// A reply was not asked for, or has the wrong length.
    #[error("a reply that fits no request")]
    Reply,
    /// The peer did not wait for replies.
    #[error("too many requests at once")]
    Window,
}

/// Blocks in the target's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Blocks {
    pub at: usize,
    pub stride: usize,
    pub block: usize,
    pub count: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Header {
    Put { at: usize, len: usize },
    Get { at: usize, len: usize },
    PutStrided(Blocks),
    GetStrided(Blocks),
    Update { at: usize, amo: Amo },
    Fetch { at: usize, amo: Amo },
    Message { tag: u128, len: usize },
    Reply { len: usize },
}

const PUT: u8 = 1;
const GET: u8 = 2;
const PUT_STRIDED: u8 = 3;
const GET_STRIDED: u8 = 4;
const UPDATE: u8 = 5;
const FETCH: u8 = 6;
const MESSAGE: u8 = 7;
const REPLY: u8 = 8;

#[inline(always)]
fn write<const N: usize>(out: &mut Vec<u8>, kind: u8, mut words: [u64; N]) {
    words[0] = words[0] << 8 | u64::from(kind);
    out.extend_from_slice(words.map(u64::to_le_bytes).as_flattened());
}

#[inline(always)]
fn write_atomic(out: &mut Vec<u8>, kind: u8, at: usize, amo: Amo) {
    let what = amo.op as u64 | (amo.width as u64) << 8;
    write(out, kind, [what, at as u64, amo.operand]);
    if amo.op == Op::CompareSwap {
        out.extend_from_slice(&amo.compare.to_le_bytes());
    }
}

/// Why no header could be read.
pub(super) enum NoHeader {
    Incomplete,
    Malformed(Malformed),
}

impl From<Malformed> for NoHeader {
    fn from(why: Malformed) -> Self {
        NoHeader::Malformed(why)
    }
}

#[inline(always)]
fn word(bytes: &mut &[u8]) -> Result<u64, NoHeader> {
    let (word, rest) = bytes.split_first_chunk().ok_or(NoHeader::Incomplete)?;
    *bytes = rest;
    Ok(u64::from_le_bytes(*word))
}

#[inline(always)]
fn narrow(word: u64) -> Result<usize, Malformed> {
    usize::try_from(word).map_err(|_| Malformed::Range)
}

fn read_blocks(block: usize, bytes: &mut &[u8]) -> Result<Blocks, NoHeader> {
    let (at, stride, count) = (narrow(word(bytes)?)?, narrow(word(bytes)?)?, narrow(word(bytes)?)?);
    match block.checked_mul(count) {
        Some(1..=COPY_LIMIT) => Ok(Blocks { at, stride, block, count }),
        _ => Err(Malformed::Shape.into()),
    }
}

#[inline(always)]
fn read_atomic(what: usize, bytes: &mut &[u8]) -> Result<(usize, Amo), NoHeader> {
    let op = *Op::ALL.get(what & 0xff).ok_or(Malformed::Kind)?;
    let width = match what >> 8 {
        4 => Width::W32,
        8 => Width::W64,
        _ => return Err(Malformed::Kind.into()),
    };
    let (at, operand) = (narrow(word(bytes)?)?, word(bytes)?);
    let compare = if op == Op::CompareSwap { word(bytes)? } else { 0 };
    Ok((at, Amo { op, width, operand, compare }))
}

impl Header {
    #[inline(always)]
    pub fn write(self, out: &mut Vec<u8>) {
        let blocks = |b: Blocks| [b.block, b.at, b.stride, b.count].map(|field| field as u64);
        let start = out.len();
        match self {
            Header::Put { at, len } => write(out, PUT, [len as u64, at as u64]),
            Header::Get { at, len } => write(out, GET, [len as u64, at as u64]),
            Header::PutStrided(place) => write(out, PUT_STRIDED, blocks(place)),
            Header::GetStrided(place) => write(out, GET_STRIDED, blocks(place)),
            Header::Update { at, amo } => write_atomic(out, UPDATE, at, amo),
            Header::Fetch { at, amo } => write_atomic(out, FETCH, at, amo),
            Header::Message { tag, len } => {
                write(out, MESSAGE, [len as u64]);
                out.extend_from_slice(&tag.to_le_bytes());
            }
            Header::Reply { len } => write(out, REPLY, [len as u64]),
        }
        if self.payload() > COPY_LIMIT {
            out.resize(start + MAX_HEADER, 0);
        }
    }

    /// Splits a header from the front of `bytes`.
    #[inline(always)]
    pub fn read(mut bytes: &[u8]) -> Result<(Header, &[u8]), NoHeader> {
        let (whole, rest) = (bytes, &mut bytes);
        let first = word(rest)?;
        let size = narrow(first >> 8)?;
        let header = match first.to_le_bytes()[0] {
            PUT => Header::Put { at: narrow(word(rest)?)?, len: size },
            GET => Header::Get { at: narrow(word(rest)?)?, len: size },
            PUT_STRIDED => Header::PutStrided(read_blocks(size, rest)?),
            GET_STRIDED => Header::GetStrided(read_blocks(size, rest)?),
            UPDATE => read_atomic(size, rest).map(|(at, amo)| Header::Update { at, amo })?,
            FETCH => read_atomic(size, rest).map(|(at, amo)| Header::Fetch { at, amo })?,
            MESSAGE => {
                Header::Message { tag: u128::from(word(rest)?) | u128::from(word(rest)?) << 64, len: size }
            }
            REPLY => Header::Reply { len: size },
            _ => return Err(Malformed::Kind.into()),
        };
        if header.payload() > COPY_LIMIT {
            bytes = whole.get(MAX_HEADER..).ok_or(NoHeader::Incomplete)?;
        }
        Ok((header, bytes))
    }

    /// The length of the payload.
    #[inline(always)]
    pub fn payload(self) -> usize {
        match self {
            Header::Put { len, .. } | Header::Message { len, .. } | Header::Reply { len } => len,
            Header::PutStrided(blocks) => blocks.block * blocks.count,
            Header::Get { .. } | Header::GetStrided(_) | Header::Update { .. } | Header::Fetch { .. } => 0,
        }
    }
}
