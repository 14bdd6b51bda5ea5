//! The binary tree over the PEs: its shape, and connecting its edges with the launcher's help.
//!
//! In a first round of PMI each PE learns where its neighbours are. Only a PE with a child on another host
//! then opens a TCP port, which it publishes in a second round.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use socket2::{Socket, TcpKeepalive};

use crate::client::Client;
use crate::control::link::Link;
use crate::door::{self, Door};
use crate::error::During;
use crate::hotline::Hotline;
use crate::interfaces::Interfaces;
use crate::wire::{Wire, wire_struct};
use crate::{Error, Result, sys};

/// How often a PE that waits for another during start-up checks that it still exists.
pub const RECHECK: Duration = Duration::from_millis(100);

/// How many link timeouts all PEs get to reach start-up.
const JOIN_TIMEOUTS: u32 = 5;

fn parent(pe: usize) -> Option<usize> {
    Some(pe.checked_sub(1)? / 2)
}

/// The children of `pe`, if the job is large enough to have them.
fn children(pe: usize) -> [usize; 2] {
    [2 * pe + 1, 2 * pe + 2]
}

pub fn depth(pe: usize) -> u32 {
    (pe + 1).ilog2()
}

/// The PEs in the order in which a gather meets them: each before its subtrees, the left one first.
pub fn gather_order(size: usize) -> impl Iterator<Item = usize> {
    let mut pending = vec![0];
    std::iter::from_fn(move || {
        let pe = pending.pop()?;
        pending.extend(children(pe).into_iter().rev().filter(|&child| child < size));
        Some(pe)
    })
}

/// What a PE publishes in the first round.
struct Card {
    identity: u128,
    host: String,
    door: u128,
    /// Random. PE 0's becomes the job's key.
    key: u128,
}
wire_struct!(Card { identity, host, door, key });

/// What a PE publishes in the second round: its TCP port and addresses, if it needs them.
type Route = (u16, Vec<IpAddr>);

/// Our launcher notices a PE that ends without joining. Others may not, so there the wait has a limit.
fn publish(client: &mut dyn Client, name: &str, value: &impl Wire, link_timeout: Duration) -> Result<()> {
    let limit = link_timeout.saturating_mul(JOIN_TIMEOUTS);
    // PE 0, or else PE 1, gives up first and has the launcher end the rest, so that there is one message.
    let turn = Duration::from_secs(2 * client.rank().min(2) as u64);
    let deadline =
        Instant::now().checked_add(limit.saturating_add(turn)).filter(|_| Hotline::inherited().is_none());
    let hex: String = value.encode().iter().map(|byte| format!("{byte:02x}")).collect();
    client.exchange(name, &hex, deadline)?.then_some(()).ok_or(Error::Incomplete(limit))
}

fn look_up<T: Wire>(client: &mut dyn Client, name: &str, pe: usize) -> Result<T> {
    let hex = client.get(name, pe)?;
    let byte = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
    let bytes: Option<Vec<u8>> = (0..hex.len()).step_by(2).map(byte).collect();
    bytes.and_then(|bytes| T::decode(&bytes)).ok_or(Error::Disagreement("a published value is malformed"))
}

/// A PE's edges: to its parent first, if it has one, then to its children in order.
pub struct Edges {
    pub key: u128,
    pub links: Vec<Link>,
}

/// Collective: connects this PE to its neighbours.
pub fn connect(
    client: &mut dyn Client,
    identity: u128,
    interfaces: &Interfaces,
    timeout: Duration,
) -> Result<Edges> {
    let (rank, size) = (client.rank(), client.size());
    let mut door = Door::open().during("open a start-up socket")?;
    let key = sys::random().during("make the job's key")?;
    publish(
        client,
        "oxshmem-card",
        &Card { identity, host: sys::host_name(), door: door.name, key },
        timeout,
    )?;

    // Where a neighbour does not exist PE 0 stands in, so that every PE makes the same calls.
    let mut card = |pe| look_up::<Card>(client, "oxshmem-card", if pe < size { pe } else { 0 });
    let key = card(0)?.key;
    let above = parent(rank).unwrap_or(0);
    let parent_card = card(above)?;
    let [left, right] = children(rank);
    let mut below = vec![(left, card(left)?), (right, card(right)?)];
    below.retain(|(pe, _)| *pe < size);

    let mut route = Route::default();
    if below.iter().any(|(_, card)| card.identity != identity) {
        let port = interfaces.listen(false).and_then(|listener| door.open_to_network(listener));
        route = (port.during("listen on a TCP port")?, interfaces.offered());
    }
    publish(client, "oxshmem-route", &route, timeout)?;
    let (port, addresses): Route = look_up(client, "oxshmem-route", above)?;

    let mut sockets = Vec::new();
    if rank != 0 {
        let socket = if parent_card.identity == identity {
            door::enter_local(parent_card.door, key, rank)
        } else {
            let enter = |ip, patience| {
                door::enter_remote(SocketAddr::new(ip, port), parent_card.door, key, rank, patience)
            };
            try_each(&interfaces.best_first(addresses), timeout, enter)
        };
        let socket = socket.map_err(|error| lost(above, &parent_card, error.to_string()))?;
        sockets.push((above, parent_card, socket));
    }
    sockets.extend(await_children(&mut door, key, below, identity, timeout)?);
    sockets.sort_by_key(|(pe, ..)| *pe);

    let link = |(pe, card, socket): (usize, Card, Socket)| {
        if card.identity != identity {
            keep_alive(&socket, timeout)?;
        }
        Link::new(pe, card.host, socket)
    };
    let links = sockets.into_iter().map(link).collect::<io::Result<_>>().during("set up a control link")?;
    Ok(Edges { key, links })
}

fn lost(pe: usize, card: &Card, why: String) -> Error {
    Error::Lost { pe, host: card.host.clone(), why }
}

/// Tries the addresses in turn with growing patience, so that one that swallows packets costs a second.
fn try_each(
    addresses: &[IpAddr],
    timeout: Duration,
    enter: impl Fn(IpAddr, Duration) -> io::Result<Socket>,
) -> io::Result<Socket> {
    let start = Instant::now();
    let mut patience = Duration::from_secs(1);
    loop {
        let (mut failures, mut slow) = (Vec::new(), false);
        for &address in addresses {
            match enter(address, patience) {
                Ok(socket) => return Ok(socket),
                Err(error) => {
                    slow |= matches!(error.kind(), io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock);
                    failures.push(format!("{address}: {error}"));
                }
            }
        }
        if !slow || start.elapsed() >= timeout {
            let tried = if failures.is_empty() { "it has only loopback".into() } else { failures.join(", ") };
            return Err(io::Error::other(format!(
                "no address works ({tried}); choose a network that joins the hosts with SHMEM_TCP_INTERFACE"
            )));
        }
        patience *= 2;
    }
}

/// A child on this host is waited for as long as it lives, and one elsewhere until the timeout.
fn await_children(
    door: &mut Door,
    key: u128,
    mut awaited: Vec<(usize, Card)>,
    identity: u128,
    timeout: Duration,
) -> Result<Vec<(usize, Card, Socket)>> {
    let start = Instant::now();
    let mut arrived = Vec::new();
    // A child calls before it closes its own door, so a verdict waits for one more look at ours.
    let mut verdict = None;
    while !awaited.is_empty() {
        if let Some((pe, socket)) = door.admit(key, Instant::now() + RECHECK).during("accept a PE")? {
            if let Some(at) = awaited.iter().position(|(child, _)| *child == pe) {
                arrived.push((pe, awaited.remove(at).1, socket));
                verdict = None;
            }
            continue;
        }
        verdict.take().map_or(Ok(()), Err)?;
        for (pe, card) in &awaited {
            if card.identity == identity && !door::is_open(card.door).during("look for a PE")? {
                verdict = Some(lost(*pe, card, "it ended".into()));
            } else if card.identity != identity && start.elapsed() > timeout {
                verdict = Some(lost(
                    *pe,
                    card,
                    format!("it did not connect within {timeout:?} (SHMEM_LINK_TIMEOUT)"),
                ));
            }
        }
    }
    Ok(arrived)
}

/// The peer's kernel answers the probes, so a stopped process is not mistaken for a cut link.
fn keep_alive(socket: &Socket, timeout: Duration) -> io::Result<()> {
    let probe = (timeout / 4).clamp(Duration::from_secs(1), Duration::from_secs(60));
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(probe).with_interval(probe))?;
    socket.set_tcp_user_timeout(Some(timeout.min(Duration::from_millis(i32::MAX as u64))))?;
    socket.set_tcp_nodelay(true)
}
