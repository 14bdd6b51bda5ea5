//! Dividing this process's cores among the PEs.

use rustix::thread::{CpuSet, sched_getaffinity};

/// Which cores each PE may use, out of those allowed to the launcher.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Bind {
    /// An equal share each if there are enough, and otherwise all.
    #[default]
    Auto,
    /// All of them.
    None,
    /// One each, shared in turn if there are too few.
    Core,
}

/// One PE for each core that this process may use, and at least two.
pub fn default_pes() -> usize {
    std::thread::available_parallelism().map_or(2, |cores| cores.get().max(2))
}

/// The allowed cores, with those of one socket, and the threads of one core, next to each other.
pub(super) fn allowed() -> Vec<usize> {
    let Ok(set) = sched_getaffinity(None) else { return Vec::new() };
    let mut cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&core| set.is_set(core)).collect();
    let place = |core: usize, name: &str| {
        let text = std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu{core}/topology/{name}"));
        text.ok()?.trim().parse::<i64>().ok()
    };
    cores.sort_by_cached_key(|&core| (place(core, "physical_package_id"), place(core, "core_id")));
    cores
}

impl Bind {
    /// The cores for PE `rank` of `size`, or `None` to leave it unbound.
    pub(super) fn share(self, cores: &[usize], rank: usize, size: usize) -> Option<CpuSet> {
        let edge = |pe| pe * cores.len() / size;
        let share = match self {
            Self::Auto if size <= cores.len() => &cores[edge(rank)..edge(rank + 1)],
            Self::Core if size <= cores.len() => &cores[edge(rank)..=edge(rank)],
            Self::Core => std::slice::from_ref(&cores[rank.checked_rem(cores.len())?]),
            Self::Auto | Self::None => return None,
        };
        let mut set = CpuSet::new();
        share.iter().for_each(|&core| set.set(core));
        Some(set)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(bind: Bind, size: usize) -> Vec<Vec<usize>> {
        let members = |set: CpuSet| (0..16).filter(|&core| set.is_set(core)).collect();
        (0..size).filter_map(|rank| bind.share(&[0, 8, 1, 9, 2], rank, size)).map(members).collect()
    }

    #[test]
    fn cores_are_divided_when_there_are_enough() {
        assert_eq!(shares(Bind::Auto, 2), [vec![0, 8], vec![1, 2, 9]]);
        assert_eq!(shares(Bind::Core, 2), [[0], [1]]);
        assert_eq!(shares(Bind::Core, 6), [[0], [8], [1], [9], [2], [0]]);
        assert!(shares(Bind::Auto, 6).is_empty() && shares(Bind::None, 2).is_empty());
    }
}
