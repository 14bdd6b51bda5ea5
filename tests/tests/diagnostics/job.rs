//! Running a scenario, and checking how it ended.

use oxshmem_tests::c::{self, Outcome, Program};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::thread;

static C_PROGRAM: LazyLock<Program> = LazyLock::new(|| {
    let source = c::repository().join("tests/tests/diagnostics/programs/scenarios.c");
    Program::build("scenarios", source, &[])
});

/// A way to run a scenario on four PEs.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub rust: bool,
    pub node_size: usize,
}

/// Checks both languages in each layout. The jobs mostly sleep, so they run side by side.
pub fn each(check: impl Fn(Job) + Sync) {
    thread::scope(|threads| {
        for (rust, node_size) in [4, 2, 1].into_iter().flat_map(|size| [(true, size), (false, size)]) {
            let check = &check;
            threads.spawn(move || check(Job { rust, node_size }));
        }
    });
}

impl Job {
    pub fn program(self) -> &'static Path {
        if self.rust { Path::new(env!("CARGO_BIN_EXE_scenarios")) } else { &C_PROGRAM.0 }
    }

    /// `oshrun`, with all but the program and its arguments.
    pub fn launcher(self, timeout: &str) -> Command {
        let mut oshrun = c::tool("oshrun");
        oshrun.env("SHMEM_NETWORK", "tcp").env("SHMEM_NODE_SIZE", self.node_size.to_string());
        oshrun.env("RUST_BACKTRACE", "0").args(["-n", "4", "--bind-to", "none", "--timeout", timeout]);
        oshrun
    }

    pub fn command(self, scenario: &str) -> Command {
        let mut command = self.launcher("100");
        command.arg(self.program()).arg(scenario);
        command
    }

    pub fn run(self, scenario: &str) -> Outcome {
        Outcome::of(&mut self.command(scenario))
    }

    /// Whichever suits the language.
    pub fn pick<T>(self, rust: T, c: T) -> T {
        if self.rust { rust } else { c }
    }

    /// What follows a call in a message: in Rust, the file and the line that has `code`.
    pub fn place(self, code: &str) -> String {
        let line =
            include_str!("programs/scenarios.rs").lines().position(|line| line.contains(code)).unwrap();
        self.pick(format!(" at tests/tests/diagnostics/programs/scenarios.rs:{}", line + 1), String::new())
    }

    /// A path that no other job uses.
    pub fn file(self, name: &str) -> PathBuf {
        c::scratch(&format!("{}-{}-{name}", self.pick("rust", "c"), self.node_size))
    }
}

/// Whether `text` has the pieces of `pattern` in order, with anything in place of each `*`.
pub fn has(text: &str, pattern: &str) -> bool {
    pattern.split('*').try_fold(text, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
}

/// Asserts the status, and that the only message is one line that [`has`] the pattern.
#[track_caller]
pub fn says(outcome: &Outcome, status: i32, pattern: &str) {
    let Outcome { stderr, .. } = outcome;
    assert!(
        outcome.status == Some(status)
            && stderr.starts_with("oxshmem: ")
            && stderr.lines().count() == 1
            && has(stderr, pattern),
        "expected status {status} and {pattern:?}: {outcome:#?}"
    );
}

#[track_caller]
pub fn is_silent(outcome: &Outcome) {
    assert!(outcome.status == Some(0) && outcome.stderr.is_empty(), "{outcome:#?}");
}
