//! How much memory the PEs of a host may use between them.
//!
//! A `memfd` grows to any size without complaint and the kernel kills a process later, so the heap
//! needs a limit of its own.

use std::fs;
use std::path::Path;

/// The host's memory in bytes, or the limit of this process's control group if that is less.
pub fn memory_budget() -> u64 {
    let host = rustix::system::sysinfo();
    #[allow(clippy::useless_conversion, reason = "the field has 32 bits on 32-bit targets")]
    let installed = u64::from(host.totalram) * u64::from(host.mem_unit);
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    group_limit(&groups, Path::new("/sys/fs/cgroup")).map_or(installed, |limit| limit.min(installed))
}

/// The least limit on any of `groups` or their ancestors, in either version of the hierarchy.
fn group_limit(groups: &str, root: &Path) -> Option<u64> {
    let files = groups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", group] => Some((root.to_owned(), group, "memory.max")),
        [_, "memory", group] => Some((root.join("memory"), group, "memory.limit_in_bytes")),
        _ => None,
    });
    files
        .flat_map(|(mount, group, file)| {
            Path::new(group.trim_start_matches('/'))
                .ancestors()
                .map(move |group| mount.join(group).join(file))
        })
        .filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok())
        .min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_ancestor_sets_the_limit() {
        let root = std::env::temp_dir().join(format!("oxshmem-cgroup-{}", std::process::id()));
        for (file, limit) in [
            ("job/memory.max", "5000\n"),
            ("job/step/memory.max", "max\n"),
            ("memory/old/memory.limit_in_bytes", "70\n"),
        ] {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), limit).unwrap();
        }
        let limits = ["0::/job/step\n", "4:memory:/old\n1:cpu:/job\n0::/\n", "0::/\n"]
            .map(|text| group_limit(text, &root));
        fs::remove_dir_all(&root).unwrap();
        assert_eq!(limits, [Some(5000), Some(70), None]);
    }
}
