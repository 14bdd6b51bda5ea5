//! Opening connections: calling a peer at each of its addresses, and answering calls.
//!
//! No data flows before both [greetings](super::greeting), so a connection can be given up until then. When two
//! PEs call each other at once, the lower one hangs up on the higher one's call, and both use the other.

use super::events::ready;
use super::greeting::{ANSWER, CALL, Heard, greeting};
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use socket2::{SockAddr, Socket, Type};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

/// The most callers that may be waiting to present the key. One more pushes the oldest out, and if that was a
/// peer, it calls again.
pub(super) const MAX_STRANGERS: usize = 64;

/// How long one address has before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

/// The pause before a peer that hung up is called again.
const PAUSE: Duration = Duration::from_millis(50);

/// The listener's token. A handshake's is its number, from 1.
const LISTENER: u64 = 0;

/// Who this PE is, and how it finds the others.
pub(super) struct Directory {
    pub me: usize,
    pub n_pes: usize,
    pub key: [u8; 16],
    pub listener: Socket,
    /// Where a PE may be listening, best first.
    pub addresses: Box<dyn Fn(usize) -> Vec<SockAddr> + Send>,
    pub link_timeout: Duration,
    /// Told when a peer is out of reach, and why.
    pub lost: fn(usize, &str),
}

/// A connection that is not a link yet.
struct Handshake {
    socket: Socket,
    /// Whom it is for, and at which address, if this PE is the caller.
    callee: Option<(usize, SockAddr)>,
    connecting: bool,
    since: Instant,
    heard: Heard,
}

/// The attempts to reach one peer. A round tries each address once.
struct Call {
    /// The next address is last.
    untried: Vec<SockAddr>,
    next_attempt: Instant,
    attempts: usize,
    /// Whether a failure of this round may pass.
    hopeful: bool,
    first_round_ended: Option<Instant>,
    failures: Vec<String>,
}

pub(super) struct Switchboard {
    pub directory: Directory,
    poller: OwnedFd,
    handshakes: BTreeMap<u64, Handshake>,
    newest: u64,
    calls: BTreeMap<usize, Call>,
}

/// Ends the job if `error` says that no descriptor is left.
fn check_descriptors(error: &io::Error) {
    if is_out_of_descriptors(error) {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        pmi::job::fail(&format!(
            "cannot open a connection: {error}. Each peer in use needs a descriptor, and this process may have \
             {limit} (RLIMIT_NOFILE). Raise the hard limit, `ulimit -Hn`"
        ));
    }
}

fn is_out_of_descriptors(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

impl Switchboard {
    pub fn new(directory: Directory) -> io::Result<Switchboard> {
        let poller = epoll::create(CreateFlags::CLOEXEC)?;
        directory.listener.set_nonblocking(true)?;
        epoll::add(&poller, &directory.listener, EventData::new_u64(LISTENER), EventFlags::IN)?;
        Ok(Switchboard {
            directory,
            poller,
            handshakes: BTreeMap::new(),
            newest: LISTENER,
            calls: BTreeMap::new(),
        })
    }

    /// Readable when [`Switchboard::poll`] has something to do. Its timers need calls as well.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.poller.as_fd()
    }

    /// Starts to call `pe`, unless that is under way.
    pub fn call(&mut self, pe: usize) {
        if !self.calls.contains_key(&pe) {
            let now = Instant::now();
            self.start_round(pe, now, None);
            self.advance(pe, now);
        }
    }

    /// Moves every handshake on, and returns the new links. `is_linked` says which peers have one.
    pub fn poll(&mut self, is_linked: impl Fn(usize) -> bool) -> Vec<(usize, Socket)> {
        let mut links: Vec<(usize, Socket)> = Vec::new();
        let mut events = [MaybeUninit::uninit(); 64];
        for token in ready(&self.poller, &mut events).iter().map(|event| event.data.u64()) {
            if token == LISTENER {
                self.accept();
                continue;
            }
            match self.greet(token, |pe| is_linked(pe) || links.iter().any(|link| link.0 == pe)) {
                Ok(Some(pe)) => links.extend(self.finish(token, pe)),
                Ok(None) => {}
                Err(error) => self.abandon(token, &error),
            }
        }
        // A peer that has taken the call may be stopped, so its answer has no time limit.
        let (now, limit) = (Instant::now(), self.directory.link_timeout);
        for token in
            self.select(|shake| (shake.connecting || shake.callee.is_none()) && now - shake.since > limit)
        {
            self.abandon(token, &ErrorKind::TimedOut.into());
        }
        for pe in Vec::from_iter(self.calls.keys().copied()) {
            self.advance(pe, now);
        }
        links
    }

    /// The tokens of some handshakes, oldest first.
    fn select(&self, wanted: impl Fn(&Handshake) -> bool) -> Vec<u64> {
        self.handshakes.iter().filter(|(_, handshake)| wanted(handshake)).map(|(&token, _)| token).collect()
    }

    fn start_round(&mut self, pe: usize, next_attempt: Instant, first_round_ended: Option<Instant>) {
        let mut untried = (self.directory.addresses)(pe);
        untried.reverse();
        let call =
            Call { untried, next_attempt, attempts: 0, hopeful: false, first_round_ended, failures: vec![] };
        self.calls.insert(pe, call);
    }

    /// Tries the next address when its time has come, and starts again or gives up when all have failed.
    fn advance(&mut self, pe: usize, now: Instant) {
        while let Some(call) = self.calls.get_mut(&pe).filter(|call| now >= call.next_attempt) {
            if let Some(address) = call.untried.pop() {
                (call.attempts, call.next_attempt) = (call.attempts + 1, now + HEAD_START);
                if let Err(error) = self.connect(pe, &address) {
                    self.note_failure(pe, &address, &error, now);
                }
                continue;
            }
            if call.attempts == 0 {
                let ended = call.first_round_ended.unwrap_or(now);
                if call.hopeful && now - ended < self.directory.link_timeout {
                    self.start_round(pe, now + PAUSE, Some(ended));
                } else {
                    let why = format!("cannot connect to it ({})", call.failures.join("; "));
                    self.calls.remove(&pe);
                    (self.directory.lost)(pe, &why);
                }
            }
            break;
        }
    }

    fn connect(&mut self, pe: usize, address: &SockAddr) -> io::Result<()> {
        let socket =
            self.with_descriptor(|_| Socket::new(address.domain(), Type::STREAM.nonblocking(), None))?;
        match socket.connect(address) {
            Err(error) if Errno::from_io_error(&error) != Some(Errno::INPROGRESS) => Err(error),
            _ => self.begin(socket, Some((pe, address.clone()))),
        }
    }

    /// Runs a call that opens a descriptor. Strangers give theirs up before the job runs out.
    fn with_descriptor<T>(&mut self, open: impl Fn(&Self) -> io::Result<T>) -> io::Result<T> {
        loop {
            match open(self) {
                Err(error) if is_out_of_descriptors(&error) && self.evict_beyond(0) => {}
                result => return result.inspect_err(check_descriptors),
            }
        }
    }

    /// Drops the oldest stranger if there are more than `most`. Returns whether it did.
    fn evict_beyond(&mut self, most: usize) -> bool {
        let strangers = self.select(|handshake| handshake.callee.is_none());
        strangers.len() > most && self.remove(strangers[0]).is_some()
    }

    fn accept(&mut self) {
        let accept = |this: &Self| this.directory.listener.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC);
        // One caller at each poll, so that a crowd cannot push out a peer whose greeting is waiting to be read.
        // A caller that is lost here, before it has said who it is, calls again if it is a peer.
        if let Ok((socket, _)) = self.with_descriptor(accept)
            && self.begin(socket, None).is_ok()
        {
            self.evict_beyond(MAX_STRANGERS);
        }
    }

    fn begin(&mut self, socket: Socket, callee: Option<(usize, SockAddr)>) -> io::Result<()> {
        let connecting = callee.is_some();
        super::link::configure(&socket, self.directory.link_timeout)?;
        self.newest += 1;
        let interest = if connecting { EventFlags::OUT } else { EventFlags::IN };
        epoll::add(&self.poller, &socket, EventData::new_u64(self.newest), interest)?;
        let handshake =
            Handshake { socket, callee, connecting, since: Instant::now(), heard: Heard::default() };
        self.handshakes.insert(self.newest, handshake);
        Ok(())
    }

    /// Takes a handshake's next step. Returns the peer once both greetings have passed.
    fn greet(&mut self, token: u64, is_linked: impl Fn(usize) -> bool) -> io::Result<Option<usize>> {
        let Directory { me, n_pes, ref key, .. } = self.directory;
        let Some(Handshake { socket, callee, connecting, heard, .. }) = self.handshakes.get_mut(&token)
        else {
            return Ok(None);
        };
        // A new socket has room for a whole greeting.
        let say = |role, to| socket.send_with_flags(&greeting(role, key, me, to), libc::MSG_NOSIGNAL);
        if let (true, Some((pe, _))) = (*connecting, &callee) {
            socket.take_error()?.map_or(Ok(()), Err)?;
            *connecting = false;
            say(CALL, *pe)?;
            epoll::modify(&self.poller, &*socket, EventData::new_u64(token), EventFlags::IN)?;
            return Ok(None);
        }
        if !heard.read(&*socket)? {
            return Ok(None);
        }
        let peer = match callee {
            Some((pe, _)) => heard.sender(ANSWER, key, me).filter(|from| from == pe),
            None => heard.sender(CALL, key, me).filter(|&from| {
                from < n_pes
                    && from != me
                    && !is_linked(from)
                    && !(me < from && self.calls.contains_key(&from))
            }),
        };
        let peer = peer.ok_or_else(|| io::Error::other("something else answered"))?;
        if callee.is_none() {
            say(ANSWER, peer)?;
        }
        Ok(Some(peer))
    }

    fn remove(&mut self, token: u64) -> Option<Handshake> {
        let handshake = self.handshakes.remove(&token)?;
        // Closing would not do: a forked child may hold the socket too.
        epoll::delete(&self.poller, &handshake.socket).expect("a handshake's socket is registered");
        Some(handshake)
    }

    /// Turns a handshake into the link to `pe`, and drops all other attempts to reach it.
    fn finish(&mut self, token: u64, pe: usize) -> Option<(usize, Socket)> {
        let socket = self.remove(token)?.socket;
        self.calls.remove(&pe);
        for other in self.select(|handshake| handshake.callee.as_ref().is_some_and(|callee| callee.0 == pe)) {
            self.remove(other);
        }
        Some((pe, socket))
    }

    fn abandon(&mut self, token: u64, error: &io::Error) {
        if let Some(Handshake { callee: Some((pe, address)), .. }) = self.remove(token) {
            self.note_failure(pe, &address, error, Instant::now());
        }
    }

    fn note_failure(&mut self, pe: usize, address: &SockAddr, error: &io::Error, now: Instant) {
        let Some(call) = self.calls.get_mut(&pe) else { return };
        (call.attempts, call.next_attempt) = (call.attempts - 1, now);
        // Nothing listens there, or the time limit has been spent already.
        call.hopeful |= !matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::TimedOut);
        let place = address.as_socket().map_or("its Unix socket".to_string(), |address| address.to_string());
        call.failures.push(format!("{place}: {error}"));
    }
}
