//! What a PE can ask of another.

use super::COPY_LIMIT;
use crate::Strides;
use atomic::Amo;

/// One operation on the peer's memory at symmetric offset `at`. A put-with-signal is a put and then an atomic,
/// since the peer executes requests in order.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the fields are those of the OpenSHMEM calls")]
pub enum Request {
    /// Up to [`COPY_LIMIT`] bytes are copied at once. More are read as they are sent.
    Put { at: usize, source: *const u8, len: usize },
    /// `dest` is written when the reply comes.
    Get { at: usize, dest: *mut u8, len: usize },
    /// Made by [`Request::put_strided`]. The blocks are copied at once.
    PutStrided { at: usize, source: *const u8, strides: Strides },
    /// Made by [`Request::get_strided`].
    GetStrided { at: usize, dest: *mut u8, strides: Strides },
    /// Unless `old` is null, the old value is written there, in the atomic's width, when the reply comes.
    Atomic { at: usize, amo: Amo, old: *mut u8 },
}

/// Cuts a transfer into runs of blocks that fit one frame, or into single blocks. Yields each run with its
/// distances into the destination and the source.
fn runs(strides: Strides) -> impl Iterator<Item = (usize, usize, Strides)> {
    let most = (COPY_LIMIT / strides.block).max(1);
    (0..strides.count).step_by(most).map(move |first| {
        let run = Strides { count: most.min(strides.count - first), ..strides };
        (first * strides.dest, first * strides.source, run)
    })
}

impl Request {
    /// The requests that make up a strided put, which must not be empty.
    pub fn put_strided(at: usize, source: *const u8, strides: Strides) -> impl Iterator<Item = Request> {
        runs(strides).map(move |(there, here, strides)| {
            let (at, source) = (at + there, source.wrapping_add(here));
            match strides.count {
                1 => Request::Put { at, source, len: strides.block },
                _ => Request::PutStrided { at, source, strides },
            }
        })
    }

    /// The requests that make up a strided get, which must not be empty.
    pub fn get_strided(at: usize, dest: *mut u8, strides: Strides) -> impl Iterator<Item = Request> {
        runs(strides).map(move |(here, there, strides)| {
            let (at, dest) = (at + there, dest.wrapping_add(here));
            match strides.count {
                1 => Request::Get { at, dest, len: strides.block },
                _ => Request::GetStrided { at, dest, strides },
            }
        })
    }

    /// Whether the endpoint reads the source after [`submit`](super::Endpoint::submit) has returned.
    #[inline]
    pub fn lends_source(&self) -> bool {
        matches!(*self, Request::Put { len, .. } if len > COPY_LIMIT)
    }
}
