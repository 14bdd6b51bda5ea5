//! Start-up: every PE listens, and learns where the others do.

use super::switchboard::{Directory, MAX_STRANGERS};
use super::transport::Tcp;
use crate::error::agree;
use crate::net::Reach;
use crate::{Error, Options, Result};
use memheap::Segments;
use pmi::Joining;
use rustix::process::{Resource, getrlimit, setrlimit};
use socket2::{Domain, SockAddr, Socket, Type};
use std::io;
use std::net::SocketAddr;

type Addresses = Box<dyn Fn(usize) -> Vec<SockAddr> + Send>;

impl Tcp {
    /// Collective. It connects nothing yet.
    pub fn open(
        joining: &mut Joining,
        segments: &'static Segments,
        options: &Options,
        reach: Reach,
    ) -> Result<&'static Tcp> {
        let (me, n_pes, key) = (joining.rank(), joining.size(), joining.key());
        allow_more_descriptors(n_pes + MAX_STRANGERS);
        let (listener, addresses) = match reach {
            Reach::Local => listen_on_host(joining)?,
            Reach::Network => listen_on_network(joining)?,
        };
        let (link_timeout, lost) = (options.link_timeout, pmi::job::lost);
        let directory = Directory { me, n_pes, key, listener, addresses, link_timeout, lost };
        agree(joining, Tcp::start(directory, segments).map_err(Error::system("start the service thread")))
    }
}

/// Raises the soft limit, so that the program keeps the descriptors that it had. If the hard limit is too low, the
/// connection that meets it says so.
fn allow_more_descriptors(count: usize) {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.current.map(|soft| (soft + count as u64).min(limit.maximum.unwrap_or(u64::MAX)));
    let _ = setrlimit(Resource::Nofile, limit);
}

fn listen_on_network(joining: &mut Joining) -> Result<(Socket, Addresses)> {
    let hosts = joining.hosts().clone();
    let listening = hosts.listen().and_then(|socket| Ok((socket.local_addr()?, socket)));
    let (address, listener) = agree(joining, listening.map_err(Error::system("listen on a TCP port")))?;
    let ports = joining.allgather(address.as_socket().map_or(0, |address| address.port()))?;
    let addresses =
        move |pe| hosts.addresses(pe).iter().map(|&ip| SocketAddr::new(ip, ports[pe]).into()).collect();
    Ok((listener, Box::new(addresses)))
}

fn abstract_address(name: u128) -> io::Result<SockAddr> {
    SockAddr::unix(format!("\0oxshmem-{name:032x}"))
}

fn listen_on_host(joining: &mut Joining) -> Result<(Socket, Addresses)> {
    let listen = || -> io::Result<_> {
        let (name, listener) = (pmi::random()?, Socket::new(Domain::UNIX, Type::STREAM, None)?);
        listener.bind(&abstract_address(name)?)?;
        listener.listen(libc::SOMAXCONN)?;
        Ok((name, listener))
    };
    let listening = listen().map_err(Error::system("listen on a Unix socket"));
    let (name, listener) = agree(joining, listening)?;
    let names = joining.allgather(name)?;
    Ok((listener, Box::new(move |pe| Vec::from_iter(abstract_address(names[pe])))))
}
