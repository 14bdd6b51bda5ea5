//! The network: choosing a transport, and what all transports share.

pub(crate) mod mailbox;
pub(crate) mod service;
mod transport;

pub use transport::Mode;
pub(crate) use transport::{Lane, Signal, Transport};

use crate::tcp::Tcp;
use crate::verbs::Verbs;
use crate::{Network, Options, Result};

/// Why a job needs a transport.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// The job is on one node, but its globals are not in shared memory.
    Local,
    /// Some PE is on another node.
    Network,
}

/// Opens the job's transport. Collective.
pub(crate) fn open(
    joining: &mut pmi::Joining,
    segments: &'static memheap::Segments,
    options: &Options,
    reach: Reach,
) -> Result<&'static dyn Transport> {
    let tcp = Tcp::open(joining, segments, options, reach)?;
    if reach == Reach::Network
        && options.network != Network::Tcp
        && let Some(verbs) = Verbs::open(joining, tcp, segments, options)?
    {
        return Ok(verbs);
    }
    Ok(tcp)
}
