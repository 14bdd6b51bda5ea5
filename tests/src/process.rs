//! What a process holds, and what it leaves behind.

use shmem::testing::Job;
use std::io::Read;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::{self, Command, Output};
use std::sync::mpsc;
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

/// Finds out when the last PE of a job ended, whenever its launcher returns.
pub struct Vigil {
    path: PathBuf,
    exits: mpsc::Receiver<Duration>,
}

impl Vigil {
    const PATH: &str = "OXSHMEM_TEST_VIGIL";

    /// Starts to listen, unless this process is itself a PE.
    #[allow(clippy::new_without_default, reason = "it opens a socket")]
    pub fn new() -> Vigil {
        let path = env::temp_dir().join(format!("oxshmem-vigil-{}-{}", process::id(), now().as_nanos()));
        let (report, exits) = mpsc::channel();
        if env::var_os(Self::PATH).is_none() {
            let listener = UnixListener::bind(&path).unwrap();
            // A PE says nothing, so each read lasts until its process ends.
            thread::spawn(move || {
                listener
                    .incoming()
                    .try_for_each(|pe| report.send(pe.unwrap().read(&mut [0]).map(|_| now()).unwrap()))
            });
        }
        Vigil { path, exits }
    }

    /// Tells the PEs of `job` where to [attend](Vigil::attend).
    pub fn over(&self, job: Job) -> Job {
        job.env(Self::PATH, self.path.to_str().unwrap())
    }

    /// Makes this PE count.
    pub fn attend() {
        std::mem::forget(UnixStream::connect(env::var_os(Self::PATH).unwrap()).unwrap());
    }

    /// When the last of `n_pes` ended.
    pub fn last_exit(&self, n_pes: usize) -> Duration {
        (0..n_pes)
            .map(|_| self.exits.recv_timeout(Duration::from_secs(5)).expect("each PE ends"))
            .max()
            .unwrap()
    }
}

impl Drop for Vigil {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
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
