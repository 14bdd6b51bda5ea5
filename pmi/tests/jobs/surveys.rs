//! Finding out what the PEs wait for, and ending a job that is stuck.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::{finish, launch, run};
use crate::pe::SCENARIO;

#[test]
fn a_pe_that_leaves_early_is_named() {
    run("returns-early 2", 5)
        .says(1, "PE 2 has left (returned from main) while others wait for it: PEs 0-1,3-4: barrier_all #1");
}

#[test]
fn a_deadlock_lists_the_calls() {
    run("deadlock 0", 4).says(1, "every PE waits for another: PEs 1-3: barrier_all #1; PE 0: broadcast #3");
}

#[test]
fn a_slow_pe_is_waited_for() {
    run("slow 2", 4).is_silent(0);
}

#[test]
fn a_wait_on_memory_is_not_a_deadlock() {
    run("on-memory 2", 4).is_silent(0);
}

#[test]
fn a_signal_to_one_pe_or_to_all_prints_one_survey() {
    run("signal-self 3", 5).says(0, "oxshmem: PEs 0-4: computing\n");
    run("signal-all", 5).says(0, "oxshmem: PEs 0-4: computing\n");
}

#[test]
fn the_programs_own_handler_is_kept() {
    assert_eq!(run("own-handler", 2).err, "mine\nmine\n");
}

fn timed_out(scenario: &str, text: &str) {
    finish(launch(scenario, 5).timeout(Duration::from_secs(2))).says(124, text);
}

#[test]
fn a_timeout_says_what_each_pe_was_doing() {
    timed_out("computes 0", "the job timed out after 2s: PEs 1-4: barrier_all #1; PE 0: computing\n");
}

#[test]
fn a_stopped_pe_is_listed() {
    timed_out("stopped 4", "PEs 0-3: barrier_all #1; PE 4: no answer");
}

#[test]
fn a_stopped_root_does_not_prevent_a_survey() {
    timed_out("stopped 0", "barrier_all #1; PEs 0");
}

/// A launcher in a process of its own, and the process ids of its wrapped PEs, which have all joined.
fn running_launcher() -> (Child, Vec<String>) {
    let mut launcher = Command::new(std::env::current_exe().unwrap());
    launcher.env(SCENARIO, "launch announce").stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut launcher = launcher.spawn().unwrap();
    let pids =
        BufReader::new(launcher.stdout.as_mut().unwrap()).lines().take(5).map(Result::unwrap).collect();
    (launcher, pids)
}

#[test]
fn a_signal_to_the_launcher_prints_a_survey() {
    let (mut launcher, _) = running_launcher();
    kill_process(Pid::from_child(&launcher), Signal::USR1).unwrap();
    let line = BufReader::new(launcher.stderr.as_mut().unwrap()).lines().next();
    kill_process(Pid::from_child(&launcher), Signal::TERM).unwrap();
    assert_eq!(launcher.wait().unwrap().code(), Some(143));
    assert_eq!(line.unwrap().unwrap(), "oxshmem: PEs 0-4: computing");
}

#[test]
fn wrapped_pes_end_with_a_killed_launcher() {
    let (mut launcher, pids) = running_launcher();
    assert_eq!(pids.len(), 5);
    launcher.kill().unwrap();
    launcher.wait().unwrap();
    let start = Instant::now();
    // A zombie has no executable.
    while pids.iter().any(|pid| std::fs::read_link(format!("/proc/{pid}/exe")).is_ok()) {
        assert!(start.elapsed() < Duration::from_secs(10), "some of {pids:?} still run");
        std::thread::sleep(Duration::from_millis(10));
    }
}
