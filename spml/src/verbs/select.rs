//! Which port and GID a PE takes. These are pure functions of what the devices report.

use std::fmt;
use std::net::Ipv6Addr;

/// The protocol that a GID is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GidKind {
    /// InfiniBand.
    InfiniBand,
    /// RoCE version 1, which stays within one Ethernet segment.
    RoceV1,
    /// RoCE version 2, which travels over UDP.
    RoceV2,
}

/// One entry of a port's address table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gid {
    /// Its place in the table.
    pub index: u8,
    /// Its protocol.
    pub kind: GidKind,
    /// Its value.
    pub address: Ipv6Addr,
}

impl Gid {
    /// Lower is better. Every RoCE port has link-local GIDs, first in its table, that no router forwards.
    fn rank(&self) -> u8 {
        let v4 = self.address.to_ipv4_mapped();
        let link_local = v4.map_or(self.address.is_unicast_link_local(), |v4| v4.is_link_local());
        match self.kind {
            GidKind::InfiniBand => 0,
            GidKind::RoceV2 if link_local => 3,
            GidKind::RoceV2 if v4.is_some() => 1,
            GidKind::RoceV2 => 2,
            GidKind::RoceV1 => 4,
        }
    }
}

impl fmt::Display for Gid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            GidKind::InfiniBand => "InfiniBand",
            GidKind::RoceV1 => "RoCE v1",
            GidKind::RoceV2 => "RoCE v2",
        };
        write!(f, "GID {} ({}, {kind})", self.index, self.address.to_canonical())
    }
}

/// One port of an RDMA device, as [`rdma_ports`](super::rdma_ports) finds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RdmaPort {
    /// The device's name.
    pub device: String,
    /// The port's number on the device, from 1.
    pub port: u8,
    /// Its speed in Gb/s, rounded down, or zero if that is unknown.
    pub gbps: u32,
    /// The CPUs that are nearest to the device. It is empty if that is unknown.
    pub near_cpus: Vec<usize>,
    /// The GID that a PE would take, or why the port cannot be used.
    pub gid: Result<Gid, String>,
}

impl fmt::Display for RdmaPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} port {}: ", self.device, self.port)?;
        match &self.gid {
            Ok(gid) => write!(f, "{} Gb/s, {gid}", self.gbps),
            Err(reason) => write!(f, "not usable, as {reason}"),
        }
    }
}

/// Why the user's choice of device and port rules this port out, if it does.
pub(super) fn excluded(device: &str, port: u8, wanted: (Option<&str>, Option<u8>)) -> Option<String> {
    match wanted {
        (Some(name), _) if !name.eq_ignore_ascii_case(device) => Some(format!("device {name} was asked for")),
        (_, Some(number)) if number != port => Some(format!("port {number} was asked for")),
        _ => None,
    }
}

/// The best GID of a port's `table`, or the `wanted` one.
pub(super) fn choose_gid(table: &[Gid], wanted: Option<u32>) -> Result<Gid, String> {
    let best = table.iter().min_by_key(|gid| (gid.rank(), gid.index)).ok_or("it has no GID")?;
    let Some(wanted) = wanted else { return Ok(*best) };
    table.iter().find(|gid| u32::from(gid.index) == wanted).copied().ok_or_else(|| {
        let indices: Vec<_> = table.iter().map(|gid| gid.index.to_string()).collect();
        format!("GID {wanted} was asked for and it has only {}", indices.join(", "))
    })
}

/// The port for the PE that is number `local_rank` on its node and runs on `cpus`.
///
/// Only ports of the best kind and speed count, since others are likely to be on another network. The
/// PEs take turns among those that are nearest to their cores.
pub(super) fn choose_port<'a>(
    ports: &'a [RdmaPort],
    cpus: &[usize],
    local_rank: usize,
) -> Option<(&'a RdmaPort, Gid)> {
    let usable = || ports.iter().filter_map(|port| Some((port, *port.gid.as_ref().ok()?)));
    let merit = |(port, gid): &(&RdmaPort, Gid)| {
        let near = port.near_cpus.iter().filter(|cpu| cpus.contains(cpu)).count();
        (std::cmp::Reverse(gid.rank()), port.gbps, near)
    };
    let best = usable().map(|port| merit(&port)).max()?;
    let equals: Vec<_> = usable().filter(|port| merit(port) == best).collect();
    Some(equals[local_rank % equals.len()])
}

/// Reads a list such as `0-3,8`.
pub(super) fn parse_cpu_list(text: &str) -> Vec<usize> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    text.trim().split(',').filter_map(range).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::GidKind::*;
    use super::*;

    fn table(entries: &[(GidKind, &str)]) -> Vec<Gid> {
        (0..)
            .zip(entries)
            .map(|(index, &(kind, text))| Gid { index, kind, address: text.parse().unwrap() })
            .collect()
    }

    fn port(device: &str, gbps: u32, near: &str, kind: GidKind, address: &str) -> RdmaPort {
        let gid = choose_gid(&table(&[(kind, address)]), None);
        RdmaPort { device: device.into(), port: 1, gbps, near_cpus: parse_cpu_list(near), gid }
    }

    #[test]
    fn a_routable_roce_v2_gid_is_preferred() {
        let gids = table(&[
            (RoceV1, "fe80::1"),
            (RoceV2, "fe80::1"),
            (RoceV2, "::ffff:169.254.0.1"),
            (RoceV2, "fd00::1"),
            (RoceV1, "::ffff:10.0.0.1"),
            (RoceV2, "::ffff:10.0.0.1"),
        ]);
        let chosen = [1, 2, 3, 4, 5, 6].map(|known| choose_gid(&gids[..known], None).unwrap().index);
        assert_eq!(chosen, [0, 1, 1, 3, 3, 5]);
    }

    #[test]
    fn infiniband_takes_its_link_local_gid() {
        let gids = table(&[(InfiniBand, "fe80::2"), (InfiniBand, "fe80::3")]);
        assert_eq!(choose_gid(&gids, None), Ok(gids[0]));
    }

    #[test]
    fn the_users_choice_wins_or_is_explained() {
        let gids = table(&[(RoceV1, "fe80::1"), (RoceV2, "::ffff:10.0.0.1")]);
        assert_eq!(choose_gid(&gids, Some(0)), Ok(gids[0]));
        assert_eq!(choose_gid(&gids, Some(7)).unwrap_err(), "GID 7 was asked for and it has only 0, 1");
        assert_eq!(choose_gid(&[], None).unwrap_err(), "it has no GID");
        assert_eq!(excluded("mlx5_0", 1, (Some("MLX5_0"), Some(1))), None);
        assert_eq!(excluded("mlx5_0", 1, (Some("mlx5_1"), None)).unwrap(), "device mlx5_1 was asked for");
        assert_eq!(excluded("mlx5_0", 1, (None, Some(2))).unwrap(), "port 2 was asked for");
    }

    #[test]
    fn pes_spread_over_the_best_ports_nearest_their_cores() {
        let ports = [
            port("ethernet", 400, "0-7", RoceV2, "::ffff:10.0.0.1"),
            port("slow", 25, "0-7", InfiniBand, "fe80::1"),
            RdmaPort {
                gid: Err("its link is down".into()),
                ..port("down", 200, "0-7", InfiniBand, "fe80::2")
            },
            port("a", 200, "0-2,3\n", InfiniBand, "fe80::3"),
            port("b", 200, "0-3", InfiniBand, "fe80::4"),
            port("c", 200, "4-7", InfiniBand, "fe80::5"),
        ];
        let taken =
            |cpus: &[usize]| [0, 1, 2, 3].map(|rank| &*choose_port(&ports, cpus, rank).unwrap().0.device);
        assert_eq!(taken(&[3]), ["a", "b", "a", "b"]);
        assert_eq!(taken(&[3, 4, 5]), ["c"; 4]);
        assert_eq!(taken(&[0, 1, 2, 3, 4, 5, 6, 7]), ["a", "b", "c", "a"]);
        assert_eq!(taken(&[9]), ["a", "b", "c", "a"]);
        assert_eq!(choose_port(&ports[2..3], &[0], 0), None);
    }
}
