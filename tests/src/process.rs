//! What a process holds, and what it leaves behind.

use std::process::{self, Command, Output};
use std::time::{Duration, Instant, SystemTime};
use std::{env, fs, thread};

/// A size from `/proc/self/status`, such as `VmRSS`, in KiB.
pub fn kib(field: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap();
    value.trim().trim_end_matches(" kB").parse().unwrap()
}

/// What each open descriptor refers to.
pub fn descriptors() -> Vec<String> {
    let links =
        fs::read_dir("/proc/self/fd").unwrap().filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    links.map(|link| link.display().to_string()).collect()
}

/// Asserts that no memory which this process shares has a name, so that none can outlive it.
pub fn assert_shares_no_named_memory() {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let shared = maps.lines().filter(|line| line.split(' ').nth(1).unwrap().ends_with('s'));
    let paths = Vec::from_iter(shared.filter_map(|line| line.split_whitespace().nth(5)));
    let is_nameless = |path: &&str| path.starts_with("/memfd:") || path.starts_with("/dev/infiniband/");
    assert!(!paths.is_empty() && paths.iter().all(is_nameless), "{paths:?}");
}

/// Prints this process's id, for [`assert_gone`].
pub fn announce() {
    println!("pid {}", process::id());
}

/// Asserts that every process which called [`announce`] has ended, or does within `grace`, and counts them.
#[track_caller]
pub fn assert_gone(output: &str, grace: Duration) -> usize {
    let (pids, start) =
        (Vec::from_iter(output.lines().filter_map(|line| line.strip_prefix("pid "))), Instant::now());
    for pid in &pids {
        // An orphan is a zombie until init gets round to it.
        while fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z ")) {
            assert!(start.elapsed() < grace, "process {pid} is still running:\n{output}");
            thread::sleep(Duration::from_millis(5));
        }
    }
    pids.len()
}

/// The time, in a form that processes can compare.
pub fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap()
}

/// Ends this process as the kernel does when memory runs out.
pub fn die() -> ! {
    // SAFETY: it only signals this process.
    unsafe { libc::raise(libc::SIGKILL) };
    unreachable!("SIGKILL cannot be caught")
}

/// Runs the calling test again, as the last argument of `wrapper`. That run and its PEs get `None`.
pub fn rerun_under(wrapper: &[&str]) -> Option<Output> {
    const INSIDE: &str = "OXSHMEM_TEST_RERUN";
    env::var_os(INSIDE).is_none().then(|| {
        let mut command = Command::new(wrapper[0]);
        command.args(&wrapper[1..]).arg(env::current_exe().unwrap()).arg(thread::current().name().unwrap());
        command.args(["--exact", "--include-ignored", "--nocapture"]).env(INSIDE, "1").output().unwrap()
    })
}
