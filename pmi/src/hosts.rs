//! Which PE is on which host, and how to reach it.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;

use crate::interfaces::Interfaces;
use crate::wire::wire_struct;

/// Equal for two processes exactly when they can pass each other memory over an abstract socket: they
/// run on one boot of one kernel, in one network namespace.
pub fn identity() -> io::Result<u128> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    let boot = u128::from_str_radix(&boot.trim().replace('-', ""), 16).map_err(io::Error::other)?;
    Ok(boot ^ u128::from(std::fs::metadata("/proc/self/ns/net")?.ino()))
}

/// Numbers the hosts in the order of their lowest PEs, and gives each PE's.
pub fn number(identities: impl Iterator<Item = u128>) -> Vec<u32> {
    let mut numbers = HashMap::new();
    let number_of = |identity| {
        let next = numbers.len() as u32;
        *numbers.entry(identity).or_insert(next)
    };
    identities.map(number_of).collect()
}

/// What is known of a host.
#[derive(Debug)]
pub struct Host {
    pub name: String,
    pub addresses: Vec<IpAddr>,
}
wire_struct!(Host { name, addresses });

/// The hosts of a job. A host is a group of PEs that can really share memory and abstract sockets, so two
/// containers on one machine are two hosts.
///
/// It costs four bytes for each PE. The methods panic on a PE outside the job.
#[derive(Debug)]
pub struct Hosts {
    pub(crate) of_pe: Vec<u32>,
    pub(crate) hosts: Vec<Host>,
    pub(crate) rank: usize,
    pub(crate) interfaces: Interfaces,
}

impl Hosts {
    /// How many hosts the job has.
    pub fn count(&self) -> usize {
        self.hosts.len()
    }

    /// The host of `pe`. Hosts are numbered from 0, in the order of their lowest PEs.
    pub fn host_of(&self, pe: usize) -> usize {
        self.of_pe[pe] as usize
    }

    /// The name of `pe`'s host.
    pub fn name(&self, pe: usize) -> &str {
        &self.hosts[self.host_of(pe)].name
    }

    /// The addresses at which to try `pe` from here, best first. On this host that is loopback, unless
    /// the job has several hosts and an interface was chosen.
    pub fn addresses(&self, pe: usize) -> Vec<IpAddr> {
        if self.host_of(pe) == self.host_of(self.rank) {
            vec![self.interfaces.own(self.count() == 1)]
        } else {
            self.interfaces.best_first(self.hosts[self.host_of(pe)].addresses.clone())
        }
    }

    /// A blocking TCP listener on a free port: on loopback if the job has one host, else on the chosen
    /// interface, else on every IPv4 and IPv6 address.
    pub fn listen(&self) -> io::Result<socket2::Socket> {
        self.interfaces.listen(self.count() == 1)
    }
}
