//! SENDs and receives: one [`Stream`] for each peer whose CPU this PE talks to.

use super::card::{Card, SCRATCH, or_fail, report_failure};
use super::control::{Control, Purpose};
use super::error::Result;
use super::ffi;
use super::nic::{Local, Nic, Remote, Verb, WorkRequest};
use super::port::{Buffer, Port};
use super::queue_pair::{Address, QueuePair};
use super::queues::{ReceiveQueue, index, narrow};
use super::stream::{self, FRAME, Stream};
use crate::wire::Endpoint;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::{iter, slice};

/// The send buffers. Every SEND is signalled, with its buffer's number as its id. Receive buffers are
/// numbered from here on.
const SENDS: usize = SCRATCH / FRAME;
/// The most SENDs to one peer that are under way.
const DEPTH: usize = 16;
/// The most receive buffers. Peers beyond those that they serve share them, and a NIC that finds none
/// free has the sender try again.
const MOST_RECEIVES: usize = 4096;

/// How far our connection to a peer has come. It is opened when there is first something to send.
#[derive(Clone, Copy)]
enum Link {
    Closed,
    Calling(usize),
    Open(usize),
}

struct Peer {
    stream: Stream,
    link: Link,
    in_flight: usize,
    /// Whether it is among the messenger's `busy` peers.
    listed: bool,
}

pub struct Messenger {
    /// Our ends of the connections that peers have opened, for messages or for RDMA, with the peer.
    accepted: Vec<(usize, QueuePair)>,
    pub card: Card,
    receives: Arc<ReceiveQueue>,
    receive_room: usize,
    /// The blocks that the receive buffers are cut from.
    blocks: Vec<Buffer>,
    buffers: Vec<Local>,
    free_sends: Vec<usize>,
    /// The peer that each send buffer was last used for.
    sent_to: [usize; SENDS],
    peers: HashMap<usize, Peer>,
    /// The peers that may have output.
    busy: Vec<usize>,
    control: Arc<Control>,
    my_pe: u32,
}

// SAFETY: its pointers lead to its own buffers.
unsafe impl Send for Messenger {}

impl Messenger {
    pub fn new(port: &Arc<Port>, control: &Arc<Control>, my_pe: usize, n_pes: usize) -> Result<Messenger> {
        let wanted =
            (0..n_pes.min(MOST_RECEIVES)).map(|nth| stream::buffers(stream::window(nth))).sum::<usize>();
        let allowed = port.device.attributes.max_srq_wr.unsigned_abs() as usize;
        let limits = port.limits(DEPTH, SENDS + wanted.min(MOST_RECEIVES).min(allowed));
        let receive_room = limits.completions - SENDS;
        Ok(Messenger {
            accepted: Vec::new(),
            card: Card::new(port, control, limits)?,
            receives: ReceiveQueue::new(port, receive_room)?,
            receive_room,
            blocks: Vec::new(),
            buffers: Vec::new(),
            free_sends: (0..SENDS).collect(),
            sent_to: [0; SENDS],
            peers: HashMap::new(),
            busy: Vec::new(),
            control: control.clone(),
            my_pe: narrow(my_pe),
        })
    }

    /// The stream with `pe`. Whatever is added to it leaves with the next [`Messenger::flush`].
    pub fn stream(&mut self, pe: usize) -> &mut Stream {
        let peer = match self.peers.entry(pe) {
            Entry::Occupied(peer) => peer.into_mut(),
            Entry::Vacant(place) => {
                // SAFETY: any thread may read and write a segment at any time.
                let stream = Stream::new(unsafe { Endpoint::new(self.control.segments) });
                place.insert(Peer { stream, link: Link::Closed, in_flight: 0, listed: false })
            }
        };
        if !std::mem::replace(&mut peer.listed, true) {
            self.busy.push(pe);
        }
        &mut peer.stream
    }

    /// Makes our end of a connection that `pe` opens, and gives its address and window.
    pub fn accept(&mut self, pe: usize, caller: &Address, purpose: Purpose) -> Result<(Address, u32)> {
        let receives = (purpose == Purpose::Messages).then_some(&self.receives);
        let pair = QueuePair::new(&self.card.completions, receives, 1, 0)?;
        pair.connect(caller)?;
        let (address, mut window) = (pair.address, 0);
        self.accepted.push((pe, pair));
        if purpose == Purpose::Messages {
            window = stream::window(self.blocks.len());
            self.add_buffers(stream::buffers(window))?;
            self.stream(pe).window = window;
        }
        Ok((address, window))
    }

    fn add_buffers(&mut self, wanted: usize) -> Result<()> {
        let count = wanted.min(self.receive_room - self.buffers.len());
        if count == 0 {
            return Ok(());
        }
        let block = Buffer::new(&self.card.completions.port, count * FRAME)?;
        let memory = block.local();
        self.blocks.push(block);
        (0..count).try_for_each(|nth| {
            self.buffers.push(memory.part(nth * FRAME, FRAME));
            self.post_receive(self.buffers.len() - 1)
        })
    }

    fn post_receive(&self, buffer: usize) -> Result<()> {
        // SAFETY: the buffer is ours, and is not read again until its completion.
        unsafe { self.receives.post(SENDS + buffer, self.buffers[buffer]) }
    }

    /// Handles some completions, and sends what can go. Returns whether anything happened.
    pub fn turn(&mut self) -> bool {
        let mut room = [MaybeUninit::uninit(); 16];
        let completions = or_fail(self.card.completions.poll(&mut room), None);
        for completion in completions {
            let (id, succeeded) = (index(completion.wr_id), completion.status == ffi::WC_SUCCESS);
            match id.checked_sub(SENDS) {
                None if succeeded => {
                    self.peers.entry(self.sent_to[id]).and_modify(|peer| peer.in_flight -= 1);
                    self.free_sends.push(id);
                }
                Some(buffer) if succeeded => self.receive(buffer, completion.byte_len as usize),
                None => report_failure(&self.card.completions.port, self.sent_to[id], completion),
                Some(_) => {
                    let mut accepted = self.accepted.iter();
                    if let Some((pe, _)) = accepted.find(|(_, pair)| pair.address.number == completion.qp_num)
                    {
                        report_failure(&self.card.completions.port, *pe, completion);
                    }
                }
            }
        }
        self.flush() | !completions.is_empty()
    }

    fn receive(&mut self, buffer: usize, len: usize) {
        // SAFETY: the NIC has written this much, and has finished with the buffer.
        let frame = unsafe { slice::from_raw_parts(self.buffers[buffer].address, len) };
        let (pe, mailbox) = (stream::sender(frame), self.control.tcp.mailbox());
        if let Err(error) = self.stream(pe).receive(frame, &mut |message| mailbox.deliver(pe, message)) {
            pmi::job::fail(&format!("PE {pe} sent a bad request: {error}"));
        }
        or_fail(self.post_receive(buffer), Some(pe));
    }

    /// Sends what credits and buffers allow. Returns whether there was any.
    pub fn flush(&mut self) -> bool {
        let free = self.free_sends.len();
        let mut busy = std::mem::take(&mut self.busy);
        busy.retain(|&pe| self.flush_to(pe));
        // The first in line can take every free buffer, so each has its turn at that.
        if !busy.is_empty() {
            busy.rotate_left(1);
        }
        self.busy = busy;
        self.free_sends.len() < free
    }

    /// Returns whether output is left.
    fn flush_to(&mut self, pe: usize) -> bool {
        let peer = self.peers.get_mut(&pe).expect("a busy peer has a stream");
        let (limits, scratch) = (self.card.limits(), self.card.scratch());
        while peer.stream.has_output() {
            match peer.link {
                Link::Closed => peer.link = Link::Calling(self.card.call(pe, Purpose::Messages)),
                Link::Calling(queue) => {
                    let Some((_, window)) = self.card.answered(queue) else { break };
                    (peer.link, peer.stream.credits) = (Link::Open(queue), window);
                }
                Link::Open(queue) => {
                    let Some(&id) = self.free_sends.last().filter(|_| peer.in_flight < limits.depth) else {
                        break;
                    };
                    let buffer = scratch.part(id * FRAME, FRAME);
                    // SAFETY: the buffer is free, so nothing else uses it.
                    let frame = unsafe { slice::from_raw_parts_mut(buffer.address, FRAME) };
                    let Some(len) = peer.stream.next_frame(self.my_pe, frame) else { break };
                    let local = Local { len, key: buffer.key.filter(|_| len > limits.inline), ..buffer };
                    let send = WorkRequest {
                        verb: Verb::Send,
                        local,
                        remote: Remote::default(),
                        signalled: true,
                        fenced: false,
                    };
                    self.free_sends.pop();
                    self.sent_to[id] = pe;
                    peer.in_flight += 1;
                    // SAFETY: the buffer is not free again until its completion.
                    unsafe { self.card.post_as(id, queue, iter::once(send)) };
                }
            }
        }
        peer.listed = peer.stream.has_output();
        peer.listed
    }

    /// Whether output is waiting for a connection, a credit, a buffer or a flush.
    pub fn has_output(&self) -> bool {
        !self.busy.is_empty()
    }

    /// Whether everything has reached a peer's receive buffers.
    pub fn is_idle(&self) -> bool {
        !self.has_output() && self.free_sends.len() == SENDS
    }
}
