//! Collective calls that differ. PE 2 is always the odd one out.

use crate::job::{each, has, says};

/// The message must give PE 2's call, and another PE's.
fn differ(scenario: &str, odd: &str, others: &str) {
    each(|job| {
        let outcome = job.run(scenario);
        says(&outcome, 1, &format!("collective call #* does not match: *PE 2 called {odd}"));
        let named = [0, 1, 3].iter().any(|pe| outcome.stderr.contains(&format!("PE {pe} called {others}")));
        assert!(named && has(&outcome.stderr, job.pick("scenarios.rs:", "(shmem_")), "{outcome:#?}");
    });
}

#[test]
fn in_kind() {
    differ("kind", "a barrier", "a broadcast of 32 bytes of i64 from root 0");
}

#[test]
fn in_size() {
    differ("size", "a broadcast of 16 bytes", "a broadcast of 32 bytes");
}

#[test]
fn in_root() {
    differ(
        "root",
        "a broadcast of 32 bytes of i64 from root 1",
        "a broadcast of 32 bytes of i64 from root 0",
    );
}

#[test]
fn in_type() {
    differ("type", "a sum reduction of 8 bytes of f64", "a sum reduction of 8 bytes of i64");
}

#[test]
fn in_operator() {
    differ("operator", "a max reduction", "a sum reduction");
}

#[test]
fn in_the_size_of_an_allocation() {
    differ("allocation", "an allocation of 2000 bytes", "an allocation of 1000 bytes");
}

#[test]
fn on_a_team() {
    let pattern = "#1 on the team {0, 2} does not match: PE 0 called a sum reduction*PE 2 called a barrier";
    each(|job| says(&job.run("team-kind"), 1, pattern));
}

#[test]
fn all_pes_failing_at_once_give_one_message() {
    each(|job| says(&job.run("all-fail"), job.pick(101, 1), "PE 9 is out of range; use a PE from 0 to 3"));
}
