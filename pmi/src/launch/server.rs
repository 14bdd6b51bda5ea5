//! The launcher's side of PMI-1.

use std::collections::HashMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use crate::protocol::{Line, Parser};
use crate::sys;

struct Connection {
    socket: Option<UnixStream>,
    parser: Parser,
    in_barrier: bool,
}

/// A PE's request that ends the job: the status, and what to say of that PE.
pub struct Abort(pub i32, pub String);

/// The key-value store and the barrier.
pub struct Server {
    connections: Vec<Connection>,
    store: HashMap<String, String>,
    has_members: bool,
}

impl Server {
    pub fn new(sockets: Vec<UnixStream>) -> Self {
        // MPICH reads from this that all its processes are on one node.
        let store =
            HashMap::from([("PMI_process_mapping".into(), format!("(vector,(0,1,{}))", sockets.len()))]);
        let connect =
            |socket| Connection { socket: Some(socket), parser: Parser::default(), in_barrier: false };
        Self { connections: sockets.into_iter().map(connect).collect(), store, has_members: false }
    }

    /// The PEs that are still connected.
    pub fn sockets(&self) -> impl Iterator<Item = (usize, BorrowedFd<'_>)> {
        self.connections.iter().enumerate().filter_map(|(pe, link)| Some((pe, link.socket.as_ref()?.as_fd())))
    }

    /// Whether the PEs have met in a barrier, so that they can answer a survey.
    pub fn has_members(&self) -> bool {
        self.has_members
    }

    /// Whether a barrier has begun, and waits for `pe`.
    pub fn awaits(&self, pe: usize) -> bool {
        !self.connections[pe].in_barrier && self.connections.iter().any(|link| link.in_barrier)
    }

    /// Reads from a PE whose socket is ready, and answers.
    pub fn serve(&mut self, pe: usize) -> Result<(), Abort> {
        let link = &mut self.connections[pe];
        let mut bytes = [0; 1024];
        match link
            .socket
            .as_ref()
            .map(|socket| rustix::io::retry_on_intr(|| rustix::io::read(socket, &mut bytes)))
        {
            Some(Ok(count @ 1..)) => link.parser.feed(&bytes[..count]),
            _ => link.socket = None,
        }
        let broken = |error| Abort(1, format!("wrote to PMI_FD, but {error}"));
        while let Some(line) = self.connections[pe].parser.next_line().map_err(broken)? {
            self.answer(pe, &line)?;
        }
        Ok(())
    }

    fn answer(&mut self, pe: usize, line: &Line) -> Result<(), Abort> {
        let field = |key| line.get(key).unwrap_or_default();
        let reply = match line.command() {
            "init" => "response_to_init rc=0 pmi_version=1 pmi_subversion=1".into(),
            "get_maxes" => "maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024".into(),
            "get_appnum" => "appnum rc=0 appnum=0".into(),
            "get_universe_size" => format!("universe_size rc=0 size={}", self.connections.len()),
            "get_my_kvsname" => "my_kvsname rc=0 kvsname=oxshmem".into(),
            "put" => {
                self.store.insert(field("key").into(), field("value").into());
                "put_result rc=0".into()
            }
            "get" => match self.store.get(field("key")) {
                Some(value) => format!("get_result rc=0 value={value}"),
                None => "get_result rc=-1 msg=key_not_found".into(),
            },
            "barrier_in" => {
                self.connections[pe].in_barrier = true;
                if self.connections.iter().all(|link| link.in_barrier) {
                    self.has_members = true;
                    for link in &mut self.connections {
                        link.in_barrier = false;
                        link.reply("barrier_out rc=0");
                    }
                }
                return Ok(());
            }
            "finalize" => "finalize_ack rc=0".into(),
            "abort" => return Err(Abort(field("exitcode").parse().unwrap_or(1), "aborted the job".into())),
            other => {
                return Err(Abort(1, format!("made the PMI request {other}, which oshrun does not serve")));
            }
        };
        self.connections[pe].reply(&reply);
        Ok(())
    }
}

impl Connection {
    /// A PE that is gone needs no reply, and its exit is seen elsewhere.
    fn reply(&self, reply: &str) {
        if let Some(socket) = &self.socket {
            let _ = sys::send_all(socket, format!("cmd={reply}\n").as_bytes());
        }
    }
}
