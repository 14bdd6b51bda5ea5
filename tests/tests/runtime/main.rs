//! Jobs that each need a launch of their own: bad input, ways to end, resources and scale.

mod bad_input;
mod endings;
mod resources;
mod scale;

use shmem::testing::Outcome;

/// Asserts that a job ended with `status` and one message, which has all of `parts` in it. A PE that is
/// on its way to a later job has no outcome.
#[track_caller]
fn assert_says(outcome: Option<&Outcome>, status: i32, parts: &[&str]) {
    let Some(outcome) = outcome else { return };
    assert!(outcome.status == status && outcome.stderr.matches("oxshmem: ").count() == 1, "{outcome}");
    for part in parts {
        assert!(outcome.stderr.contains(part), "expected {part:?} in {outcome}");
    }
}
