//! PEs that wait: for one that has left, for each other, and for one that is only slow.

use crate::job::{Job, each, has, is_silent, says};
use oxshmem_tests::c::{self, Outcome};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

#[test]
fn a_pe_that_skips_a_barrier_or_returns_before_it_is_named() {
    for scenario in ["skips-barrier", "returns-before-barrier"] {
        each(|job| {
            // The PE that left speaks only if the one that waits is held up, and then gives no line.
            says(&job.run(scenario), 1, "PE 2 has left (*) while PE * waits for it in *barrier");
        });
    }
}

#[test]
fn pes_that_all_return_without_finalizing_succeed() {
    each(|job| is_silent(&job.run("all-return")));
}

#[test]
fn leaving_a_teams_collective_ends_the_job() {
    each(|job| {
        let call = format!("{} #1 on the team {{0, 2}}", job.pick("sync", "shmem_team_sync"));
        let place = job.place("\"leaves-team\" if");
        let pattern =
            format!("PEs 1-3 have left (*finalize) while others wait for them: PE 0: {call}{place}\n");
        says(&job.run("leaves-team"), 1, &pattern);
    });
}

#[test]
fn leaving_an_active_sets_collective_ends_the_job() {
    for node_size in [4, 1] {
        let outcome = Job { rust: false, node_size }.run("leaves-active-set");
        says(&outcome, 1, "PEs 1-3 have left (shmem_finalize) while*PE 0: shmem_barrier *{0, 2}");
    }
}

#[test]
fn leaving_pes_in_wait_until_ends_the_job() {
    each(|job| {
        let place = job.place("\"leaves-waiters\" if");
        let waits = format!("PEs 0-1,3: *wait_until on heap offset 8 == 5, value 0{place}\n");
        says(&job.run("leaves-waiters"), 1, &format!("PE 2 has left (*) while others wait for it: {waits}"));
    });
}

#[test]
fn a_global_is_named_by_its_address_in_the_symbol_table() {
    let job = Job { rust: false, node_size: 2 };
    let symbols = c::output_of(Command::new("nm").arg(job.program()));
    let line = symbols.lines().find(|line| line.ends_with(" global_flag")).unwrap();
    let address = u64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap();
    let waits = format!("PEs 0-1,3: shmem_long_wait_until on the global at {address:#x} == 5");
    says(&job.run("leaves-waiters-on-global"), 1, &format!("PE 2 has left (exit without finalize)*{waits}"));
}

#[test]
fn leaving_with_a_lock_ends_the_job() {
    each(|job| {
        let call = job.pick("lock on heap offset", "shmem_set_lock on the global");
        says(
            &job.run("leaves-lock"),
            1,
            &format!("PE 2 has left (*) while others wait for it: PEs 0-1,3: {call}"),
        );
    });
}

#[test]
fn a_deadlock_ends_the_job() {
    each(|job| {
        let waits = "PEs 0-1,3: *barrier_all #*; PE 2: *sync #1 on the team {0, 2}";
        says(&job.run("crossed-teams"), 1, &format!("every PE waits for another: {waits}"));
        says(
            &job.run("barrier-under-lock"),
            1,
            "every PE waits for another: PEs *lock on *; PE *barrier_all #",
        );
    });
}

/// A job that is still running. It ends when this is dropped.
struct Running(Child);

impl Running {
    fn start(job: Job, scenario: &str) -> Running {
        Running(job.command(scenario).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    fn next_message(&mut self) -> String {
        BufReader::new(self.0.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap() + "\n"
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        signal(self.0.id(), libc::SIGTERM);
        self.0.wait().unwrap();
    }
}

fn signal(process: u32, signal: libc::c_int) {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(process.cast_signed(), signal) };
}

#[test]
fn a_job_that_waits_on_memory_gets_a_warning_and_goes_on() {
    each(|job| {
        let mut running = Running::start(job, "lost-signal");
        let message = running.next_message();
        let waits = "PEs 0-1,3: *barrier_all #*; PE 2: *wait_until on heap offset 8 == 5, value 0";
        assert!(has(&message, &format!("oxshmem: warning: the job seems stuck*{waits}")), "{message}");
        signal(running.0.id(), libc::SIGUSR1);
        assert!(running.next_message().starts_with("oxshmem: PE"));
    });
}

fn survey(job: Job) -> String {
    let place = job.place("\"lost-signal\" | \"computes\"");
    format!("PEs 0-1,3: {}barrier_all #*{place}; PE 2: computing\n", job.pick("", "shmem_"))
}

#[test]
fn a_timeout_says_what_each_pe_waits_for() {
    each(|job| {
        let outcome = Outcome::of(job.launcher("4").arg(job.program()).arg("computes"));
        says(&outcome, 124, &format!("the job timed out after 4s: {}", survey(job)));
    });
}

#[test]
fn a_signal_to_a_pe_or_to_the_launcher_says_the_same() {
    each(|job| {
        let mut running = Running::start(job, "computes");
        let pe = BufReader::new(running.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        for process in [pe.parse().unwrap(), running.0.id()] {
            // The others may not have reached the barrier yet. Signals close together count as one.
            let mut surveys = (0..20).map(|_| {
                std::thread::sleep(std::time::Duration::from_millis(600));
                signal(process, libc::SIGUSR1);
                running.next_message()
            });
            assert!(surveys.any(|message| has(&message, &survey(job))), "{job:?}");
        }
    });
}

#[test]
fn a_slow_pe_is_waited_for() {
    each(|job| is_silent(&job.run("slow")));
}

#[test]
fn a_slow_thread_is_waited_for() {
    each(|job| is_silent(&job.run("slow-thread")));
}

/// Every PE has left or waits on memory for the three seconds that one put takes.
#[test]
#[ignore = "needs root and iproute2, to slow the loopback of a network namespace down"]
fn a_long_transfer_is_waited_for() {
    let job = Job { rust: false, node_size: 1 }.command("long-transfer");
    let slowly = "ip link set lo up mtu 1500 && \
                  tc qdisc add dev lo root tbf rate 20mbit burst 32kb latency 100ms && exec \"$@\"";
    let mut command = Command::new("unshare");
    command.args(["--net", "sh", "-c", slowly, "sh"]).arg(job.get_program()).args(job.get_args());
    is_silent(&Outcome::of(command.envs(job.get_envs().map(|(name, value)| (name, value.unwrap())))));
}
