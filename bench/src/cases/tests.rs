//! The result checks can fail: each case notices when its timed calls are not made.

use super::FAMILIES;
use crate::{Bench, Method};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Makes this process's batches skip their calls. Only the PEs of one test set it.
pub static SKIP_CALLS: AtomicBool = AtomicBool::new(false);

const BRIEF: Method = Method { batch: Duration::ZERO, laps: true };

#[test]
fn every_case_with_a_result_notices_calls_that_were_not_made() {
    shmem::testing::run(2, |world| {
        let bench = Bench::new(world, BRIEF, None);
        SKIP_CALLS.store(true, Relaxed);
        for case in FAMILIES.iter().flat_map(|family| family.cases) {
            // Barriers have no result.
            if !["barrier", "sync"].contains(&case.name) {
                let outcome = (case.run)(&bench, 4 * case.unit.unwrap_or(0));
                assert!(
                    outcome.is_err_and(|error| error.to_string().contains("wrong result")),
                    "{}",
                    case.name
                );
            }
        }
        Ok(())
    });
}

#[test]
fn a_wrong_result_on_one_pe_is_an_error_on_all() {
    shmem::testing::run(3, |world| {
        let outcome = Bench::new(world, BRIEF, None).together(|batch| {
            batch.time(|_| ());
            batch.expect(world.my_pe() != 1);
        });
        assert_eq!(outcome.unwrap_err().to_string(), "PE 1 saw a wrong result");
        Ok(())
    });
}
