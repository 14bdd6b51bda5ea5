//! `oshinfo`: says how a job would run on this machine, with this environment.

use std::fmt::Write as _;
use std::io::{self, Write as _};
use std::process::ExitCode;

use clap::Parser;
use rustix::process::{Resource, getrlimit};
use shmem::config::{self, Config};
use spml::{Bytes, Network, Options, RdmaPort, VerbsError};

/// Says how an OpenSHMEM job would run on this machine, with this environment.
#[derive(Parser)]
#[command(
    name = "oshinfo",
    version,
    after_help = "The status is 1 if a variable is not valid, or asks for a transport that is not there.\n\
                  On a cluster, run it on a compute node, as with `srun -n 1 oshinfo`."
)]
struct Arguments {
    /// Print only the variables' reference, in Markdown
    #[arg(long)]
    markdown: bool,
}

type Ports = Result<Vec<RdmaPort>, VerbsError>;

fn main() -> ExitCode {
    let (text, problem) = if Arguments::parse().markdown { (config::manual(), None) } else { survey() };
    let unwritten = io::stdout().write_all(text.as_bytes()).err();
    let unwritten = unwritten.filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
    let Some(problem) = problem.or(unwritten.map(|error| format!("cannot write: {error}"))) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("oshinfo: {problem}");
    ExitCode::FAILURE
}

/// The report, and what would stop a job.
fn survey() -> (String, Option<String>) {
    let (major, minor) = shmem::STANDARD;
    let mut text = format!("{}, OpenSHMEM {major}.{minor}, {}\n", shmem::NAME, std::env::consts::ARCH);
    let mut section = |title: &str, body: &str| {
        let _ = writeln!(text, "\n{title}");
        body.lines().for_each(|line| _ = writeln!(text, "  {line}"));
    };
    section("Variables", &config::describe());
    let strangers: Vec<_> = config::strangers().iter().map(ToString::to_string).collect();
    if !strangers.is_empty() {
        section("Ignored variables", &strangers.join("\n"));
    }
    section("Limits", &limits());
    let problem = match Config::from_env() {
        Err(error) => Some(error.to_string()),
        Ok(Config { fabric: options, .. }) => {
            let ports = spml::rdma_ports(&options);
            section("RDMA ports", &listed(&ports));
            let between = between_nodes(&options, &ports);
            let choice = between.as_deref().unwrap_or("none, so a job of several nodes would not start");
            section(
                "Transport",
                &format!("within a node: {}\nbetween nodes: {choice}", within_node(&options)),
            );
            between.err()
        }
    };
    (text, problem)
}

fn limits() -> String {
    let limit = |resource, show: fn(u64) -> String| {
        let limit = getrlimit(resource);
        let [soft, hard] =
            [limit.current, limit.maximum].map(|value| value.map_or("unlimited".to_owned(), show));
        if soft == hard { soft } else { format!("{soft}, and may be raised to {hard}") }
    };
    let bytes = |value| Bytes(value).to_string();
    let cores =
        std::thread::available_parallelism().map_or_else(|error| error.to_string(), |n| n.to_string());
    let memory = Bytes(memheap::memory_budget() >> 20 << 20);
    [
        format!("cores: {cores}\n    More PEs than cores take turns."),
        format!("memory: {memory}\n    The host's, or its control group's. The PEs' heaps share it."),
        format!(
            "address space (ulimit -v): {}\n    A PE maps the heaps of its whole node, with {}-bit addresses.",
            limit(Resource::As, bytes),
            usize::BITS
        ),
        format!(
            "locked memory (ulimit -l): {}\n    RDMA locks each PE's queues and all the heap that it has used.",
            limit(Resource::Memlock, bytes)
        ),
        format!(
            "open files (ulimit -n): {}\n    A PE needs one for each TCP peer, and oshrun three for each PE.",
            limit(Resource::Nofile, |value| value.to_string())
        ),
    ]
    .join("\n")
}

/// Why there are no ports to list.
fn absence(error: &VerbsError) -> String {
    match error {
        VerbsError::NoDevice => "this machine has no RDMA device".to_owned(),
        VerbsError::Library(reason) => format!("libibverbs cannot be loaded ({reason})"),
        other => other.to_string(),
    }
}

fn listed(ports: &Ports) -> String {
    match ports {
        Ok(ports) => ports.iter().map(|port| format!("{port}\n")).collect(),
        Err(error) => format!("none: {}", absence(error)),
    }
}

fn within_node(options: &Options) -> String {
    match options.node_size {
        None => "shared memory, among all the PEs of a host".to_owned(),
        Some(1) => "none, because SHMEM_NODE_SIZE=1 puts every peer on the network".to_owned(),
        Some(size) => format!("shared memory, among at most {size} PEs, because of SHMEM_NODE_SIZE"),
    }
}

/// The transport and the reason, or why there would be none.
fn between_nodes(options: &Options, ports: &Ports) -> Result<String, String> {
    let usable = match ports {
        Ok(ports) if ports.iter().any(|port| port.gid.is_ok()) => Ok(()),
        Ok(_) => Err("no RDMA port is usable".to_owned()),
        Err(error) => Err(absence(error)),
    };
    match (options.network, usable) {
        (Network::Tcp, _) => Ok("tcp, because SHMEM_NETWORK asks for it".to_owned()),
        (Network::Verbs, Ok(())) => Ok("verbs, because SHMEM_NETWORK asks for it".to_owned()),
        (Network::Verbs, Err(why)) => {
            Err(format!("SHMEM_NETWORK asks for verbs, but {why}; use auto or tcp"))
        }
        (Network::Auto, Ok(())) => Ok(
            "verbs, because an RDMA port is usable; tcp if some node has none, or too little locked memory"
                .to_owned(),
        ),
        (Network::Auto, Err(why)) => Ok(format!("tcp, because {why}")),
    }
}
