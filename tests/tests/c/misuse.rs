//! A mistake ends the job with one message, which has the routine's name and the value.

use oxshmem_tests::Layout;
use oxshmem_tests::c::{Outcome, Program};
use std::sync::LazyLock;

static MISUSE: LazyLock<Program> = LazyLock::new(|| Program::build("misuse", "misuse.c", &[]));

/// Each case of `misuse.c`, and a part of its message. `@` is the address that the case prints.
const CASES: &[(&str, &str)] = &[
    ("stack_address", "shmem_long_p: address @ is not symmetric"),
    ("malloc_address", "shmem_ctx_longdouble_g: address @ is not symmetric"),
    ("null_address", "shmem_putmem: address 0x0 is not symmetric"),
    ("past_the_heap", "shmem_getmem: 1073741824 bytes at @ run past the end of the symmetric heap"),
    ("past_the_globals", "shmem_int32_iput: 400000004 bytes at @ run past the end of the globals"),
    ("count_overflows", "elements of 8 bytes exceed the limit"),
    ("pe_too_large", "shmem_int_atomic_inc: PE 2 is out of range"),
    ("pe_negative", "shmem_double_g: PE -1 is out of range"),
    ("pe_outside_team", "shmem_ctx_long_put: PE 1 is out of range"),
    ("pe_in_quiet_list", "shmem_pe_quiet: PE 9 is out of range"),
    ("misaligned_atomic", "shmem_int64_atomic_fetch_add: address @ is misaligned"),
    ("misaligned_put", "shmem_int_put: address @ is misaligned"),
    ("zero_stride", "shmem_long_iget: strides of 0 (dest) and 1 (source) are not valid"),
    ("bad_signal_operator", "shmem_putmem_signal: 7 is not a signal operator"),
    ("bad_comparison", "shmem_long_wait_until: 77 is not a comparison"),
    ("wait_on_the_stack", "shmem_long_test_any: address @ is not symmetric"),
    ("lock_on_the_stack", "shmem_set_lock: address @ is not symmetric"),
    ("double_free", "shmem_free: @ is not a block of the symmetric heap"),
    ("invalid_context", "shmem_ctx_long_p: the context is SHMEM_CTX_INVALID"),
    ("context_destroyed_with_its_team", "shmem_ctx_destroy: @ is not a context"),
    ("invalid_team", "shmem_long_sum_reduce: the team is SHMEM_TEAM_INVALID"),
    ("team_destroyed_twice", "shmem_team_destroy: @ is not a team"),
    ("world_destroyed", "shmem_team_destroy: SHMEM_TEAM_WORLD and SHMEM_TEAM_SHARED cannot be destroyed"),
    ("bad_root", "shmem_long_broadcast: root 5 is out of range"),
    ("dest_on_the_stack", "shmem_long_fcollect: address @ is not symmetric"),
    ("negative_count", "shmem_long_sum_to_all: a count of -1 is not valid"),
    ("bad_active_set", "shmem_barrier: the active set [0, 1, 2]"),
    ("push_in_a_handler", "shmemx_aggregator_push: a handler may not use its own aggregator"),
    ("push_to_no_pe", "shmemx_aggregator_push: PE -1 is out of range"),
    ("destroy_in_a_round", "shmemx_aggregator_destroy: a round is under way"),
    ("push_outside_a_round", "shmemx_aggregator_push: no round is under way"),
    ("unequal_allocations", "PE 1 called an allocation of 16 bytes"),
    ("unequal_types", "PE 1 called a sum reduction of 8 bytes of f64"),
    ("early_return", "returned"),
    ("after_finalize", "shmem_quiet: called after shmem_finalize"),
];

#[track_caller]
fn assert_refused(outcome: &Outcome, message: &str) {
    let says = |address: &str| outcome.stderr.contains(&message.replace('@', address));
    assert!(outcome.stdout.lines().chain(["@"]).any(says), "no {message:?} in {outcome:?}");
    assert_eq!(outcome.status, Some(1), "{outcome:?}");
}

#[test]
fn a_mistake_ends_the_job_and_is_named() {
    for (case, message) in CASES {
        let outcome = MISUSE.run(2, case);
        assert_refused(&outcome, message);
        assert_eq!(outcome.stderr.matches("oxshmem:").count(), 1, "{outcome:?}");
    }
}

#[test]
fn a_call_before_init_is_named() {
    for routine in ["my_pe", "long_p", "long_iput", "quiet", "malloc", "barrier_all", "long_test", "finalize"]
    {
        let outcome = MISUSE.run(1, format!("early_{routine}"));
        assert_refused(&outcome, &format!("shmem_{routine}: called before shmem_init"));
    }
}

#[test]
fn a_bad_variable_ends_init() {
    let mut job = MISUSE.job(Layout::Inherited, 2, &[]);
    let outcome = Outcome::of(job.arg("bad_root").env("SHMEM_SYMMETRIC_SIZE", "12x"));
    assert_refused(&outcome, "shmem_init: SHMEM_SYMMETRIC_SIZE=\"12x\" is not valid");
}
