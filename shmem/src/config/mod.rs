//! The environment variables. One table feeds parsing, `SHMEM_INFO`, `oshinfo` and the manual.

mod size;
mod spelling;

pub use spelling::{Stranger, strangers};

pub use size::parse as parse_size;

use crate::{Error, Result};
use spml::{Network, Options};
use std::env;
use std::path::PathBuf;
use std::time::Duration;

/// The settings of a job.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Config {
    /// Memory and network.
    pub fabric: Options,
    /// The PEs that [`run`](crate::run) starts.
    pub n_pes: Option<usize>,
    /// Whether to print the version.
    pub version: bool,
    /// Whether to print the variables.
    pub info: bool,
    /// Whether to print each PE's set-up.
    pub debug: bool,
    /// The statistics to print at the end.
    pub stats: Stats,
    /// The file for the timeline.
    pub trace: Option<PathBuf>,
}

/// How much `SHMEM_STATS` prints.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stats {
    /// Nothing.
    #[default]
    Off,
    /// About a page, whatever the size of the job.
    Page,
    /// That, with a row for every PE.
    EveryPe,
}

/// An environment variable.
pub struct Variable {
    /// Its name.
    pub name: &'static str,
    /// The standard's deprecated name for it, which counts when `name` is not set.
    pub alias: Option<&'static str>,
    /// The values that it takes.
    pub values: &'static str,
    /// What holds without it.
    pub default: &'static str,
    /// What it does.
    pub help: &'static str,
    /// Takes the value, without surrounding space. `None` refuses it.
    apply: fn(&mut Config, &str) -> Option<()>,
}

const fn variable(
    name: &'static str,
    values: &'static str,
    default: &'static str,
    help: &'static str,
    apply: fn(&mut Config, &str) -> Option<()>,
) -> Variable {
    Variable { name, alias: None, values, default, help, apply }
}

/// A variable that other code reads or sets.
const fn listed(
    name: &'static str,
    values: &'static str,
    default: &'static str,
    help: &'static str,
) -> Variable {
    variable(name, values, default, help, |_, _| Some(()))
}

const COUNT: &str = "a whole number from 1";
const ANY: &str = "any value";

/// Every variable.
pub const VARIABLES: &[Variable] = &[
    variable(
        "SHMEM_SYMMETRIC_SIZE",
        "a number of bytes, with k, m, g or t after it if you like",
        "this PE's share of the host's memory",
        "The most that each PE's heap grows to. Unused heap costs nothing.",
        |config, value| set(&mut config.fabric.heap_size, Some(size::parse(value)?)),
    )
    .or("SMA_SYMMETRIC_SIZE"),
    variable(
        "SHMEM_NPES",
        COUNT,
        "one for each core, and at least two",
        "The PEs that a Rust program starts when it has no launcher.",
        |config, value| set(&mut config.n_pes, Some(count(value)?)),
    ),
    variable(
        "SHMEM_NETWORK",
        "auto, verbs or tcp",
        "auto",
        "The transport between nodes. auto takes verbs when every node has a usable port.",
        |config, value| {
            let choices = [("auto", Network::Auto), ("verbs", Network::Verbs), ("tcp", Network::Tcp)];
            set(&mut config.fabric.network, choose(value, &choices)?)
        },
    ),
    variable(
        "SHMEM_NODE_SIZE",
        COUNT,
        "all the PEs of a host",
        "The most consecutive PEs that share memory. 1 puts every peer on the network.",
        |config, value| set(&mut config.fabric.node_size, Some(count(value)?)),
    ),
    variable(
        "SHMEM_ATOMICS",
        "auto or cpu",
        "auto",
        "cpu keeps every atomic off the NIC: faster on a node, slower between nodes.",
        |config, value| {
            set(&mut config.fabric.nic_atomics, choose(value, &[("auto", true), ("cpu", false)])?)
        },
    ),
    variable(
        "SHMEM_TCP_INTERFACE",
        "interface names or subnets, with commas between them",
        "any that reaches the peer",
        "Where TCP listens and connects.",
        |config, value| set(&mut config.fabric.interface, Some(text(value)?)),
    ),
    variable(
        "SHMEM_LINK_TIMEOUT",
        "a whole number of seconds from 1 to 86400",
        "60",
        "How long a link may be dead before the job ends. A slow or stopped PE is waited for. \
         Under any launcher but oshrun, PEs get five times as long to reach init.",
        |config, value| {
            let seconds = count(value).filter(|&seconds| seconds <= 86400)?;
            set(&mut config.fabric.link_timeout, Duration::from_secs(seconds as u64))
        },
    ),
    variable(
        "SHMEM_VERBS_DEVICE",
        "a device name, such as mlx5_0",
        "the one nearest this PE's cores",
        "The RDMA device.",
        |config, value| set(&mut config.fabric.device, Some(text(value)?)),
    ),
    variable(
        "SHMEM_VERBS_PORT",
        "a number from 1 to 255",
        "an active one",
        "The port of the RDMA device.",
        |config, value| set(&mut config.fabric.port, Some(count(value)?.try_into().ok()?)),
    ),
    variable(
        "SHMEM_VERBS_GID_INDEX",
        "a whole number",
        "a routable RoCE v2 one, if there is one",
        "The port's GID.",
        |config, value| set(&mut config.fabric.gid_index, Some(value.parse().ok()?)),
    ),
    variable(
        "SHMEM_STATS",
        "1, on or yes; 0, off or no; or all",
        "off",
        "Prints each PE's calls, bytes, waiting time and targets at the end. all never groups PEs in a row.",
        |config, value| {
            let stats = switch(value).map(|on| if on { Stats::Page } else { Stats::Off });
            set(&mut config.stats, stats.or_else(|| choose(value, &[("all", Stats::EveryPe)]))?)
        },
    ),
    variable(
        "SHMEM_TRACE",
        "a file name in UTF-8, such as trace.json",
        "off",
        "Writes a timeline of all PEs' calls at the end, for Perfetto.",
        |config, value| match switch(value) {
            None if !value.contains(char::REPLACEMENT_CHARACTER) => {
                set(&mut config.trace, Some(value.into()))
            }
            Some(false) => Some(()),
            _ => None,
        },
    ),
    variable("SHMEM_VERSION", ANY, "off", "Prints the version at start-up.", |config, _| {
        set(&mut config.version, true)
    })
    .or("SMA_VERSION"),
    variable("SHMEM_INFO", ANY, "off", "Prints these variables at start-up.", |config, _| {
        set(&mut config.info, true)
    })
    .or("SMA_INFO"),
    variable("SHMEM_DEBUG", ANY, "off", "Prints each PE's node, heap limit and transport.", |config, _| {
        set(&mut config.debug, true)
    })
    .or("SMA_DEBUG"),
    listed(
        "SHMEM_TEST_LAUNCHER",
        "a command that takes -n",
        "built in",
        "The launcher of `shmem::testing` jobs.",
    ),
    listed("SHMEM_RANK", "a PE", "set by oshrun", "This PE's number, for scripts and profilers."),
    listed("SHMEM_SIZE", COUNT, "set by oshrun", "The number of PEs."),
    listed("SHMEM_LOCAL_RANK", "a PE", "set by oshrun", "This PE's number on its host."),
];

impl Variable {
    const fn or(self, alias: &'static str) -> Variable {
        Variable { alias: Some(alias), ..self }
    }

    /// The name under which the environment has it, and its value.
    pub fn setting(&self) -> Option<(&'static str, String)> {
        let value = |name| Some((name, env::var_os(name)?.to_string_lossy().into_owned()));
        value(self.name).or_else(|| value(self.alias?))
    }
}

impl Config {
    /// The settings in this process's environment.
    pub fn from_env() -> Result<Config> {
        let mut config = Config::default();
        for variable in VARIABLES {
            if let Some((name, value)) = variable.setting()
                && (variable.apply)(&mut config, value.trim()).is_none()
            {
                return Err(Error::Variable { name, value, expected: variable.values });
            }
        }
        Ok(config)
    }
}

/// Each variable with its value, the value's source and its help.
pub fn describe() -> String {
    let entry = |variable: &Variable| {
        let Variable { name, values, default, help, .. } = variable;
        let setting = variable.setting().map(|(source, value)| format!("{value:?} (from {source})"));
        let setting = setting.unwrap_or_else(|| format!("{default} (default)"));
        format!("{name} = {setting}\n    {help}\n    Takes {values}.\n")
    };
    VARIABLES.iter().map(entry).collect()
}

/// The manual's page on the variables, in Markdown.
pub fn manual() -> String {
    let row = |&Variable { name, alias, values, default, help, .. }: &Variable| {
        let alias = alias.map_or_else(String::new, |alias| format!(" (or `{alias}`)"));
        format!("| `{name}`{alias} | {help} | {values} | {default} |\n")
    };
    include_str!("manual.md").to_owned() + &VARIABLES.iter().map(row).collect::<String>()
}

fn set<T>(field: &mut T, value: T) -> Option<()> {
    *field = value;
    Some(())
}

fn count(value: &str) -> Option<usize> {
    value.parse().ok().filter(|&count| count > 0)
}

fn text(value: &str) -> Option<String> {
    (!value.is_empty()).then(|| value.to_owned())
}

fn switch(value: &str) -> Option<bool> {
    let is_in = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(value));
    let on = is_in(&["1", "on", "yes", "true"]);
    (on || is_in(&["", "0", "off", "no", "false"])).then_some(on)
}

fn choose<T: Copy>(value: &str, choices: &[(&str, T)]) -> Option<T> {
    choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value)).map(|&(_, choice)| choice)
}
