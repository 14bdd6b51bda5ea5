//! The exports, the headers, and the program that calls every routine.

use oxshmem_tests::Layout;
use oxshmem_tests::c::{Outcome, Program, output_of, prefix, repository};
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

const EVERY: &str = "every/main.c";
static C99: LazyLock<Program> = LazyLock::new(|| Program::build("every", EVERY, &["-std=c99"]));

/// The routines of OpenSHMEM 1.6.
fn standard() -> BTreeSet<String> {
    include_str!("symbols.txt").lines().filter(|line| !line.starts_with('#')).map(str::to_owned).collect()
}

/// The dynamic symbols that a file defines, or else those that it needs.
fn symbols(file: &Path, defined: bool) -> BTreeSet<String> {
    let which = if defined { "--defined-only" } else { "--undefined-only" };
    let listing = output_of(Command::new("nm").args(["--dynamic", "--just-symbols", which]).arg(file));
    listing.lines().map(str::to_owned).collect()
}

#[track_caller]
fn assert_checked(outcome: Outcome, n_pes: usize) {
    assert_eq!(outcome.passed().stdout, format!("checked every routine on {n_pes} PEs\n"));
}

#[test]
fn the_exports_are_the_standard_routines_and_their_twins() {
    let (extensions, exported): (BTreeSet<_>, _) = symbols(&prefix().join("lib/libshmem.so"), true)
        .into_iter()
        .partition(|name| name.contains("shmemx_"));
    let expected = standard().into_iter().flat_map(|name| [format!("p{name}"), name]).collect();
    assert_eq!(Vec::from_iter(exported.symmetric_difference(&expected)), [""; 0]);
    // Programs take these as signs of another vendor's library.
    for name in ["shmemx_alltoallv", "shmemx_team_alltoallv", "shmemx_putmem_signal"] {
        assert!(!extensions.contains(name));
    }
}

#[test]
fn every_routine_gives_the_right_result() {
    assert_eq!(
        Vec::from_iter(standard().difference(&symbols(&C99.0, false))),
        [""; 0],
        "these are never called"
    );
    for n_pes in [1, 3] {
        C99.run_everywhere(n_pes, "").for_each(|outcome| assert_checked(outcome, n_pes));
    }
}

#[test]
fn generic_names_pick_the_right_routine_in_c11() {
    assert_checked(Program::build("every-c11", EVERY, &["-std=c11", "-DGENERIC"]).run(3, ""), 3);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs the target's C++ compiler")]
fn generic_names_pick_the_right_routine_in_cxx() {
    assert_checked(Program::build("every-cxx", EVERY, &["-xc++", "-std=c++11", "-DGENERIC"]).run(3, ""), 3);
}

#[test]
fn a_tool_may_define_a_routine_in_either_library() {
    let archive = prefix().join("lib/libshmem.a");
    let shared = Program::build("profiled", "profiled.c", &[]);
    let archived = Program::build("profiled-archive", archive, &["profiled.c"]);
    assert!(symbols(&shared.0, false).contains("shmem_init"));
    assert!(!symbols(&archived.0, false).contains("shmem_init"));
    for program in [shared, archived] {
        assert_eq!(program.run(2, "").passed().stdout, "3 calls, 6 elements\n");
    }
}

#[test]
fn the_examples_run() {
    let example = |name: &str| Program::build(name, repository().join(format!("examples/c/{name}.c")), &[]);
    let greetings = example("hello").run(2, "").passed().stdout;
    assert_eq!(
        BTreeSet::from_iter(greetings.lines()),
        ["Hello from PE 0 of 2", "Hello from PE 1 of 2"].into()
    );
    assert_eq!(
        example("ring").run(3, "").passed().stdout,
        "The token went round 3 PEs 10 times in 30 hops\n"
    );
}

#[test]
#[ignore = "needs gcc's AddressSanitizer, which does not run under emulation"]
fn every_routine_is_clean_under_address_sanitizer() {
    let program = Program::build("every-asan", EVERY, &["-fsanitize=address", "-DFINALIZE"]);
    program.run_everywhere(2, "").for_each(|outcome| assert_checked(outcome, 2));
}

#[test]
#[ignore = "needs valgrind"]
fn every_routine_is_clean_under_valgrind() {
    let program = Program::build("every-valgrind", EVERY, &["-DFINALIZE"]);
    let valgrind = ["valgrind", "--quiet", "--error-exitcode=9", "--leak-check=full"];
    for layout in Layout::all().into_iter().filter(|layout| layout.suits(2)) {
        let outcome = Outcome::of(&mut program.job(layout, 2, &valgrind));
        assert_eq!(outcome.stderr, "");
        assert_checked(outcome, 2);
    }
}
