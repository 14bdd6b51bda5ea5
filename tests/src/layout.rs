//! How a test job's PEs are grouped into nodes and connected.

use shmem::World;
use shmem::testing::Job;
use std::os::unix::fs::MetadataExt;
use std::{env, fs};

const NODE_SIZE: &str = "SHMEM_NODE_SIZE";
const NETWORK: &str = "SHMEM_NETWORK";
const LAUNCHER: &str = "SHMEM_TEST_LAUNCHER";
/// Tells a PE that its layout is a test's choice, so that it counts the same jobs as the test.
const CHOSEN: &str = "OXSHMEM_TEST_LAYOUT";

/// A way to lay a job out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Whatever the environment says. With nothing set, that is one node.
    Inherited,
    /// Nodes of this many PEs, joined by TCP.
    Tcp(usize),
}

impl Layout {
    /// The layout that the environment names. If it names none: shared memory, TCP, and both mixed.
    pub fn all() -> Vec<Layout> {
        let named = [NODE_SIZE, NETWORK, LAUNCHER].iter().any(|name| env::var_os(name).is_some());
        if named && env::var_os(CHOSEN).is_none() {
            return vec![Layout::Inherited];
        }
        vec![Layout::Inherited, Layout::Tcp(1), Layout::Tcp(2), Layout::Tcp(3)]
    }

    /// Whether a job of `n_pes` is worth running in this layout: each count gets one mixed layout at most.
    pub fn suits(self, n_pes: usize) -> bool {
        match self {
            Layout::Inherited => true,
            Layout::Tcp(1) => n_pes > 1,
            Layout::Tcp(2) => (3..6).contains(&n_pes),
            Layout::Tcp(_) => n_pes >= 6,
        }
    }

    /// A job of `n_pes` in each of [`Layout::all`] that suits it.
    pub fn jobs(n_pes: usize) -> impl Iterator<Item = Job> {
        Layout::all()
            .into_iter()
            .filter(move |layout| layout.suits(n_pes))
            .map(move |layout| layout.job(n_pes))
    }

    /// A job of `n_pes` in this layout.
    pub fn job(self, n_pes: usize) -> Job {
        match self {
            Layout::Inherited => Job::new(n_pes),
            Layout::Tcp(node_size) => {
                Job::new(n_pes).env(CHOSEN, "1").env(NETWORK, "tcp").env(NODE_SIZE, &node_size.to_string())
            }
        }
    }

    /// Asserts that the nodes, the transport and the launcher are those asked for. Collective.
    pub fn assert_in_force(world: &World) {
        let node_size = env::var(NODE_SIZE).map_or(usize::MAX, |size| size.trim().parse().unwrap());
        let hosts = world.collect(&[fs::metadata("/proc/self/ns/net").unwrap().ino()]);
        if let Ok(places) = env::var("OXSHMEM_TEST_HOSTS") {
            let places = &places.as_bytes()[..hosts.len()];
            for (pe, place) in places.iter().enumerate() {
                assert_eq!(hosts[pe] == hosts[world.my_pe()], *place == places[world.my_pe()], "PE {pe}");
            }
        }
        let node_of = |pe: usize| (hosts[pe], pe / node_size);
        let neighbours = (0..world.n_pes()).filter(|&pe| node_of(pe) == node_of(world.my_pe()));
        assert_eq!(world.shared().collect(&[world.my_pe()]), Vec::from_iter(neighbours));

        if world.shared().n_pes() < world.n_pes() {
            let network = shmem::raw::context("test").fabric().network().expect("nodes have a transport");
            let asked = env::var(NETWORK).map_or("auto".to_owned(), |name| name.trim().to_lowercase());
            let got = format!("{network:?}").to_lowercase();
            assert!(asked == "auto" || asked == got, "asked for {asked}, got {got}");
        }

        // Only the built-in launcher sets this variable.
        if env::var(LAUNCHER).is_ok_and(|launcher| !launcher.contains("oshrun")) {
            assert!(env::var_os("SHMEM_RANK").is_none(), "the built-in launcher started this job");
        }
    }
}
