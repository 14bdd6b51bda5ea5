//! The settings of this layer.

use std::time::Duration;

/// The transport between nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Network {
    /// Verbs when every node has a usable port, else TCP.
    #[default]
    Auto,
    /// RDMA, through libibverbs.
    Verbs,
    /// TCP.
    Tcp,
}

/// How to lay a job out and connect it.
#[derive(Clone, Debug)]
pub struct Options {
    /// The most that the heap may grow to. By default, this PE's share of its host's memory.
    pub heap_size: Option<u64>,
    /// The most consecutive PEs that share memory. By default, all those of a host.
    pub node_size: Option<usize>,
    /// The transport between nodes.
    pub network: Network,
    /// Whether NICs may execute atomics.
    pub nic_atomics: bool,
    /// How long a link may stay silent before it counts as cut.
    pub link_timeout: Duration,
    /// The interfaces or subnets for TCP, separated by commas.
    pub interface: Option<String>,
    /// The RDMA device.
    pub device: Option<String>,
    /// The port of the RDMA device.
    pub port: Option<u8>,
    /// The index of the port's GID.
    pub gid_index: Option<u32>,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            heap_size: None,
            node_size: None,
            network: Network::Auto,
            nic_atomics: true,
            link_timeout: Duration::from_secs(60),
            interface: None,
            device: None,
            port: None,
            gid_index: None,
        }
    }
}
