//! This host's network addresses: which to offer, which to listen on, and which of a peer's to try first.

use std::ffi::CStr;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use socket2::{Domain, Socket, Type};

use crate::{Error, Result};

/// So many addresses still fit in one PMI value.
const MAX_OFFERED: usize = 12;

/// An address and the length of its network prefix.
#[derive(Clone, Copy, Debug)]
struct Subnet(IpAddr, u32);

impl Subnet {
    /// Reads `10.1.0.0/16`, `fd00::/8` or a single address.
    fn parse(text: &str) -> Option<Self> {
        let (address, prefix) = text.split_once('/').map_or((text, None), |(a, p)| (a, Some(p)));
        let address: IpAddr = address.parse().ok()?;
        let width = if address.is_ipv4() { 32 } else { 128 };
        let prefix = prefix.map_or(Some(width), |prefix| prefix.parse().ok())?;
        (prefix <= width).then_some(Self(address, prefix))
    }

    fn contains(self, other: IpAddr) -> bool {
        match (self.0, other) {
            (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= self.1,
            (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= self.1,
            _ => false,
        }
    }
}

/// The addresses of this host's interfaces that are up.
#[derive(Debug)]
pub struct Interfaces {
    /// IPv4 comes first.
    all: Vec<(String, Subnet)>,
    /// The only address to use, when the user made a choice.
    chosen: Option<IpAddr>,
}

impl Interfaces {
    pub fn discover() -> io::Result<Self> {
        list().map(Self::new)
    }

    fn new(mut all: Vec<(String, Subnet)>) -> Self {
        all.sort_by_key(|(_, subnet)| subnet.0.is_ipv6());
        Self { all, chosen: None }
    }

    /// `choice` lists names or subnets, and the first that this host has is taken.
    pub fn choose(&mut self, choice: &str) -> Result<()> {
        let all = &self.all;
        let refuse = |problem: String| {
            let each: Vec<_> =
                all.iter().map(|(name, Subnet(ip, bits))| format!("{name} {ip}/{bits}")).collect();
            Error::Interface { choice: choice.into(), problem, available: each.join(", ") }
        };
        let items: Vec<_> = choice.split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
        if let Some(bad) = items.iter().find(|item| item.contains('/') && Subnet::parse(item).is_none()) {
            return Err(refuse(format!("has the malformed subnet {bad}")));
        }
        let chosen = items.iter().find_map(|item| {
            let wanted = Subnet::parse(item);
            let matches =
                |name: &str, ip| name.eq_ignore_ascii_case(item) || wanted.is_some_and(|w| w.contains(ip));
            all.iter().find(|(name, subnet)| matches(name, subnet.0)).map(|(_, subnet)| subnet.0)
        });
        if chosen.is_none() && !items.is_empty() {
            return Err(refuse("matches nothing on this host".into()));
        }
        self.chosen = chosen;
        Ok(())
    }

    /// The addresses that other hosts may try.
    pub fn offered(&self) -> Vec<IpAddr> {
        let outward = self.all.iter().map(|(_, subnet)| subnet.0).filter(|ip| !ip.is_loopback());
        self.chosen.map_or_else(|| outward.take(MAX_OFFERED).collect(), |ip| vec![ip])
    }

    /// Orders another host's addresses. Those on one of our subnets come first. Those that we hold too,
    /// such as a container bridge's, come last.
    pub fn best_first(&self, mut theirs: Vec<IpAddr>) -> Vec<IpAddr> {
        let ours = || self.all.iter().map(|(_, subnet)| subnet);
        theirs.sort_by_key(|&ip| (ours().any(|own| own.0 == ip), !ours().any(|own| own.contains(ip))));
        theirs
    }

    /// Where a PE of this host finds a socket from [`Self::listen`].
    pub fn own(&self, one_host: bool) -> IpAddr {
        self.chosen.filter(|_| !one_host).unwrap_or(Ipv4Addr::LOCALHOST.into())
    }

    /// Listens on a free TCP port.
    pub fn listen(&self, one_host: bool) -> io::Result<Socket> {
        let address = if one_host || self.chosen.is_some() {
            self.own(one_host)
        } else if self.offered().iter().any(IpAddr::is_ipv6) {
            Ipv6Addr::UNSPECIFIED.into()
        } else {
            Ipv4Addr::UNSPECIFIED.into()
        };
        let address = SocketAddr::new(address, 0);
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        socket.bind(&address.into())?;
        socket.listen(libc::SOMAXCONN)?;
        Ok(socket)
    }
}

/// Link-local IPv6 addresses are left out: they mean nothing without the peer's own interface number.
fn list() -> io::Result<Vec<(String, Subnet)>> {
    let mut head = std::ptr::null_mut();
    // SAFETY: `head` is a place for one pointer.
    if unsafe { libc::getifaddrs(&mut head) } != 0 {
        return Err(io::Error::last_os_error());
    }
    let mut all = Vec::new();
    // SAFETY: the list, with the names and addresses it points to, is valid until it is freed at the end.
    unsafe {
        for entry in std::iter::successors(head.as_ref(), |entry| entry.ifa_next.as_ref()) {
            let (Some(ip), Some(mask)) = (address(entry.ifa_addr), address(entry.ifa_netmask)) else {
                continue;
            };
            let prefix = match mask {
                IpAddr::V4(mask) => mask.to_bits().count_ones(),
                IpAddr::V6(mask) => mask.to_bits().count_ones(),
            };
            let link_local = matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local());
            if entry.ifa_flags & libc::IFF_UP as u32 != 0 && !link_local {
                all.push((CStr::from_ptr(entry.ifa_name).to_string_lossy().into_owned(), Subnet(ip, prefix)));
            }
        }
        libc::freeifaddrs(head);
    }
    Ok(all)
}

/// # Safety
/// `raw` is null or points to a whole socket address of its family.
unsafe fn address(raw: *const libc::sockaddr) -> Option<IpAddr> {
    // SAFETY: the family says which structure is there.
    unsafe {
        match i32::from(raw.as_ref()?.sa_family) {
            libc::AF_INET => {
                Some(raw.cast::<libc::sockaddr_in>().read_unaligned().sin_addr.s_addr.to_ne_bytes().into())
            }
            libc::AF_INET6 => {
                Some(raw.cast::<libc::sockaddr_in6>().read_unaligned().sin6_addr.s6_addr.into())
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host() -> Interfaces {
        let all = [
            ("lo", "127.0.0.1/8"),
            ("ib0", "fd00::5/64"),
            ("ib0", "10.1.0.5/16"),
            ("docker0", "172.17.0.1/16"),
        ];
        Interfaces::new(all.map(|(name, subnet)| (name.into(), Subnet::parse(subnet).unwrap())).into())
    }

    fn ips(list: &str) -> Vec<IpAddr> {
        list.split(' ').map(|ip| ip.parse().unwrap()).collect()
    }

    #[test]
    fn the_first_choice_that_exists_is_taken() {
        for (choice, offered) in [
            ("", "10.1.0.5 172.17.0.1 fd00::5"),
            ("eth9, IB0 ,docker0\r\n", "10.1.0.5"),
            ("172.16.0.0/12", "172.17.0.1"),
            ("fd00::/8", "fd00::5"),
            ("lo", "127.0.0.1"),
        ] {
            let mut host = host();
            host.choose(choice).unwrap();
            assert_eq!(host.offered(), ips(offered), "{choice}");
        }
    }

    #[test]
    fn a_bad_choice_is_explained() {
        for (choice, problem) in
            [("ib0,10.0.0.0/33", "malformed subnet 10.0.0.0/33"), ("10.2.0.0/16", "matches nothing")]
        {
            let error = host().choose(choice).unwrap_err().to_string();
            assert!(error.contains(problem) && error.contains("ib0 10.1.0.5/16"), "{error}");
        }
    }

    #[test]
    fn a_shared_subnet_comes_first_and_our_own_address_last() {
        assert_eq!(
            host().best_first(ips("172.17.0.1 192.0.2.9 10.1.7.7")),
            ips("10.1.7.7 192.0.2.9 172.17.0.1")
        );
    }
}
