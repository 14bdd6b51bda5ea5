//! Start-up: joining the job, and the collectives that the runtime needs before it has a transport.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use socket2::Socket;

use crate::control::ending::let_launcher_speak;
use crate::control::process::{self, Command, Process};
use crate::door::{self, Door};
use crate::error::During;
use crate::hosts::{self, Host, Hosts};
use crate::interfaces::Interfaces;
use crate::tree::{self, Edges, RECHECK};
use crate::wire::Wire;
use crate::{Error, Result, Status, sys};

/// How to join a job.
#[derive(Clone, Debug)]
pub struct JoinOptions {
    /// Interface names or subnets between commas. The first that this host has carries all TCP traffic.
    pub interface: Option<String>,
    /// How long another host may be unreachable before the job ends. Under a launcher other than
    /// ours, the PEs also get five times this long to join.
    pub link_timeout: Duration,
}

impl Default for JoinOptions {
    fn default() -> Self {
        Self { interface: None, link_timeout: Duration::from_secs(60) }
    }
}

/// Where a PE runs, in bytes alone so that every architecture reads it alike.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Place {
    identity: [u8; 16],
    /// The word size in bits, and whether it is big-endian.
    architecture: [u8; 2],
}

/// A PE during start-up. It runs no thread until [`Joining::watch`].
///
/// If another PE dies or fails meanwhile, the collective calls end this process instead of returning.
pub struct Joining {
    process: &'static Process,
    size: usize,
    key: u128,
    hosts: Arc<Hosts>,
    pmi_calls: usize,
}

impl Joining {
    /// Collective: joins the launcher's job, or is a job of one PE. A process can join once.
    ///
    /// Pass an error to [`job::fail`](crate::job::fail), which ends the other PEs too.
    pub fn join(options: &JoinOptions) -> Result<Self> {
        let mut launcher = process::claim()?;
        let identity = hosts::identity().during("identify this host through /proc")?;
        let mut interfaces = Interfaces::discover().during("list the network interfaces")?;
        // This error waits for the tree, so that the job reports it once.
        let refusal = interfaces.choose(options.interface.as_deref().unwrap_or_default()).err();
        let (rank, size, edges, pmi_calls) = match launcher.as_deref_mut() {
            Some(client) => {
                let edges = tree::connect(client, identity, &interfaces, options.link_timeout)
                    .inspect_err(|_| let_launcher_speak())?;
                client.start_up_done();
                (client.rank(), client.size(), edges, client.calls())
            }
            None => (0, 1, Edges { key: sys::random().during("make the job's key")?, links: Vec::new() }, 0),
        };
        drop(launcher);
        let process = Process::install(rank, size, edges.links).during("set up job control")?;
        refusal.map_or(Ok(()), Err)?;

        let architecture = [usize::BITS as u8, u8::from(cfg!(target_endian = "big"))];
        let places = gather(process, size, Place { identity: identity.to_le_bytes(), architecture })?;
        same_architecture(places.iter().map(|place| place.architecture))?;
        let of_pe = hosts::number(places.iter().map(|place| u128::from_le_bytes(place.identity)));

        let mut described = Vec::new();
        if !of_pe[..rank].contains(&of_pe[rank]) {
            described.push((rank, Host { name: sys::host_name(), addresses: interfaces.offered() }));
        }
        let mut described = reduce(process, described, |all, more| all.extend(more))?;
        described.sort_by_key(|(pe, _)| *pe);
        let hosts = described.into_iter().map(|(_, host)| host).collect();
        let hosts = Arc::new(Hosts { of_pe, hosts, rank, interfaces });
        process.hosts.get_or_init(|| hosts.clone());
        Ok(Self { process, size, key: edges.key, hosts, pmi_calls })
    }

    /// This PE's number.
    pub fn rank(&self) -> usize {
        self.process.rank
    }

    /// The number of PEs.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The job's random key. Only its PEs and their launcher know it.
    pub fn key(&self) -> [u8; 16] {
        self.key.to_le_bytes()
    }

    /// Where the PEs are.
    pub fn hosts(&self) -> &Arc<Hosts> {
        &self.hosts
    }

    /// How many requests this PE made of its launcher, which is the same for a job of any size.
    pub fn pmi_calls(&self) -> usize {
        self.pmi_calls
    }

    /// Collective: every PE's value, in PE order.
    pub fn allgather<T: bytemuck::Pod>(&mut self, mine: T) -> Result<Vec<T>> {
        gather(self.process, self.size, mine)
    }

    /// Collective: the lowest PE that reports a failure, with its text.
    pub fn vote(&mut self, failure: Option<&str>) -> Result<Option<(usize, String)>> {
        let mine = failure.map(|text| (self.rank(), text.to_owned()));
        reduce(self.process, mine, |lowest, other| *lowest = lowest.take().into_iter().chain(other).min())
    }

    /// Collective over the whole job: `leader` gives its `fd` to the `followers` other PEs that name it,
    /// all on its host. Every PE gets its leader's descriptor. Only a leader's `followers` and `fd` count.
    pub fn share(&mut self, leader: usize, followers: usize, fd: Option<OwnedFd>) -> Result<OwnedFd> {
        if leader != self.rank() {
            let name = self.allgather(0u128)?[leader];
            return self.fetch(name).map_err(|error| {
                let_launcher_speak();
                Error::Lost { pe: leader, host: self.hosts.name(leader).into(), why: error.to_string() }
            });
        }
        let fd = fd.ok_or(Error::Disagreement("a leader has no descriptor to share"))?;
        let mut door = Door::open().during("open a socket to share memory")?;
        self.allgather(door.name)?;
        let mut left = followers;
        while left > 0 {
            match door.admit(self.key, Instant::now() + RECHECK).during("accept a PE")? {
                Some((_, socket)) => {
                    send_descriptor(&socket, &fd)
                        .during("pass a descriptor")
                        .inspect_err(|_| let_launcher_speak())?;
                    left -= 1;
                }
                None => self.process.control().catch_up(),
            }
        }
        Ok(fd)
    }

    fn fetch(&self, door: u128) -> io::Result<OwnedFd> {
        let socket = door::enter_local(door, self.key, self.rank())?;
        while !sys::readable([socket.as_fd()], Some(Instant::now() + RECHECK))[0] {
            self.process.control().catch_up();
        }
        receive_descriptor(&socket)
    }

    /// Ends start-up and starts the control thread, which sleeps until something happens to the job.
    ///
    /// That thread calls `status`, which must not block, to learn what this PE is doing.
    pub fn watch(self, status: fn() -> Status) -> Result<()> {
        self.process.tell(Command::Watch(status));
        self.process.survey_on_signal();
        self.process.start_thread().during("start the control thread")
    }
}

fn gather<T: bytemuck::Pod>(process: &Process, size: usize, mine: T) -> Result<Vec<T>> {
    let append = |mut all: Vec<u8>, more: Vec<u8>| {
        all.extend(more);
        Some(all)
    };
    let bytes = process.control().combine(bytemuck::bytes_of(&mine).to_vec(), append);
    let bytes = bytes.filter(|bytes| bytes.len() == size * size_of::<T>());
    let bytes = bytes.ok_or(Error::Disagreement("their records differ in size"))?;
    let mut all = vec![T::zeroed(); size];
    for (at, pe) in tree::gather_order(size).enumerate() {
        all[pe] = bytemuck::pod_read_unaligned(&bytes[at * size_of::<T>()..][..size_of::<T>()]);
    }
    Ok(all)
}

fn reduce<T: Wire>(process: &Process, mine: T, merge: impl Fn(&mut T, T)) -> Result<T> {
    let merge_bytes = |ours: Vec<u8>, theirs: Vec<u8>| {
        let mut ours = T::decode(&ours)?;
        merge(&mut ours, T::decode(&theirs)?);
        Some(ours.encode())
    };
    let bytes = process.control().combine(mine.encode(), merge_bytes);
    bytes.and_then(|bytes| T::decode(&bytes)).ok_or(Error::Disagreement("they make different calls"))
}

fn same_architecture(mut all: impl Iterator<Item = [u8; 2]>) -> Result<()> {
    let name =
        |[bits, big]: [u8; 2]| format!("{bits}-bit {}-endian", if big == 0 { "little" } else { "big" });
    let first = all.next().unwrap_or_default();
    match (1..).zip(all).find(|(_, other)| *other != first) {
        Some((pe, other)) => Err(Error::MixedArchitectures { first: name(first), pe, other: name(other) }),
        None => Ok(()),
    }
}

fn send_descriptor(socket: &Socket, fd: &OwnedFd) -> io::Result<()> {
    let fds = [fd.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut extra = SendAncillaryBuffer::new(&mut space);
    extra.push(SendAncillaryMessage::ScmRights(&fds));
    rustix::net::sendmsg(socket, &[IoSlice::new(&[0])], &mut extra, SendFlags::NOSIGNAL)?;
    Ok(())
}

fn receive_descriptor(socket: &Socket) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut extra = RecvAncillaryBuffer::new(&mut space);
    let got =
        rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut extra, RecvFlags::CMSG_CLOEXEC)?;
    let fd = extra.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
        _ => None,
    });
    let why = if got.bytes == 0 { "it ended" } else { "its descriptor was dropped; raise `ulimit -n`" };
    fd.ok_or_else(|| io::Error::other(why))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mixed_architectures_are_refused_with_both_pes() {
        let check =
            |all: &[[u8; 2]]| same_architecture(all.iter().copied()).map_err(|error| error.to_string());
        assert_eq!(check(&[[64, 0]; 3]), Ok(()));
        let error = check(&[[64, 0], [64, 0], [32, 0], [64, 1]]).unwrap_err();
        assert!(
            error.starts_with("PE 0 is 64-bit little-endian but PE 2 is 32-bit little-endian"),
            "{error}"
        );
        assert!(check(&[[64, 0], [64, 1]]).unwrap_err().contains("PE 1 is 64-bit big-endian"));
    }
}
