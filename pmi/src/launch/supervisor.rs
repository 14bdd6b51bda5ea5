//! Running a job: starting its PEs, deciding how it ends, and cleaning up.

use std::io::{self, PipeWriter, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Rlimit, Signal, getpid, getrlimit, kill_process, setrlimit};

use super::family::{self, Exit, Family, Signals};
use super::output::{Channel, Relay, Speaker};
use super::server::{Abort, Server};
use super::{Launch, Outcome, cores};
use crate::Result;
use crate::control::ending::{self, Ending};
use crate::error::During;
use crate::hotline::{self, Hotline, Note};
use crate::sys::{self, Bell};

/// The status of a job that timed out, as with timeout(1).
const TIMED_OUT: i32 = 124;
/// How long a survey may take when the PEs first wait for a stopped PE above them, then for one below.
const SURVEY_TIME: Duration = Duration::from_millis(3500);
/// How long the PEs get to act on a signal, and their children to finish writing after the last PE.
const LINGER: Duration = Duration::from_millis(500);

/// What the helper threads tell the supervisor.
enum Event {
    Exited(usize, Exit),
    Drained,
    OutputFailed,
}

pub fn run(launch: &Launch, size: usize) -> Result<Outcome> {
    // The launcher holds three descriptors for each PE, and a PE one for each TCP peer. If the limit
    // stays too low, the call that meets it says so.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });

    let (signals, bell) = if launch.capture {
        (None, Arc::new(Bell::new().during("prepare the job")?))
    } else {
        Signals::claim().map(|(signals, bell)| (Some(signals), bell)).during("prepare the job")?
    };
    let (notes_out, notes) = io::pipe().during("prepare the job")?;
    let mut relay = Relay::new(notes_out.into(), launch.tag_output, launch.capture);
    let deadline = launch.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let (sender, events) = mpsc::channel();
    let tell = &|event| {
        let _ = sender.send(event);
        bell.ring();
    };

    let (ending, winding_up, relayed) = thread::scope(|scope| -> Result<_> {
        // Whatever way this closure is left, dropping `family` and `notes` ends the threads.
        let mut family = Family::new(!launch.capture);
        let (server, hotline) = start(launch, size, &mut family, &mut relay)?;
        for (pe, pid) in family.pes.iter().map(Pid::from_child).enumerate() {
            let waiter = move || tell(Event::Exited(pe, family::await_exit(pid)));
            thread::Builder::new().stack_size(64 << 10).spawn_scoped(scope, waiter).during("watch a PE")?;
        }
        let relaying = || relay.run(|| tell(Event::Drained)).inspect_err(|_| tell(Event::OutputFailed));
        let relaying = thread::Builder::new().spawn_scoped(scope, relaying).during("relay the output")?;

        let mut supervisor = Supervisor {
            server,
            hotline: Some(hotline),
            bell: &bell,
            events,
            signals,
            notes,
            exited: Vec::new(),
            size,
            drained: false,
            deadline,
            timeout: launch.timeout.unwrap_or_default(),
            winding_up: None,
        };
        let ending = supervisor.supervise(&family);
        let winding_up = supervisor.winding_up;
        drop(family);
        drop(supervisor);
        Ok((ending, winding_up, relaying.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
    })?;

    if winding_up == Some(WindingUp::Interrupted(libc::SIGINT)) {
        // A shell leaves its loop or script only if the command dies of the signal.
        let _ = kill_process(getpid(), Signal::INT);
    }
    let ending = match relayed {
        Err(error) if ending.status == 0 && error.kind() == io::ErrorKind::BrokenPipe => {
            quietly(128 + libc::SIGPIPE)
        }
        Err(error) if ending.status == 0 => {
            Ending { status: 1, text: format!("cannot write the job's output: {error}") }
        }
        _ => ending,
    };
    if !ending.text.is_empty() {
        // With standard error gone, the status is all that can be given.
        let _ = relay.say(&ending::line(&ending.text));
    }
    let [stdout, stderr] = relay.captured.unwrap_or_default();
    Ok(Outcome { status: ending.status & 0xff, stdout, stderr })
}

fn start(launch: &Launch, size: usize, family: &mut Family, relay: &mut Relay) -> Result<(Server, Hotline)> {
    let (hotline, shared) = Hotline::pair().during("prepare the job")?;
    let hotline_name = shared.name().during("prepare the job")?;
    let allowed = cores::allowed();
    let mut sockets = Vec::new();
    for rank in 0..size {
        let (ours, theirs) = UnixStream::pair().during("start so many PEs")?;
        let variables = [
            ("PMI_FD", theirs.as_raw_fd().to_string()),
            ("PMI_RANK", rank.to_string()),
            ("PMI_SIZE", size.to_string()),
            ("SHMEM_RANK", rank.to_string()),
            ("SHMEM_LOCAL_RANK", rank.to_string()),
            ("SHMEM_SIZE", size.to_string()),
            (hotline::VARIABLE, hotline_name.clone()),
        ];
        let cores = launch.bind.share(&allowed, rank, size);
        let mut child = launch.spawn(rank, &variables, [theirs.as_fd(), shared.as_fd()], cores)?;
        if let (Some(out), Some(err)) = (child.stdout.take(), child.stderr.take()) {
            relay.add(Speaker::Pe(rank), Channel::Out, out.into());
            relay.add(Speaker::Pe(rank), Channel::Err, err.into());
        }
        family.pes.push(child);
        sockets.push(ours);
    }
    Ok((Server::new(sockets), hotline))
}

fn quietly(status: i32) -> Ending {
    Ending { status, text: String::new() }
}

fn blame(pe: usize, status: i32, what: &str) -> Ending {
    Ending { status, text: format!("PE {pe} {what} on {}", sys::host_name()) }
}

/// Why the supervisor is waiting out its last moments.
#[derive(Clone, Copy, PartialEq)]
enum WindingUp {
    /// For the survey of a job that timed out.
    TimedOut,
    /// For the PEs to act on a signal.
    Interrupted(i32),
    /// For the output of the PEs' children.
    Finished,
}

struct Supervisor<'a> {
    server: Server,
    hotline: Option<Hotline>,
    bell: &'a Bell,
    events: Receiver<Event>,
    signals: Option<Signals>,
    notes: PipeWriter,
    exited: Vec<usize>,
    size: usize,
    drained: bool,
    deadline: Option<Instant>,
    timeout: Duration,
    winding_up: Option<WindingUp>,
}

impl Supervisor<'_> {
    /// Serves the job until it is over or must be killed.
    fn supervise(&mut self, family: &Family) -> Ending {
        loop {
            if let Err(ending) = self.turn(family) {
                return match self.winding_up {
                    Some(WindingUp::Interrupted(signal)) => quietly(128 + signal),
                    _ => ending,
                };
            }
        }
    }

    fn turn(&mut self, family: &Family) -> Result<(), Ending> {
        let (pes, sockets): (Vec<_>, Vec<_>) = self.server.sockets().unzip();
        let others = self.hotline.iter().map(AsFd::as_fd).chain([self.bell.as_fd()]);
        let ready = sys::readable(sockets.into_iter().chain(others), self.deadline);
        self.bell.silence();

        self.heed_signals(family);
        while let Ok(event) = self.events.try_recv() {
            self.note(event)?;
        }
        if ready[pes.len()] {
            self.answer_hotline()?;
        }
        for (pe, _) in pes.into_iter().zip(ready).filter(|(_, ready)| *ready) {
            self.server.serve(pe).map_err(|Abort(status, what)| blame(pe, status, &what))?;
        }
        if let Some(&pe) = self.exited.first().filter(|&&pe| self.server.awaits(pe)) {
            let text =
                format!("PE {pe} exited without joining the job, while the others wait for it in init");
            return Err(Ending { status: 1, text });
        }
        if self.exited.len() == self.size {
            if self.drained {
                return Err(quietly(0));
            }
            self.wind_up(WindingUp::Finished, LINGER);
        }
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            match self.winding_up {
                None if self.server.has_members() => self.ask_for_survey(),
                None => return Err(self.timed_out("not every PE has joined the job")),
                Some(WindingUp::TimedOut) => return Err(self.timed_out("no PE answers")),
                Some(_) => return Err(quietly(0)),
            }
            self.wind_up(WindingUp::TimedOut, SURVEY_TIME);
        }
        Ok(())
    }

    fn wind_up(&mut self, why: WindingUp, time: Duration) {
        if matches!(self.winding_up, None | Some(WindingUp::TimedOut)) {
            self.winding_up = Some(why);
            self.deadline = Some(Instant::now() + time);
        }
    }

    fn timed_out(&self, survey: &str) -> Ending {
        Ending { status: TIMED_OUT, text: format!("the job timed out after {:?}: {survey}", self.timeout) }
    }

    fn ask_for_survey(&self) {
        // If every PE has closed the line, their exits follow.
        let _ = self.hotline.as_ref().map(|line| line.send(Note::default()));
    }

    fn heed_signals(&mut self, family: &Family) {
        let Some(signals) = &self.signals else { return };
        let interrupt = signals.interrupt();
        if signals.survey_wanted() {
            if self.server.has_members() {
                self.ask_for_survey();
            } else {
                self.print("not every PE has joined the job");
            }
        }
        if let Some(signal) = interrupt {
            // The terminal sends its own signals to the PEs too.
            if let Some(signal @ (Signal::TERM | Signal::HUP)) = Signal::from_named_raw(signal) {
                family.signal(signal);
            }
            self.wind_up(WindingUp::Interrupted(signal), LINGER);
        }
    }

    fn print(&mut self, text: &str) {
        // If the relay has failed, an event says so.
        let _ = self.notes.write_all(ending::line(text).as_bytes());
    }

    fn note(&mut self, event: Event) -> Result<(), Ending> {
        let interrupted = matches!(self.winding_up, Some(WindingUp::Interrupted(_)));
        match event {
            Event::Exited(pe, exit) if interrupted || exit == Exit::Status(0) => self.exited.push(pe),
            Event::Exited(pe, Exit::Status(status)) => {
                return Err(blame(pe, status, &format!("exited with status {status}")));
            }
            Event::Exited(pe, Exit::Signal(signal)) => {
                return Err(blame(
                    pe,
                    128 + signal,
                    &format!("was killed by {}", family::signal_name(signal)),
                ));
            }
            Event::Drained => self.drained = true,
            // The relay's own result decides the status.
            Event::OutputFailed => return Err(quietly(0)),
        }
        Ok(())
    }

    fn answer_hotline(&mut self) -> Result<(), Ending> {
        match self.hotline.as_ref().map(Hotline::receive) {
            Some(Ok(Some(Note { status: Some(status), text }))) => return Err(Ending { status, text }),
            Some(Ok(Some(Note { text, .. }))) if self.winding_up == Some(WindingUp::TimedOut) => {
                return Err(self.timed_out(&text));
            }
            Some(Ok(Some(Note { text, .. }))) => self.print(&text),
            Some(Err(_)) => self.hotline = None,
            _ => {}
        }
        Ok(())
    }
}
