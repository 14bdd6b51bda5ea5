//! Every peer's endpoint and link, and the turn that moves them on.

use super::events::ready;
use super::link::{Broken, Link};
use super::switchboard::{Directory, Switchboard};
use crate::net::mailbox::Mailbox;
use crate::wire::{Endpoint, Mark};
use memheap::Segments;
use rustix::event::epoll::{self, EventData, EventFlags};
use std::io;
use std::mem::{self, MaybeUninit};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The size of the one buffer that small requests are read into.
const BUFFER: usize = 32 << 10;

/// The switchboard's token. A link's is its PE.
const SWITCHBOARD: u64 = u64::MAX;

/// How often the handshakes' timers are looked at, and how often the links are checked for a cut.
const TIMERS: Duration = Duration::from_millis(25);
const CHECKS: Duration = Duration::from_millis(900);

/// While one peer does all the talking, turns read its socket without asking the poller first, which saves a
/// system call in each round trip. The poller is still asked this often.
const FAVOUR: Duration = Duration::from_micros(10);

struct Peer {
    endpoint: Endpoint,
    link: Option<Link>,
    /// Whether it is in [`Engine::sending`].
    listed: bool,
    /// Its link broke, after finalize or in a job that is ending.
    lost: bool,
}

pub(super) struct Engine {
    me: usize,
    segments: &'static Segments,
    mailbox: Arc<Mailbox>,
    poller: Arc<OwnedFd>,
    switchboard: Switchboard,
    /// By PE. An entry appears on first use.
    peers: Vec<Option<Box<Peer>>>,
    /// The PEs that have an entry.
    known: Vec<usize>,
    /// The PEs that may have output, or are congested.
    sending: Vec<usize>,
    /// Whether any peer may be congested.
    pub congested: bool,
    /// The last PE that the poller found ready, and whether it was the only one the last two times.
    talker: (usize, bool),
    polled: Instant,
    timers_seen: Instant,
    links_checked: Instant,
    buffer: Box<[u8]>,
}

impl Engine {
    pub fn new(
        directory: Directory,
        segments: &'static Segments,
        mailbox: Arc<Mailbox>,
        poller: Arc<OwnedFd>,
    ) -> io::Result<Engine> {
        let (me, peers) = (directory.me, (0..directory.n_pes).map(|_| None).collect());
        let switchboard = Switchboard::new(directory)?;
        epoll::add(&poller, switchboard.descriptor(), EventData::new_u64(SWITCHBOARD), EventFlags::IN)?;
        Ok(Engine {
            me,
            segments,
            mailbox,
            poller,
            switchboard,
            peers,
            known: Vec::new(),
            sending: Vec::new(),
            congested: false,
            talker: (me, false),
            polled: Instant::now(),
            timers_seen: Instant::now(),
            links_checked: Instant::now(),
            buffer: vec![0; BUFFER].into(),
        })
    }

    /// The endpoint for `pe`. What is submitted to it leaves at the next [`Engine::flush`].
    #[inline]
    pub fn endpoint(&mut self, pe: usize) -> &mut Endpoint {
        let peer = self.peers[pe].get_or_insert_with(|| {
            self.known.push(pe);
            // SAFETY: the table holds this PE's symmetric memory, which stays mapped.
            let endpoint = unsafe { Endpoint::new(self.segments) };
            Box::new(Peer { endpoint, link: None, listed: false, lost: false })
        });
        if !mem::replace(&mut peer.listed, true) {
            self.sending.push(pe);
        }
        &mut peer.endpoint
    }

    /// A mark for the confirmation of `ticket`, unless the window is full.
    pub fn confirm(&mut self, pe: usize, ticket: u64) -> Option<Mark> {
        let endpoint = self.endpoint(pe);
        endpoint.can_ask().then(|| endpoint.confirm(ticket))
    }

    /// Whether every peer has confirmed all that it was sent. Asks those that have not.
    pub fn is_idle(&mut self) -> bool {
        let tickets = self.known.iter().filter_map(|&pe| {
            let endpoint = &self.peers[pe].as_ref()?.endpoint;
            (!endpoint.is_confirmed(endpoint.ticket())).then(|| (pe, endpoint.ticket()))
        });
        let open = Vec::from_iter(tickets);
        for &(pe, ticket) in &open {
            self.confirm(pe, ticket);
        }
        open.is_empty()
    }

    /// Whether there is output that no event will announce room for.
    pub fn can_send(&self) -> bool {
        self.sending.iter().any(|&pe| {
            self.peers[pe].as_ref().is_some_and(|peer| {
                peer.endpoint.pending() > 0
                    && (pe == self.me || peer.link.as_ref().is_some_and(|link| !link.full))
            })
        })
    }

    /// Sends what the sockets take. Returns whether anything left.
    pub fn flush(&mut self) -> bool {
        let (mut moved, mut sending) = (false, mem::take(&mut self.sending));
        self.congested = false;
        sending.retain(|&pe| {
            match self.send(pe) {
                Ok(sent) => moved |= sent,
                Err(why) => self.drop_link(pe, &why),
            }
            let Some(peer) = &mut self.peers[pe] else { return false };
            let congested = peer.endpoint.is_congested();
            self.congested |= congested;
            peer.listed = congested || peer.endpoint.pending() > 0;
            peer.listed
        });
        self.sending = sending;
        moved
    }

    fn send(&mut self, pe: usize) -> Result<bool, Broken> {
        let Some(Peer { endpoint, link, lost, .. }) = self.peers[pe].as_deref_mut() else { return Ok(false) };
        if pe == self.me {
            let len = endpoint.fill(&mut self.buffer);
            endpoint.receive(&self.buffer[..len], &mut |message| self.mailbox.deliver(pe, message))?;
            return Ok(len > 0);
        }
        let Some(link) = link else {
            if endpoint.pending() > 0 && !*lost {
                self.switchboard.call(pe);
            }
            return Ok(false);
        };
        let sent = link.send(endpoint)?;
        if link.full != link.watching_room {
            link.watching_room = link.full;
            let interest = if link.full { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN };
            epoll::modify(&self.poller, &link.socket, token(pe), interest).map_err(io::Error::from)?;
        }
        Ok(sent)
    }

    /// Sends, serves what has arrived, and sends the replies. Returns whether anything happened.
    pub fn turn(&mut self) -> bool {
        let sent = self.flush();
        let now = Instant::now();
        let served = match self.talker {
            (pe, true) if now - self.polled < FAVOUR && self.sending.is_empty() => self.receive(pe),
            _ => self.poll(now),
        };
        if served {
            self.flush();
        }
        sent | served
    }

    /// Asks the poller, and serves whatever it finds.
    pub fn poll(&mut self, now: Instant) -> bool {
        self.polled = now;
        let mut events = [MaybeUninit::uninit(); 64];
        let mut served = false;
        for event in ready(&self.poller, &mut events) {
            let (flags, token) = (event.flags, event.data.u64());
            let Some(pe) = usize::try_from(token).ok().filter(|_| token != SWITCHBOARD) else {
                served |= self.open_links();
                continue;
            };
            self.talker = (pe, self.talker.0 == pe);
            if flags.contains(EventFlags::OUT)
                && let Some(link) = self.peers[pe].as_mut().and_then(|peer| peer.link.as_mut())
            {
                link.full = false;
                served = true;
            }
            if flags != EventFlags::OUT {
                served |= self.receive(pe);
            }
        }
        if now - self.timers_seen >= TIMERS {
            self.timers_seen = now;
            served |= self.open_links();
        }
        if now - self.links_checked >= CHECKS {
            self.links_checked = now;
            self.check_links();
        }
        served
    }

    fn receive(&mut self, pe: usize) -> bool {
        let Some(Peer { endpoint, link: Some(link), .. }) = self.peers[pe].as_deref_mut() else {
            return false;
        };
        match link.receive(endpoint, &mut self.buffer, &mut |message| self.mailbox.deliver(pe, message)) {
            Ok(false) => return false,
            // It may have replies to send.
            Ok(true) => drop(self.endpoint(pe)),
            Err(why) => self.drop_link(pe, &why),
        }
        true
    }

    fn open_links(&mut self) -> bool {
        let opened =
            self.switchboard.poll(|pe| self.peers[pe].as_ref().is_some_and(|p| p.link.is_some() || p.lost));
        let any = !opened.is_empty();
        for (pe, socket) in opened {
            self.endpoint(pe);
            match (epoll::add(&self.poller, &socket, token(pe), EventFlags::IN), &mut self.peers[pe]) {
                (Ok(()), Some(peer)) => peer.link = Some(Link::new(socket)),
                (result, _) => pmi::job::fail(&format!("cannot watch the connection to PE {pe}: {result:?}")),
            }
        }
        any
    }

    fn check_links(&mut self) {
        for index in 0..self.known.len() {
            let pe = self.known[index];
            let link = self.peers[pe].as_mut().and_then(|peer| peer.link.as_mut());
            if let Some(Err(why)) = link.map(|link| link.check(self.switchboard.directory.link_timeout)) {
                self.drop_link(pe, &why);
            }
        }
    }

    /// A sender of nonsense loses only its connection, unless requests of this PE's went with it.
    #[cold]
    fn drop_link(&mut self, pe: usize, why: &Broken) {
        let Some(peer) = &mut self.peers[pe] else { return };
        if let Some(link) = peer.link.take() {
            // Closing would not do: a forked child may hold the socket too.
            epoll::delete(&self.poller, &link.socket).expect("a link's socket is registered");
        }
        if matches!(why, Broken::Malformed(_)) && peer.endpoint.is_confirmed(peer.endpoint.ticket()) {
            peer.endpoint.restart();
        } else {
            peer.lost = true;
            (self.switchboard.directory.lost)(pe, &why.to_string());
        }
    }
}

fn token(pe: usize) -> EventData {
    EventData::new_u64(pe as u64)
}
