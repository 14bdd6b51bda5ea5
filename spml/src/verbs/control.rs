//! What PEs tell each other over TCP: queue-pair handshakes and the keys of segments.
//!
//! A connection carries requests one way. Its initiator sends the address of a new queue pair, and the
//! target answers with that of another. Two PEs that start at once just make two connections.

use super::error::Result;
use super::handover::lock;
use super::port::{Port, Registration};
use super::queue_pair::Address;
use crate::tcp::Tcp;
use bytemuck::{Pod, Zeroable};
use memheap::{KeyCache, MAX_SEGMENTS, RemoteKey, Segment, Segments};
use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex};

/// What a connection carries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Rdma,
    Messages,
}

const CONNECT_RDMA: u32 = 0;
const CONNECT_MESSAGES: u32 = 1;
const ACCEPT: u32 = 2;
const ASK_KEY: u32 = 3;
const KEY: u32 = 4;

/// Every message has this shape, and leaves what it does not use zero.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Note {
    kind: u32,
    /// The initiator's queue pair, or the segment.
    subject: u32,
    address: Address,
    /// The window given to a connection for messages.
    window: u32,
    rkey: u32,
    base: u64,
}

pub struct Control {
    pub tcp: &'static Tcp,
    pub segments: &'static Segments,
    /// The questions that have not been answered.
    open_questions: AtomicUsize,
    /// The answers that their initiators have yet to take, by the number of the initiator's queue pair.
    accepted: Mutex<HashMap<u32, (Address, u32)>>,
    remote_keys: KeyCache,
    /// The (PE, segment) pairs that have been asked for and are not known yet.
    asked: Mutex<HashSet<(usize, usize)>>,
    registrations: Mutex<Vec<(Registration, u64)>>,
    /// A segment's address reaches a thread only after its key is stored, so no ordering is needed.
    local_keys: [AtomicU32; MAX_SEGMENTS],
}

impl Control {
    pub fn new(tcp: &'static Tcp, segments: &'static Segments, n_pes: usize) -> Control {
        Control {
            tcp,
            segments,
            open_questions: AtomicUsize::new(0),
            accepted: Mutex::default(),
            remote_keys: KeyCache::new(n_pes),
            asked: Mutex::default(),
            registrations: Mutex::default(),
            local_keys: [const { AtomicU32::new(0) }; MAX_SEGMENTS],
        }
    }

    pub fn register(&self, port: &Arc<Port>, segment: Segment) -> Result<()> {
        // SAFETY: peers may write a segment at any time.
        let registration =
            unsafe { Registration::new(port, segment.base, segment.len, port.remote_access()) }?;
        self.local_keys[segment.index].store(registration.lkey, Relaxed);
        let mut registrations = lock(&self.registrations);
        assert_eq!(registrations.len(), segment.index, "segments are registered in order");
        registrations.push((registration, segment.base.addr() as u64));
        Ok(())
    }

    pub fn unregister(&self, segment: Segment) {
        lock(&self.registrations).truncate(segment.index);
    }

    #[inline]
    pub fn local_key(&self, segment: usize) -> u32 {
        self.local_keys[segment].load(Relaxed)
    }

    /// The key of `pe`'s segment. If it is not known, it is asked for, once.
    #[inline]
    pub fn remote_key(&self, pe: usize, segment: usize) -> Option<RemoteKey> {
        self.remote_keys.get(pe, segment).or_else(|| self.miss(pe, segment))
    }

    #[cold]
    fn miss(&self, pe: usize, segment: usize) -> Option<RemoteKey> {
        let mut asked = lock(&self.asked);
        let key = self.remote_keys.get(pe, segment);
        if key.is_none() && asked.insert((pe, segment)) {
            self.ask(pe, Note { kind: ASK_KEY, subject: super::queues::narrow(segment), ..Note::zeroed() });
        }
        key
    }

    /// Asks `pe` to connect to the queue pair at `address`.
    pub fn call(&self, pe: usize, address: Address, purpose: Purpose) {
        let kind = if purpose == Purpose::Rdma { CONNECT_RDMA } else { CONNECT_MESSAGES };
        self.ask(pe, Note { kind, subject: address.number, address, ..Note::zeroed() });
    }

    /// Takes the answer to a call: the peer's address, and the window that it gives.
    pub fn answer(&self, caller: &Address) -> Option<(Address, u32)> {
        lock(&self.accepted).remove(&caller.number)
    }

    pub fn expects_answers(&self) -> bool {
        self.open_questions.load(Relaxed) > 0
    }

    fn ask(&self, pe: usize, note: Note) {
        self.open_questions.fetch_add(1, Relaxed);
        self.tell(pe, note);
    }

    fn tell(&self, pe: usize, note: Note) {
        self.tcp.send_control(pe, bytemuck::bytes_of(&note));
    }

    /// Handles what has arrived, and returns whether there was any. `accept` makes the target's end of a
    /// connection, and gives its address and window.
    pub fn serve(&self, mut accept: impl FnMut(usize, &Address, Purpose) -> (Address, u32)) -> bool {
        let mut served = false;
        while let Some((pe, bytes)) = self.tcp.take_control() {
            served = true;
            let note: Note = bytemuck::pod_read_unaligned(&bytes);
            let segment = note.subject as usize;
            match note.kind {
                CONNECT_RDMA | CONNECT_MESSAGES => {
                    let purpose = if note.kind == CONNECT_RDMA { Purpose::Rdma } else { Purpose::Messages };
                    let (address, window) = accept(pe, &note.address, purpose);
                    self.tell(pe, Note { kind: ACCEPT, address, window, ..note });
                }
                ASK_KEY => {
                    // Growth ends in a vote, so a segment is registered everywhere before it is used anywhere.
                    let (registration, base) = &lock(&self.registrations)[segment];
                    self.tell(pe, Note { kind: KEY, rkey: registration.rkey, base: *base, ..note });
                }
                ACCEPT => {
                    lock(&self.accepted).insert(note.subject, (note.address, note.window));
                    self.open_questions.fetch_sub(1, Relaxed);
                }
                _ => {
                    self.remote_keys.insert(pe, segment, RemoteKey { base: note.base, rkey: note.rkey });
                    lock(&self.asked).remove(&(pe, segment));
                    self.open_questions.fetch_sub(1, Relaxed);
                }
            }
        }
        served
    }
}
