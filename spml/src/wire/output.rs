//! The bytes that wait to be sent.

use super::frame::{COPY_LIMIT, Header};
use super::mark::Counter;
use crate::{Strides, copy};
use std::collections::VecDeque;
use std::iter;

/// The copied bytes, and the loans, at which the queue counts as full.
const FULL_BYTES: usize = 128 << 10;
const FULL_LOANS: usize = 128;

/// Memory that is sent from where it is.
struct Loan {
    /// Its place in the stream: before this index of [`Output::copied`].
    before: usize,
    from: *const u8,
    len: usize,
}

/// Headers and small payloads in one buffer, with large payloads on loan between them.
#[derive(Default)]
pub(super) struct Output {
    copied: Vec<u8>,
    /// How much of `copied` has been sent.
    start: usize,
    loans: VecDeque<Loan>,
    lent: u64,
    pub sent: Counter,
}

impl Output {
    #[inline]
    pub fn len(&self) -> u64 {
        (self.copied.len() - self.start) as u64 + self.lent
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.copied.len() - self.start >= FULL_BYTES || self.loans.len() >= FULL_LOANS
    }

    /// The place in the stream just past what is queued.
    #[inline]
    pub fn end(&self) -> u64 {
        self.sent.get() + self.len()
    }

    #[inline(always)]
    pub fn header(&mut self, header: Header) {
        header.write(&mut self.copied);
    }

    /// Appends `len` bytes, which `fill` must write.
    #[inline(always)]
    unsafe fn append(&mut self, len: usize, fill: impl FnOnce(*mut u8)) {
        self.copied.reserve(len);
        fill(self.copied.spare_capacity_mut().as_mut_ptr().cast());
        // SAFETY: the room was reserved, and has been written.
        unsafe { self.copied.set_len(self.copied.len() + len) };
    }

    /// # Safety
    /// `from` must be readable now, and until it is sent if `len` exceeds [`COPY_LIMIT`].
    #[inline(always)]
    pub unsafe fn payload(&mut self, from: *const u8, len: usize) {
        if len > COPY_LIMIT {
            self.loans.push_back(Loan { before: self.copied.len(), from, len });
            self.lent += len as u64;
        } else {
            // SAFETY: the caller's promise; `append` gives room for `len` bytes.
            unsafe { self.append(len, |to| copy::bytes(to, from, len)) }
        }
    }

    /// Appends `count` blocks with no gaps between them.
    ///
    /// # Safety
    /// The blocks must be readable.
    pub unsafe fn pack(&mut self, from: *const u8, stride: usize, block: usize, count: usize) {
        let strides = Strides { dest: block, source: stride, block, count };
        // SAFETY: the caller's promise; `append` gives room for all the blocks.
        unsafe { self.append(block * count, |to| copy::strided(to, from, strides)) }
    }

    /// The queue's contents in order, as addresses and lengths. None is empty.
    pub fn pieces(&self) -> impl Iterator<Item = (*const u8, usize)> {
        let mut start = self.start;
        let loans = self.loans.iter().map(|loan| (loan.before, (loan.from, loan.len)));
        let last = iter::once((self.copied.len(), (self.copied.as_ptr(), 0)));
        let pairs = loans.chain(last).flat_map(move |(before, loan)| {
            let copied = &self.copied[std::mem::replace(&mut start, before)..before];
            [(copied.as_ptr(), copied.len()), loan]
        });
        pairs.filter(|&(_, len)| len > 0)
    }

    /// Removes `len` bytes from the front.
    pub fn consume(&mut self, len: usize) {
        let mut left = len;
        while let Some(loan) = self.loans.front_mut().filter(|loan| loan.before - self.start < left) {
            left -= loan.before - self.start;
            self.start = loan.before;
            let taken = left.min(loan.len);
            (loan.from, loan.len) = (loan.from.wrapping_add(taken), loan.len - taken);
            self.lent -= taken as u64;
            left -= taken;
            if loan.len == 0 {
                self.loans.pop_front();
            }
        }
        self.start += left;
        if self.start >= self.copied.len() - self.start {
            self.copied.drain(..self.start);
            self.loans.iter_mut().for_each(|loan| loan.before -= self.start);
            self.start = 0;
        }
        self.sent.add(len as u64);
    }
}
