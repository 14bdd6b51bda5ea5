//! The figures of a run, as a table, as JSON or as a plot.

mod plot;
mod table;
mod units;

use crate::Timing;
use crate::cases::Rate;
use crate::plan::Step;
use serde::Serialize;
use shmem::World;

pub use plot::Plot;
pub use table::Table;

/// A run's figures. Its fields are those of the JSON.
#[derive(Debug, Serialize)]
pub struct Report {
    /// The user's words for the run.
    pub title: String,
    /// The library's name and version.
    pub library: &'static str,
    /// The CPU's architecture.
    pub architecture: &'static str,
    /// The number of PEs.
    pub pes: usize,
    /// The number of groups of PEs that share memory.
    pub nodes: usize,
    /// The transport between nodes, if there are several.
    pub network: Option<String>,
    /// One for each case and size.
    pub results: Vec<Row>,
}

/// One case at one size.
#[derive(Debug, Serialize)]
pub struct Row {
    /// The case's family.
    pub family: &'static str,
    /// The case.
    pub case: &'static str,
    /// The size, if the case has one.
    pub bytes: Option<usize>,
    /// See [`Timing::median`].
    pub median_ns: f64,
    /// See [`Timing::tail`].
    pub p99_ns: f64,
    /// What the median achieves in a second.
    pub rate: f64,
    /// `B/s` or `op/s`.
    pub rate_unit: &'static str,
    /// See [`Timing::overlap`].
    pub overlap: Option<f64>,
    /// The median of the case's plain loop, if that was timed.
    pub plain_ns: Option<f64>,
}

impl Report {
    /// An empty report on this job. Collective.
    pub fn new(world: &World, title: &str) -> Report {
        let network = shmem::raw::context("oshbench").fabric().network();
        Report {
            title: title.to_owned(),
            library: shmem::NAME,
            architecture: std::env::consts::ARCH,
            pes: world.n_pes(),
            nodes: world.sum(usize::from(world.shared().my_pe() == 0)),
            network: network.map(|network| format!("{network:?}").to_lowercase()),
            results: Vec::new(),
        }
    }

    /// Adds a row.
    pub fn add(&mut self, step: &Step, bytes: usize, timing: Timing, plain: Option<Timing>) {
        let (per_call, rate_unit) = match step.case.rate {
            Rate::Bytes(times) => (times * bytes, "B/s"),
            Rate::Operations(count) => (count, "op/s"),
            Rate::EveryPe => (self.pes, "op/s"),
        };
        self.results.push(Row {
            family: step.family.name,
            case: step.case.name,
            bytes: step.case.unit.map(|_| bytes),
            median_ns: timing.median,
            p99_ns: timing.tail,
            rate: per_call as f64 * 1e9 / timing.median,
            rate_unit,
            overlap: timing.overlap,
            plain_ns: plain.map(|plain| plain.median),
        });
    }

    /// The job, in one line.
    fn setting(&self) -> String {
        let nodes = match &self.network {
            Some(network) => format!("{} nodes over {network}", self.nodes),
            None => "one node".to_owned(),
        };
        format!("{}, {}, {} PEs on {nodes}", self.library, self.architecture, self.pes)
    }
}

impl Row {
    /// The figure that people quote for the case.
    fn achievement(&self) -> String {
        match self.overlap {
            Some(share) => format!("{:.0}% hidden", 100.0 * share),
            None => units::rate(self.rate, self.rate_unit),
        }
    }
}
