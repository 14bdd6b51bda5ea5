//! What existing programs do, whether or not the standard allows it, and what other runtimes got wrong.

use oxshmem_tests::Layout;
use oxshmem_tests::c::{Outcome, Program, scratch};
use std::sync::LazyLock;

static HABITS: LazyLock<Program> = LazyLock::new(|| Program::build("habits", "habits.c", &["-O1"]));
static ENDINGS: LazyLock<Program> = LazyLock::new(|| Program::build("endings", "endings.c", &[]));

/// Tests that each run the case of their name in every layout, and expect silence.
macro_rules! cases {
    ($program:ident: $($case:ident),+) => {$(
        #[test]
        fn $case() {
            for outcome in $program.run_everywhere(3, stringify!($case)) {
                assert_eq!(outcome.passed().stderr, "");
            }
        }
    )+};
}

cases!(HABITS: collectives_in_place_and_from_the_stack, zero_lengths_with_null_pointers, spinning_on_loads_and_atomics);
cases!(HABITS: active_subsets, a_long_active_set_broadcast, fork_keeps_globals_apart, threads_share_teams_and_contexts, many_teams_and_contexts);
cases!(ENDINGS: no_finalize, finalize_from_atexit, finalize_twice, init_again_with_things_left_over);

#[test]
#[cfg_attr(target_pointer_width = "32", ignore = "two such heaps do not fit in 32 bits")]
fn a_gibibyte_needs_no_variable() {
    HABITS.run(2, "a_gibibyte").passed();
}

#[test]
fn globals_are_symmetric_however_the_program_is_linked() {
    for flag in ["-pie", "-no-pie", "-static"] {
        let program = Program::build(&format!("globals{flag}"), "globals.c", &[flag]);
        assert_eq!(program.run(2, "").passed().stderr, "");
    }
}

#[test]
fn a_failed_allocation_is_explained_once() {
    let mut job = HABITS.job(Layout::Inherited, 3, &[]);
    let said = Outcome::of(job.arg("too_much").env("SHMEM_SYMMETRIC_SIZE", "4m")).passed().stderr;
    assert_eq!(said.matches("shmem_malloc returns NULL").count(), 1, "{said}");
    assert!(said.contains("8 MiB") && said.contains("SHMEM_SYMMETRIC_SIZE"), "{said}");
}

#[test]
fn global_exit_keeps_the_status_and_flushes_every_pe() {
    for outcome in ENDINGS.run_everywhere(3, "global_exit") {
        assert_eq!(
            (outcome.status, outcome.stdout.matches("unflushed").count()),
            (Some(7), 3),
            "{outcome:?}"
        );
    }
}

#[test]
fn a_plugin_loads_the_library_and_is_unloaded() {
    Program::build("plugin.so", "plugin.c", &["-fPIC", "-shared", "-DPLUGIN"]);
    let host = Program::build("plugin-host", "plugin.c", &["-Wl,--as-needed"]);
    assert_eq!(host.run(3, scratch("plugin.so")).passed().stdout, "6\n".repeat(3));
}
