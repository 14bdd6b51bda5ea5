//! PMI-1, as Hydra, Flux, `srun --mpi=pmi2` and our launcher speak it.
//!
//! An MPI library in the same process uses the same socket. We hold a copy of the descriptor, so its
//! `close` cannot hand our number to another file. We use the socket only during start-up and at exit,
//! and a `finalize` that finds it already shut is not an error.

use std::env;
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::net::sockopt::{Timeout, set_socket_timeout};

use super::Client;
use crate::protocol::{Line, Parser};
use crate::{Error, Result, sys};

/// How long an exiting PE waits for the launcher to acknowledge.
const PARTING: Duration = Duration::from_secs(1);

pub struct Pmi1 {
    socket: OwnedFd,
    parser: Parser,
    store: String,
    rank: usize,
    size: usize,
    calls: usize,
}

fn number<T: std::str::FromStr>(name: &str, value: Option<&str>) -> Result<T> {
    let value = value.ok_or_else(|| Error::Launcher(format!("{name} is not set")))?;
    value.trim().parse().map_err(|_| Error::Launcher(format!("{name}={value} is not a valid number")))
}

fn variable(name: &str) -> Result<usize> {
    number(name, env::var(name).ok().as_deref())
}

fn field(line: &Line, key: &str) -> Result<String> {
    let missing = || Error::Launcher(format!("its reply {:?} has no {key}", line.text()));
    line.get(key).map(str::to_owned).ok_or_else(missing)
}

impl Pmi1 {
    /// Uses the socket that `PMI_FD` names.
    pub fn inherit(fd: &str) -> Result<Self> {
        let socket = sys::inherit_socket(number("PMI_FD", Some(fd))?).map_err(|error| {
            Error::Launcher(format!(
                "PMI_FD={fd}: {error}; a wrapper must leave that descriptor open, and an MPI library must \
                 not be finalized before oxshmem starts"
            ))
        })?;
        Self { rank: variable("PMI_RANK")?, size: variable("PMI_SIZE")?, ..Self::new(socket) }.init()
    }

    /// Connects to `PMI_PORT`, where the launcher tells a PE its rank.
    pub fn dial(address: &str) -> Result<Self> {
        let id = variable("PMI_ID")?;
        let stream = TcpStream::connect(address)
            .map_err(|error| Error::Launcher(format!("PMI_PORT={address}: {error}")))?;
        let mut client = Self::new(stream.into());
        client.call(&format!("cmd=initack pmiid={id}"), "initack")?;
        client.size = number("size", client.receive("set")?.get("size"))?;
        client.rank = number("rank", client.receive("set")?.get("rank"))?;
        client.receive("set")?; // the debug level
        client.init()
    }

    fn new(socket: OwnedFd) -> Self {
        Self { socket, parser: Parser::default(), store: String::new(), rank: 0, size: 0, calls: 0 }
    }

    fn init(mut self) -> Result<Self> {
        if self.rank >= self.size {
            return Err(Error::Launcher(format!("rank {} is outside a job of {}", self.rank, self.size)));
        }
        self.call("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init")?;
        self.store = field(&self.call("cmd=get_my_kvsname", "my_kvsname")?, "kvsname")?;
        Ok(self)
    }

    fn call(&mut self, request: &str, reply: &str) -> Result<Line> {
        self.send(request)?;
        self.receive(reply)
    }

    fn send(&mut self, request: &str) -> Result<()> {
        self.calls += 1;
        // Slurm takes a request in one read, so the line goes in one write.
        sys::send_all(&self.socket, format!("{request}\n").as_bytes())
            .map_err(|error| Error::Launcher(error.to_string()))
    }

    fn receive(&mut self, reply: &str) -> Result<Line> {
        loop {
            match self.parser.next_line().map_err(|error| Error::Launcher(error.to_string()))? {
                Some(line) if line.command() == reply && line.succeeded() => return Ok(line),
                Some(line) => {
                    return Err(Error::Launcher(format!("expected {reply}, got {:?}", line.text())));
                }
                None => {}
            }
            let mut bytes = [0; 1024];
            match rustix::io::retry_on_intr(|| rustix::io::read(&self.socket, &mut bytes)) {
                Ok(0) => return Err(Error::Launcher("it closed the connection".into())),
                Ok(count) => self.parser.feed(&bytes[..count]),
                Err(error) => return Err(Error::Launcher(error.to_string())),
            }
        }
    }

    /// A last request, whose failure changes nothing.
    fn part(&mut self, request: &str, reply: &str) {
        let _ = set_socket_timeout(&self.socket, Timeout::Recv, Some(PARTING));
        let _ = self.call(request, reply);
    }
}

impl Client for Pmi1 {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn calls(&self) -> usize {
        self.calls
    }

    fn exchange(&mut self, name: &str, value: &str, deadline: Option<Instant>) -> Result<bool> {
        let put = format!("cmd=put kvsname={} key={name}-{} value={value}", self.store, self.rank);
        self.call(&put, "put_result")?;
        self.send("cmd=barrier_in")?;
        while !sys::readable([self.socket.as_fd()], deadline)[0] {
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(false);
            }
        }
        self.receive("barrier_out").map(|_| true)
    }

    fn get(&mut self, name: &str, pe: usize) -> Result<String> {
        field(&self.call(&format!("cmd=get kvsname={} key={name}-{pe}", self.store), "get_result")?, "value")
    }

    fn abort(&mut self, status: i32) {
        self.part(&format!("cmd=abort exitcode={status}"), "abort");
    }

    fn finalize(&mut self) {
        self.part("cmd=finalize", "finalize_ack");
    }
}
