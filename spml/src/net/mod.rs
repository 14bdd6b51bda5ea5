//! The network: choosing a transport, and what all transports share.

mod transport;

pub use transport::Mode;
pub(crate) use transport::{Lane, Signal, Transport};

use crate::{Error, Options, Result};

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
    _joining: &mut pmi::Joining,
    _segments: &'static memheap::Segments,
    _options: &Options,
    _reach: Reach,
) -> Result<&'static dyn Transport> {
    Err(Error::system("open a network transport")(std::io::ErrorKind::Unsupported))
}
