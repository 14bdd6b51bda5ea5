//! Puts and gets, cut into work requests.

use super::{Engine, Stamp, Then};
use crate::verbs::nic::{Local, Nic, Verb};
use crate::{Strides, copy};

/// A strided get reads the gaps too, and so many blocks at once, if they are at most this far apart.
const DENSE_STRIDE: usize = 512;

/// A put or a get, and how far it has been started.
pub struct Transfer {
    pe: usize,
    at: usize,
    local: *mut u8,
    remote_stride: usize,
    local_stride: usize,
    block: usize,
    /// The blocks that are left, from `at` and `local` on.
    count: usize,
    /// The bytes of the first of those that have been started.
    offset: usize,
    /// The request after whose completion the local memory is the caller's again, or zero.
    lent_until: Stamp,
}

impl Transfer {
    #[inline]
    pub fn contiguous(pe: usize, at: usize, local: *mut u8, len: usize) -> Transfer {
        let count = usize::from(len > 0);
        Transfer {
            pe,
            at,
            local,
            remote_stride: 0,
            local_stride: 0,
            block: len,
            count,
            offset: 0,
            lent_until: 0,
        }
    }

    pub fn strided(
        pe: usize,
        at: usize,
        local: *mut u8,
        [remote, here]: [usize; 2],
        shape: Strides,
    ) -> Transfer {
        if [remote, here] == [shape.block; 2] {
            return Transfer::contiguous(pe, at, local, shape.block * shape.count);
        }
        let first = Transfer::contiguous(pe, at, local, shape.block);
        Transfer { remote_stride: remote, local_stride: here, count: shape.count, ..first }
    }

    fn next_local(&self) -> *mut u8 {
        self.local.wrapping_add(self.offset)
    }

    fn skip_blocks(&mut self, blocks: usize) {
        self.at = self.at.wrapping_add(blocks.wrapping_mul(self.remote_stride));
        self.local = self.local.wrapping_add(blocks.wrapping_mul(self.local_stride));
        (self.count, self.offset) = (self.count - blocks, 0);
    }

    #[inline]
    fn advance(&mut self, len: usize) {
        self.offset += len;
        if self.offset == self.block {
            self.skip_blocks(1);
        }
    }
}

impl<N: Nic> Engine<N> {
    /// As much of `len` bytes at `address` as one segment holds, if they start in one.
    fn registered(&self, address: *mut u8, len: usize) -> Option<Local> {
        let segment = self.nic.segments().find_local(address)?;
        let len = len.min(segment.len - (address.addr() - segment.base.addr()));
        Some(Local { address, len, key: Some(self.nic.local_key(segment.index)) })
    }

    /// A bounce buffer for the next request. If there is no room, this makes sure that room will come.
    fn borrow(&mut self, queue: usize, len: usize) -> Option<Local> {
        let oldest = match self.bounce.lend(len, queue, self.clock + 1) {
            Ok(buffer) => return Some(buffer),
            Err(oldest) => oldest,
        };
        if !self.queues[oldest.queue].will_complete(oldest.stamp) {
            self.flush(oldest.queue);
        }
        None
    }

    /// Starts what is left of a put. Only if it is `awaited` will [`Engine::returned`] tell of its end.
    ///
    /// # Safety
    /// The source must stay valid until it has been returned, or the engine has settled.
    #[inline]
    pub unsafe fn put(&mut self, put: &mut Transfer, awaited: bool) -> Option<()> {
        while put.count > 0 {
            let (queue, remote, room) = self.reach(put.pe, put.at + put.offset)?;
            let (source, left) = (put.next_local(), put.block - put.offset);
            let len = left.min(room).min(self.limits.message);
            let inline = len <= self.limits.inline;
            let direct = if inline { None } else { self.registered(source, len) };
            let bounced = if inline || direct.is_some() { 0 } else { len.min(self.bounce.piece()) };
            let len = direct.map_or(if inline { len } else { bounced }, |local| local.len);

            let lent = direct.is_some() || put.lent_until != 0;
            let ends_loan = awaited && lent && put.count == 1 && len == left;
            let frees_buffers = self.queues[queue].unsignalled_bytes + bounced >= self.bounce.piece();
            let signalled = self.admit(queue, false, ends_loan || frees_buffers)?;

            let local = match direct {
                Some(local) => local,
                None if inline => {
                    let address = self.inline.as_mut_ptr().wrapping_add(self.held.len() * self.limits.inline);
                    Local { address, len, key: None }
                }
                None => self.borrow(queue, len)?,
            };
            if direct.is_none() {
                // SAFETY: the caller's promise, and `local` is `len` bytes that only this request has.
                unsafe { copy::bytes(local.address, source, len) };
            }
            self.queues[queue].unsignalled_bytes += bounced;
            let stamp = self.push(queue, Verb::Write, local, remote, signalled.then_some(Then::Nothing));
            if lent {
                put.lent_until = stamp;
            }
            put.advance(len);
        }
        Some(())
    }

    /// Starts what is left of a get.
    ///
    /// # Safety
    /// The destination must stay valid until it has been returned, or the engine has settled.
    pub unsafe fn get(&mut self, get: &mut Transfer) -> Option<()> {
        while get.count > 0 {
            let (queue, remote, room) = self.reach(get.pe, get.at + get.offset)?;
            self.admit(queue, true, true)?;
            let (dest, room) = (get.next_local(), room.min(self.limits.message));
            let (len, most_bounced) = (room.min(get.block - get.offset), room.min(self.bounce.piece()));
            let dense = get.offset == 0 && (1..=DENSE_STRIDE).contains(&get.remote_stride);
            let gaps = if dense { most_bounced.saturating_sub(get.block) / get.remote_stride } else { 0 };
            let count = get.count.min(gaps + 1);

            let (local, then) = match self.registered(dest, len) {
                Some(local) if count == 1 => (local, Then::Nothing),
                _ => {
                    let block = len.min(most_bounced);
                    let strides = Strides { dest: get.local_stride, source: get.remote_stride, block, count };
                    let buffer = self.borrow(queue, (count - 1) * get.remote_stride + block)?;
                    (buffer, Then::Deliver { dest, from: buffer.address, strides })
                }
            };
            get.lent_until = self.push(queue, Verb::Read, local, remote, Some(then));
            if count == 1 { get.advance(local.len) } else { get.skip_blocks(count) }
        }
        Some(())
    }

    /// Succeeds once the engine has finished with the local memory of a transfer that is fully started.
    #[inline]
    pub fn returned(&self, transfer: &Transfer) -> Option<()> {
        let until = transfer.lent_until;
        (until == 0 || self.queues[self.queue_of[transfer.pe] - 1].completed >= until).then_some(())
    }
}
