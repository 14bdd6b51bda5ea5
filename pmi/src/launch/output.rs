//! Relaying the PEs' output so that no line holds text from two of them.
//!
//! Whole lines go out at once. The start of a line is held back until it is large or has lain for a moment,
//! as a prompt does. It then goes out, and its PE has the floor: the others wait, and their pipes fill,
//! until that line ends. So that the job cannot stall, a line break is put in if the line is silent for a
//! second, or has kept the others waiting for ten.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;

use crate::sys;

/// A pipe is not read while this much from it is waiting.
const HOLD_BYTES: usize = 64 << 10;
const HOLD_TIME: Duration = Duration::from_millis(100);
const FLOOR_SILENCE: Duration = Duration::from_secs(1);
const FLOOR_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Channel {
    Out,
    Err,
}

/// Who writes.
#[derive(Clone, Copy, PartialEq)]
pub enum Speaker {
    Pe(usize),
    Launcher,
}

struct Source {
    speaker: Speaker,
    channel: Channel,
    pipe: Option<OwnedFd>,
    held: Vec<u8>,
    /// Since when `held` has been waiting.
    since: Instant,
    /// When the pipe last had something.
    heard: Instant,
    /// When it last began a line.
    began: Instant,
}

/// The PEs' pipes and where they lead.
pub struct Relay {
    sources: Vec<Source>,
    tag: bool,
    /// By channel, if output is captured.
    pub captured: Option<[Vec<u8>; 2]>,
    /// By channel, the source whose line is unfinished. Channels that lead to one place share the first.
    floors: [Option<usize>; 2],
    one_place: bool,
}

impl Relay {
    /// Relaying ends when the launcher's own pipe, `notes`, closes.
    pub fn new(notes: OwnedFd, tag: bool, capture: bool) -> Self {
        let place = |fd: &dyn AsFd| rustix::fs::fstat(fd).ok().map(|stat| (stat.st_dev, stat.st_ino));
        let one_place = !capture && place(&io::stdout()) == place(&io::stderr());
        let mut relay = Self {
            sources: Vec::new(),
            tag,
            captured: capture.then(Default::default),
            floors: [None; 2],
            one_place,
        };
        relay.add(Speaker::Launcher, Channel::Err, notes);
        relay
    }

    pub fn add(&mut self, speaker: Speaker, channel: Channel, pipe: OwnedFd) {
        let now = Instant::now();
        self.sources.push(Source {
            speaker,
            channel,
            pipe: Some(pipe),
            held: Vec::new(),
            since: now,
            heard: now,
            began: now,
        });
    }

    /// Relays until the launcher closes its pipe. `drained` is called once every PE's pipe has closed.
    pub fn run(&mut self, drained: impl FnOnce()) -> io::Result<()> {
        let mut drained = Some(drained);
        let mut deadline = None;
        while self.sources[0].pipe.is_some() {
            let wanted = |source: &&mut Source| source.pipe.is_some() && source.held.len() < HOLD_BYTES;
            let open: Vec<_> = self.sources.iter_mut().filter(wanted).collect();
            let ready = sys::readable(open.iter().flat_map(|source| &source.pipe).map(AsFd::as_fd), deadline);
            open.into_iter()
                .zip(ready)
                .filter(|(_, ready)| *ready)
                .for_each(|(source, _)| source.read(HOLD_BYTES));
            deadline = self.pass()?;
            if let Some(drained) =
                drained.take_if(|_| self.sources[1..].iter().all(|source| source.pipe.is_none()))
            {
                drained();
            }
        }
        // A process that escaped may hold a pipe open for ever, so take only what is there now.
        for source in &mut self.sources {
            if let Some(Ok(count @ 1..)) = source.pipe.as_ref().map(rustix::io::ioctl_fionread) {
                source.read(count as usize);
            }
            source.pipe = None;
        }
        self.pass().map(drop)
    }

    /// Writes the launcher's last word, on a line of its own.
    pub fn say(&mut self, line: &str) -> io::Result<()> {
        self.sources[0].held = line.into();
        self.emit(0, line.len())
    }

    fn floor(&mut self, channel: Channel) -> &mut Option<usize> {
        &mut self.floors[if self.one_place { 0 } else { channel as usize }]
    }

    /// Writes all that may go out now, and returns when more may.
    fn pass(&mut self) -> io::Result<Option<Instant>> {
        let now = Instant::now();
        // Those who have the floor finish their line and no more, so that the others get a turn.
        for at in self.floors.into_iter().flatten() {
            let held = &self.sources[at].held;
            self.emit(at, held.iter().position(|&byte| byte == b'\n').map_or(held.len(), |end| end + 1))?;
        }
        let mut waiting: Vec<_> =
            (0..self.sources.len()).filter(|&at| !self.sources[at].held.is_empty()).collect();
        waiting.sort_by_key(|&at| self.sources[at].since);
        let mut next = None;
        for at in waiting {
            let holder = *self.floor(self.sources[at].channel);
            let source = &self.sources[at];
            let holder = holder
                .map(|at| &self.sources[at])
                .filter(|other| other.speaker != source.speaker && other.pipe.is_some());
            let forced = source.pipe.is_none() || source.held.len() >= HOLD_BYTES;
            let lines = source.held.iter().rposition(|&byte| byte == b'\n').map(|end| end + 1);
            let (count, due) = match (holder, lines) {
                // Short starts of lines can wait for as long as it takes.
                (Some(_), None) if !forced => continue,
                (Some(holder), _) => (
                    lines.unwrap_or(source.held.len()),
                    (holder.heard + FLOOR_SILENCE).min(source.since.max(holder.began) + FLOOR_TIME),
                ),
                (None, _) if source.pipe.is_none() => (source.held.len(), now),
                (None, Some(lines)) => (lines, now),
                (None, None) => (source.held.len(), if forced { now } else { source.since + HOLD_TIME }),
            };
            if due <= now {
                self.emit(at, count)?;
            }
            if !self.sources[at].held.is_empty() {
                next = next.into_iter().chain([due]).min();
            }
        }
        Ok(next)
    }

    /// Writes the first `count` bytes held for source `at`.
    fn emit(&mut self, at: usize, count: usize) -> io::Result<()> {
        if count == 0 {
            return Ok(());
        }
        let Source { speaker, channel, .. } = self.sources[at];
        let mut mid_line = self.floor(channel).is_some();
        let mut bytes = Vec::with_capacity(count);
        if self.floor(channel).is_some_and(|holder| self.sources[holder].speaker != speaker) {
            bytes.push(b'\n');
            mid_line = false;
        }
        let (source, start) = (&mut self.sources[at], Instant::now());
        for line in source.held[..count].split_inclusive(|&byte| byte == b'\n') {
            if let (Speaker::Pe(pe), true, false) = (speaker, self.tag, mid_line) {
                bytes.extend(format!("[{pe}] ").bytes());
            }
            if !mid_line {
                source.began = start;
            }
            bytes.extend(line);
            mid_line = !line.ends_with(b"\n");
        }
        source.held.drain(..count);
        *self.floor(channel) = mid_line.then_some(at);
        match (&mut self.captured, channel) {
            (Some(captured), _) => captured[channel as usize].extend(bytes),
            (None, Channel::Out) => write_all(io::stdout(), &bytes)?,
            (None, Channel::Err) => write_all(io::stderr(), &bytes)?,
        }
        // Time spent waiting for a slow reader counts against nobody.
        let (source, now) = (&mut self.sources[at], Instant::now());
        (source.since, source.heard, source.began) = (now, now, source.began + (now - start));
        Ok(())
    }
}

impl Source {
    fn read(&mut self, most: usize) {
        let Some(pipe) = &self.pipe else { return };
        self.heard = Instant::now();
        if self.held.is_empty() {
            self.since = self.heard;
        }
        let mut bytes = Vec::with_capacity(most);
        match rustix::io::retry_on_intr(|| rustix::io::read(pipe, rustix::buffer::spare_capacity(&mut bytes)))
        {
            Ok(1..) => self.held.extend(bytes),
            _ => self.pipe = None,
        }
    }
}

/// Unlike `Write::write_all`, this copes with a terminal that another program has made non-blocking.
fn write_all(fd: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(&fd, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::AGAIN | Errno::INTR) => sys::poll(&mut [PollFd::new(&fd, PollFlags::OUT)], None),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
