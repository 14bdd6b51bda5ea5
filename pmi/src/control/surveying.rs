//! Running surveys over the tree: when someone asks, and when PE 0 has been in one wait for a while.

use std::time::{Duration, Instant};

use super::ending::{self, Ending};
use super::engine::Neighbours;
use super::link::Message;
use super::survey::{Status, Tally, Verdict, Waiting};
use crate::hotline::{Hotline, Note};
use crate::tree;

/// How long a PE gets to answer.
const ANSWER_TIME: Duration = Duration::from_secs(1);
/// How often PE 0 looks at its own status, and the shortest and longest time between its own surveys.
const TICK: Duration = Duration::from_millis(250);
const MAX_BACK_OFF: Duration = Duration::from_secs(2);
/// The surveys in a row that must find every PE waiting before the job is ended. In the first, a PE may have
/// looked at its memory just before another's last write arrived.
const TO_END: u32 = 2;
/// The same before a doubtful job gets a warning, which makes about three seconds.
const TO_WARN: u32 = 3;
/// Requests this soon after a printed survey are the same request: a signal sent to every PE.
const SAME_REQUEST: Duration = Duration::from_millis(500);

/// A survey under way at this PE.
struct Round {
    tally: Tally,
    /// The children that have yet to answer.
    awaited: Vec<usize>,
    until: Instant,
    for_parent: bool,
    to_print: bool,
    to_judge: bool,
}

/// One PE's part in surveys.
pub struct Surveyor {
    rank: usize,
    size: usize,
    status: fn() -> Status,
    /// This PE's wait at the last survey.
    sampled: Option<Waiting>,
    round: Option<Round>,
    /// When to stop waiting for the parent to take up a request.
    asking: Option<Instant>,
    printed: Option<Instant>,
    /// Only on PE 0.
    lookout: Option<Lookout>,
}

/// PE 0's watch for a stuck job.
struct Lookout {
    next_tick: Instant,
    wait: Option<u64>,
    next_survey: Instant,
    back_off: Duration,
    /// Whether every PE answered the last survey, so that all its samples precede all of the next.
    last_was_whole: bool,
    /// How many surveys in a row have found every PE waiting.
    streak: u32,
}

impl Lookout {
    /// Whether to survey now.
    fn tick(&mut self, status: fn() -> Status) -> bool {
        let now = Instant::now();
        if now < self.next_tick {
            return false;
        }
        self.next_tick = now + TICK;
        let wait = status().waiting.map(|wait| wait.id);
        if std::mem::replace(&mut self.wait, wait) != wait || wait.is_none() {
            self.back_off = TICK;
            self.next_survey = now;
            return false;
        }
        now >= self.next_survey
    }

    /// Notes a finished survey, and tells whether it can be compared with the one before.
    fn surveyed(&mut self, whole: bool) -> bool {
        self.next_survey = Instant::now() + self.back_off;
        self.back_off = MAX_BACK_OFF.min(self.back_off * 2);
        std::mem::replace(&mut self.last_was_whole, whole)
    }
}

impl Surveyor {
    pub fn new(rank: usize, size: usize) -> Self {
        let status = || Status { text: "starting".into(), waiting: None };
        Self { rank, size, status, sampled: None, round: None, asking: None, printed: None, lookout: None }
    }

    pub fn watch(&mut self, status: fn() -> Status) {
        let now = Instant::now();
        self.status = status;
        self.lookout = (self.rank == 0).then_some(Lookout {
            next_tick: now + TICK,
            wait: None,
            next_survey: now,
            back_off: TICK,
            last_was_whole: false,
            streak: 0,
        });
    }

    /// When [`Self::advance`] has something to do. Only an `active` job can be stuck.
    pub fn deadline(&self, active: bool) -> Option<Instant> {
        let tick = self.lookout.as_ref().filter(|_| active).map(|lookout| lookout.next_tick);
        [tick, self.asking, self.round.as_ref().map(|round| round.until)].into_iter().flatten().min()
    }

    /// Someone wants a survey printed. The highest PE that is running does it.
    pub fn ask(&mut self, neighbours: &mut Neighbours) {
        if neighbours.is_top() {
            self.print_soon(neighbours);
        } else if self.asking.is_none() {
            neighbours.send_up(&Message::Ask);
            self.asking = Some(Instant::now() + ANSWER_TIME);
        }
    }

    pub fn heard(&mut self) {
        self.asking = None;
    }

    pub fn asked_by_parent(&mut self, neighbours: &mut Neighbours) {
        self.begin(neighbours).for_parent = true;
    }

    pub fn answered(&mut self, child: usize, tally: Tally) {
        if let Some(round) = self.round.as_mut().filter(|round| round.awaited.contains(&child)) {
            round.awaited.retain(|&other| other != child);
            round.tally.merge(tally);
        }
    }

    fn print_soon(&mut self, neighbours: &mut Neighbours) {
        if self.printed.is_none_or(|at| at.elapsed() > SAME_REQUEST) {
            self.begin(neighbours).to_print = true;
        }
    }

    /// The survey under way, or a new one. A child that still owes an answer is not asked again.
    fn begin(&mut self, neighbours: &mut Neighbours) -> &mut Round {
        self.round.get_or_insert_with(|| {
            let status = (self.status)();
            let before = std::mem::replace(&mut self.sampled, status.waiting);
            let mut awaited = Vec::new();
            for child in neighbours.children.iter_mut().filter(|child| child.is_up() && !child.owes_answer) {
                child.send(&Message::Survey);
                child.owes_answer = true;
                awaited.push(child.pe);
            }
            // Each level waits longer than the one below, which may itself be waiting. The top waits under
            // twice the answer time.
            let levels = tree::depth(self.size - 1).max(1);
            let waiting_below = levels.saturating_sub(tree::depth(self.rank) + 1);
            let until = Instant::now() + ANSWER_TIME + ANSWER_TIME * waiting_below / levels;
            let tally = Tally::of(self.rank, status, before);
            Round { tally, awaited, until, for_parent: false, to_print: false, to_judge: false }
        })
    }

    /// Takes every step that is due, and returns the ending of a job that is stuck.
    pub fn advance(&mut self, neighbours: &mut Neighbours, active: bool) -> Option<Ending> {
        let now = Instant::now();
        if self.asking.take_if(|until| now >= *until).is_some() {
            self.print_soon(neighbours);
        }
        if active
            && self.lookout.as_mut().is_some_and(|lookout| lookout.tick(self.status))
            && self.round.is_none()
        {
            self.begin(neighbours).to_judge = true;
        }
        let round = self.round.take_if(|round| round.awaited.is_empty() || now >= round.until)?;
        if round.to_print {
            self.printed = Some(now);
            publish(round.tally.describe(self.size));
        }
        if round.for_parent {
            neighbours.send_up(&Message::Answer(round.tally));
            return None;
        }
        let lookout = self.lookout.as_mut()?;
        let comparable = lookout.surveyed(round.tally.answered == self.size);
        let verdict = round.tally.verdict(self.size).filter(|_| comparable && round.to_judge);
        lookout.streak = if verdict.is_some() { lookout.streak.saturating_add(1) } else { 0 };
        match verdict? {
            Verdict::Stuck(text) if lookout.streak >= TO_END => return Some(Ending { status: 1, text }),
            Verdict::Doubtful(text) if lookout.streak == TO_WARN => publish(text),
            _ => {}
        }
        None
    }
}

fn publish(text: String) {
    if Hotline::inherited().is_none_or(|line| line.send(Note { status: None, text: text.clone() }).is_err()) {
        ending::print(&text);
    }
}
