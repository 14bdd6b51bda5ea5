//! Letting the job's PEs in and keeping strangers out.
//!
//! A caller presents the job's key and its rank. Nothing here blocks on a caller, and only so many may
//! stand at the door, so a stranger can neither stall start-up nor use up descriptors.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use socket2::{Domain, SockAddr, Socket, Type};

use crate::sys;
use crate::wire::Wire;

/// The bytes of a key and a rank.
const HELLO: usize = 24;
/// When more callers than this are silent, the oldest is dropped.
const MAX_SILENT: usize = 64;

fn abstract_address(name: u128) -> io::Result<SockAddr> {
    SockAddr::unix(format!("\0oxshmem-{name:032x}"))
}

fn same_user(socket: &Socket) -> bool {
    rustix::net::sockopt::socket_peercred(socket).is_ok_and(|peer| peer.uid == rustix::process::geteuid())
}

/// Listening sockets and the callers who have not yet said who they are.
pub struct Door {
    /// Random, and unrelated to the key: anyone on the host can read it in the abstract socket's name.
    pub name: u128,
    local: Socket,
    network: Option<Socket>,
    silent: VecDeque<(Socket, Vec<u8>)>,
}

impl Door {
    /// Opens a door for this host's PEs.
    pub fn open() -> io::Result<Self> {
        let name = sys::random()?;
        let local = Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
        local.bind(&abstract_address(name)?)?;
        local.listen(libc::SOMAXCONN)?;
        Ok(Self { name, local, network: None, silent: VecDeque::new() })
    }

    /// Also takes callers from a TCP listener, and returns its port.
    pub fn open_to_network(&mut self, listener: Socket) -> io::Result<u16> {
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.as_socket().map_or(0, |address| address.port());
        self.network = Some(listener);
        Ok(port)
    }

    /// The next caller that has the key, with its rank, or `None` at the deadline.
    pub fn admit(&mut self, key: u128, deadline: Instant) -> io::Result<Option<(usize, Socket)>> {
        loop {
            self.accept()?;
            for _ in 0..self.silent.len() {
                let Some((socket, mut hello)) = self.silent.pop_front() else { break };
                match (&socket).take((HELLO - hello.len()) as u64).read_to_end(&mut hello) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {
                        self.silent.push_back((socket, hello))
                    }
                    _ => match <(u128, usize)>::decode(&hello) {
                        Some((presented, rank)) if presented == key => return Ok(Some((rank, socket))),
                        _ => {}
                    },
                }
            }
            if Instant::now() >= deadline {
                return Ok(None);
            }
            let callers = self.silent.iter().map(|(socket, _)| socket);
            sys::readable(callers.chain([&self.local]).chain(&self.network).map(AsFd::as_fd), Some(deadline));
        }
    }

    /// Takes at most one caller from each listener, so that those waiting are heard in between.
    fn accept(&mut self) -> io::Result<()> {
        let local = accept(&self.local)?.filter(same_user);
        let network = self.network.as_ref().map(accept).transpose()?.flatten();
        // A host has several addresses, and some lead elsewhere. The name shows that this one is right.
        let network = network.filter(|socket| sys::send_all(socket, &self.name.encode()).is_ok());
        for socket in local.into_iter().chain(network) {
            if self.silent.len() == MAX_SILENT {
                self.silent.pop_front();
            }
            self.silent.push_back((socket, Vec::new()));
        }
        Ok(())
    }
}

fn accept(listener: &Socket) -> io::Result<Option<Socket>> {
    match listener.accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK) {
        Ok((socket, _)) => Ok(Some(socket)),
        Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => Err(error),
        Err(_) => Ok(None),
    }
}

/// Whether the door called `name` on this host is still open.
pub fn is_open(name: u128) -> io::Result<bool> {
    let socket = Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
    Ok(!socket
        .connect(&abstract_address(name)?)
        .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused))
}

/// Enters the door called `name` on this host.
pub fn enter_local(name: u128, key: u128, rank: usize) -> io::Result<Socket> {
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    while let Err(error) = socket.connect(&abstract_address(name)?) {
        if error.kind() != ErrorKind::Interrupted {
            return Err(error);
        }
    }
    if !same_user(&socket) {
        return Err(io::Error::new(ErrorKind::PermissionDenied, "its socket belongs to another user"));
    }
    sys::send_all(&socket, &(key, rank).encode())?;
    Ok(socket)
}

/// Enters the door called `name` at `address`. The key is shown only to that door.
pub fn enter_remote(
    address: SocketAddr,
    name: u128,
    key: u128,
    rank: usize,
    patience: Duration,
) -> io::Result<Socket> {
    let mut socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.connect_timeout(&address.into(), patience)?;
    socket.set_read_timeout(Some(patience))?;
    let mut greeting = [0; 16];
    socket.read_exact(&mut greeting)?;
    if u128::decode(&greeting) != Some(name) {
        return Err(io::Error::other("another program answered"));
    }
    sys::send_all(&socket, &(key, rank).encode())?;
    Ok(socket)
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::TcpStream;

    use super::*;
    use crate::interfaces::Interfaces;

    const PATIENCE: Duration = Duration::from_secs(20);

    fn door_on_loopback() -> (Door, SocketAddr) {
        let mut door = Door::open().unwrap();
        let port = door.open_to_network(Interfaces::discover().unwrap().listen(true).unwrap()).unwrap();
        (door, ([127, 0, 0, 1], port).into())
    }

    #[test]
    fn strangers_neither_enter_nor_stall_nor_pile_up() {
        let (mut door, address) = door_on_loopback();
        let name = door.name;
        let _silent: Vec<_> = (0..MAX_SILENT + 20).map(|_| TcpStream::connect(address).unwrap()).collect();
        TcpStream::connect(address).unwrap().write_all(&[0xff; 100]).unwrap();
        let _wrong_key = enter_local(name, 8, 1).unwrap();
        let _local = enter_local(name, 7, 2).unwrap();
        let remote = std::thread::spawn(move || enter_remote(address, name, 7, 3, PATIENCE).unwrap());

        let mut admit = |wait| door.admit(7, Instant::now() + wait).unwrap().map(|(rank, _)| rank);
        assert_eq!([admit(PATIENCE), admit(PATIENCE), admit(Duration::ZERO)], [Some(2), Some(3), None]);
        assert!(door.silent.len() <= MAX_SILENT);
        remote.join().unwrap();
    }

    #[test]
    fn the_key_is_not_shown_to_the_wrong_door() {
        let (mut door, address) = door_on_loopback();
        let other = door.name ^ 1;
        let caller = std::thread::spawn(move || enter_remote(address, other, 7, 3, PATIENCE));
        while !caller.is_finished() {
            assert!(door.admit(7, Instant::now() + Duration::from_millis(20)).unwrap().is_none());
        }
        assert_eq!(caller.join().unwrap().unwrap_err().to_string(), "another program answered");
    }

    #[test]
    fn a_closed_door_shows() {
        let door = Door::open().unwrap();
        let name = door.name;
        assert!(is_open(name).unwrap());
        drop(door);
        assert!(!is_open(name).unwrap());
    }
}
