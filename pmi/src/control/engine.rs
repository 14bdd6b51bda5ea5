//! The event loop, the start-up collective and the pause barrier.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags};

use super::ending::{self, Phase};
use super::link::{Link, Message};
use super::process::{Command, Process, Reply};
use super::surveying::Surveyor;
use crate::hotline::Hotline;
use crate::sys;

/// A PE's edges.
pub struct Neighbours {
    pub parent: Option<Link>,
    pub children: Vec<Link>,
}

impl Neighbours {
    fn all(&self) -> impl Iterator<Item = &Link> {
        self.parent.iter().chain(&self.children)
    }

    fn all_mut(&mut self) -> impl Iterator<Item = &mut Link> {
        self.parent.iter_mut().chain(&mut self.children)
    }

    /// Whether there is nobody above to turn to.
    pub fn is_top(&self) -> bool {
        !self.parent.as_ref().is_some_and(Link::is_up)
    }

    pub fn send_up(&mut self, message: &Message) {
        self.parent.iter_mut().for_each(|parent| parent.send(message));
    }

    pub fn send_down(&mut self, message: &Message) {
        self.children.iter_mut().for_each(|child| child.send(message));
    }
}

/// Where a PE is between `pause` and `resume`.
enum Rest {
    Active,
    /// In the barrier, with the caller to wake, and whether the parent has been told.
    Pausing(Reply, bool),
    Paused,
}

/// Everything that the event loop owns.
pub struct Control {
    rank: usize,
    neighbours: Neighbours,
    inbox: Receiver<Command>,
    rest: Rest,
    phase: Phase,
    surveyor: Surveyor,
    /// Whether the control thread should return.
    pub retired: bool,
}

impl Control {
    pub fn new(rank: usize, size: usize, mut children: Vec<Link>, inbox: Receiver<Command>) -> Self {
        let parent = (rank != 0).then(|| children.remove(0));
        let neighbours = Neighbours { parent, children };
        Self {
            rank,
            neighbours,
            inbox,
            rest: Rest::Active,
            phase: Phase::Running,
            surveyor: Surveyor::new(rank, size),
            retired: false,
        }
    }

    /// Waits for one event, at most until `deadline`, and handles all there are. It exits the process
    /// when the job has ended.
    pub fn turn(&mut self, process: &Process, deadline: Option<Instant>) {
        let hotline = Hotline::inherited();
        let active = matches!(self.rest, Rest::Active) && self.phase.is_running();
        let mut fds = vec![PollFd::new(&process.bell, PollFlags::IN)];
        fds.extend(hotline.map(|line| PollFd::new(line, PollFlags::IN)));
        fds.extend(self.neighbours.all().filter_map(Link::interest));
        let deadlines = [deadline, self.phase.deadline(), self.surveyor.deadline(active)];
        sys::poll(&mut fds, deadlines.into_iter().flatten().min());
        let launcher_spoke = hotline.filter(|_| !fds[1].revents().is_empty());

        process.bell.silence();
        // All PEs share the line, so only one of them gets each request.
        let asked = match launcher_spoke.map(Hotline::receive) {
            Some(Err(_)) => ending::exit(1),
            Some(Ok(note)) => note.is_some(),
            None => false,
        };
        while let Ok(command) = self.inbox.try_recv() {
            self.obey(process, command);
        }
        if process.signalled.swap(false, Relaxed) || asked {
            self.surveyor.ask(&mut self.neighbours);
        }
        for at in 0..self.neighbours.all().count() {
            self.serve_link(at);
        }
        self.advance_pause();
        if let Some(stuck) = self.surveyor.advance(&mut self.neighbours, active) {
            self.phase.propose(&mut self.neighbours, stuck);
        }
        self.phase.advance(&mut self.neighbours);
    }

    fn obey(&mut self, process: &Process, command: Command) {
        match command {
            Command::Watch(status) => self.surveyor.watch(status),
            Command::End(ending) => self.phase.propose(&mut self.neighbours, ending),
            Command::Lost(pe, why) if matches!(self.rest, Rest::Active) => {
                let host = process.hosts.get().map_or("its host", |hosts| hosts.name(pe));
                self.phase.suspect(&mut self.neighbours, ending::loss(pe, host, &why), true);
            }
            Command::Lost(..) => {}
            Command::Pause(done) if !matches!(self.rest, Rest::Active) => done.send(false),
            Command::Pause(done) => self.rest = Rest::Pausing(done, false),
            Command::Retire(done) => {
                self.retired = matches!(self.rest, Rest::Paused) && self.phase.is_running();
                done.send(self.retired);
            }
            Command::Resume => {
                self.rest = Rest::Active;
                let gone = self.neighbours.all().find(|link| !link.is_up());
                if let Some(loss) = gone.map(|link| {
                    ending::loss(link.pe, &link.host, "it ended while other PEs initialized again")
                }) {
                    self.phase.suspect(&mut self.neighbours, loss, true);
                }
            }
        }
    }

    fn link(&mut self, at: usize) -> &mut Link {
        self.neighbours.all_mut().nth(at).expect("the index counts the links")
    }

    fn serve_link(&mut self, at: usize) {
        if !self.link(at).is_up() {
            return;
        }
        for message in self.link(at).exchange() {
            match message {
                Message::Data(bytes) => self.link(at).data.push_back(bytes),
                Message::Propose(ending) => self.phase.propose(&mut self.neighbours, ending),
                Message::Suspect(ending) => self.phase.suspect(&mut self.neighbours, ending, true),
                Message::End(status) => self.phase.follow(&mut self.neighbours, status),
                Message::Flushed => self.link(at).flushed = true,
                Message::Arrived => self.link(at).arrived = true,
                Message::Release => self.release(),
                Message::Ask => {
                    self.link(at).send(&Message::Heard);
                    self.surveyor.ask(&mut self.neighbours);
                }
                Message::Heard => self.surveyor.heard(),
                Message::Survey => self.surveyor.asked_by_parent(&mut self.neighbours),
                Message::Answer(tally) => {
                    self.link(at).owes_answer = false;
                    let child = self.link(at).pe;
                    self.surveyor.answered(child, tally);
                }
            }
        }
        let Link { pe, host, down: Some(why), .. } = self.link(at) else { return };
        let (pe, loss) = (*pe, ending::loss(*pe, host, why));
        // The dead PE's parent reports it. PE 0 has none, so PE 1 does.
        match self.rest {
            Rest::Paused => {}
            _ if pe > self.rank => self.phase.suspect(&mut self.neighbours, loss, true),
            _ => self.phase.orphan(&mut self.neighbours, loss, self.rank == 1),
        }
    }

    fn advance_pause(&mut self) {
        if let Rest::Pausing(_, told @ false) = &mut self.rest
            && self.phase.is_running()
            && self.neighbours.children.iter().all(|child| child.arrived)
        {
            *told = true;
            self.neighbours.children.iter_mut().for_each(|child| child.arrived = false);
            if self.rank == 0 { self.release() } else { self.neighbours.send_up(&Message::Arrived) }
        }
    }

    /// The release reaches a child before the link can close, so it doubles as the goodbye.
    fn release(&mut self) {
        self.neighbours.send_down(&Message::Release);
        if let Rest::Pausing(done, _) = std::mem::replace(&mut self.rest, Rest::Paused) {
            done.send(true);
        }
    }

    pub fn combine(
        &mut self,
        process: &Process,
        mut bytes: Vec<u8>,
        merge: impl Fn(Vec<u8>, Vec<u8>) -> Option<Vec<u8>>,
    ) -> Option<Vec<u8>> {
        for at in usize::from(self.rank != 0)..self.neighbours.all().count() {
            bytes = merge(bytes, self.receive(process, at))?;
        }
        if self.rank != 0 {
            self.neighbours.send_up(&Message::Data(bytes));
            bytes = self.receive(process, 0);
        }
        self.neighbours.send_down(&Message::Data(bytes.clone()));
        while self.neighbours.all().any(Link::is_sending) {
            self.turn(process, None);
        }
        Some(bytes)
    }

    /// Once the job is ending this never returns, because nobody else would turn the loop.
    fn receive(&mut self, process: &Process, at: usize) -> Vec<u8> {
        loop {
            if self.phase.is_running()
                && let Some(bytes) = self.link(at).data.pop_front()
            {
                return bytes;
            }
            self.turn(process, None);
        }
    }
}
