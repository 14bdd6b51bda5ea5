//! Variables that look like ours and are not.

use super::VARIABLES;
use std::{env, fmt};

const PREFIX: &str = "SHMEM_";
/// From this Jaro-Winkler similarity on, two names without their prefixes are the same but for a slip.
const ALIKE: f64 = 0.85;
/// Words in the variables of other OpenSHMEM runtimes, which a site or a job script may set for all.
const FOREIGN_WORDS: &[&str] = &[
    "ABORT",
    "ALGORITHM",
    "BACKTRACE",
    "BOUNCE",
    "CMA",
    "COLL",
    "DISABLE",
    "LOGGING",
    "MALLOC",
    "MEMINFO",
    "MPI",
    "OFI",
    "PAGE",
    "PAGES",
    "PORTALS",
    "PROGRESS",
    "SMP",
    "TEAM",
    "TEAMS",
    "THREAD",
    "UCX",
    "XPMEM",
];

/// A variable that looks like one of [`VARIABLES`] and has no effect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stranger {
    /// Its name.
    pub name: String,
    /// The variable whose name is most like it, unless it seems to be meant for other software.
    pub nearest: Option<&'static str>,
}

impl fmt::Display for Stranger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is not a variable of oxshmem and has no effect", self.name.escape_debug())?;
        self.nearest.map_or(Ok(()), |nearest| write!(f, "; did you mean {nearest}?"))
    }
}

impl Stranger {
    fn new(name: &str, value: &str) -> Option<Stranger> {
        let names = || VARIABLES.iter().map(|variable| variable.name);
        let upper = name.to_ascii_uppercase();
        let nearest = match upper.strip_prefix(PREFIX) {
            Some(_) if names().any(|known| known == name) => return None,
            Some(rest) => {
                let likeness =
                    |known: &'static str| (strsim::jaro_winkler(rest, &known[PREFIX.len()..]), known);
                let (likeness, nearest) = names().map(likeness).max_by(|a, b| a.0.total_cmp(&b.0))?;
                // Environment modules name an installation with variables such as SHMEM_HOME.
                let foreign =
                    value.starts_with('/') || rest.split('_').any(|word| FOREIGN_WORDS.contains(&word));
                (likeness >= ALIKE || !foreign).then_some(nearest)
            }
            // The slip may be in the prefix.
            None => Some(names().find(|known| {
                upper.ends_with(&known[PREFIX.len()..])
                    && upper.starts_with(['S', 'H'])
                    && strsim::osa_distance(&upper, known) == 1
            })?),
        };
        Some(Stranger { name: name.to_owned(), nearest })
    }
}

/// The strangers in this process's environment, in order of name.
pub fn strangers() -> Vec<Stranger> {
    let judge = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        Stranger::new(&name.to_string_lossy(), &value.to_string_lossy())
    };
    let mut strangers: Vec<_> = env::vars_os().filter_map(judge).collect();
    strangers.sort_by(|a, b| a.name.cmp(&b.name));
    strangers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_find_the_name_that_was_meant() {
        for (name, meant) in [
            ("SHMEM_SYMETRIC_SIZE", "SHMEM_SYMMETRIC_SIZE"),
            ("SHMEM_SYMMETRIC_HEAP_SIZE", "SHMEM_SYMMETRIC_SIZE"),
            ("SHMEM_NETWROK", "SHMEM_NETWORK"),
            ("SHMEM_STATISTICS", "SHMEM_STATS"),
            ("SHMEM_TRACE_FILE", "SHMEM_TRACE"),
            ("SHMEM_NODESIZE", "SHMEM_NODE_SIZE"),
            ("shmem_stats", "SHMEM_STATS"),
            ("SHMEN_DEBUG", "SHMEM_DEBUG"),
            ("SHEM_NPES", "SHMEM_NPES"),
        ] {
            assert_eq!(Stranger::new(name, "/a/value").unwrap().nearest, Some(meant), "{name}");
        }
    }

    #[test]
    fn other_softwares_variables_get_no_warning() {
        for (name, value) in [
            ("SHMEM_OFI_PROVIDER", "verbs"),
            ("SHMEM_BARRIER_ALGORITHM", "tree"),
            ("SHMEM_TEAMS_MAX", "10"),
            ("SHMEM_HOME", "/opt/shmem"),
        ] {
            assert_eq!(Stranger::new(name, value).unwrap().nearest, None, "{name}");
        }
        for name in ["SHMEM_STATS", "SMA_DEBUG", "NVSHMEM_DEBUG", "ISHMEM_DEBUG", "SHELL", "é"] {
            assert_eq!(Stranger::new(name, "1"), None, "{name}");
        }
    }
}
