//! Building the library and C programs, and running those as jobs.

use crate::Layout;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::{env, fs};

/// With this set, the tests use the library and the programs that an earlier run built.
const PREBUILT: &str = "OXSHMEM_TEST_PREBUILT";
const STRICT: [&str; 5] = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-fwrapv"];

/// The root of the workspace.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A path for a test's own files.
pub fn scratch(name: &str) -> PathBuf {
    // A test runs from `deps`, in the directory of its target and profile.
    let directory = env::current_exe().unwrap().ancestors().nth(2).unwrap().join("c-tests");
    fs::create_dir_all(&directory).unwrap();
    directory.join(name)
}

/// The path of a C test program.
pub fn source(name: &str) -> PathBuf {
    repository().join("tests/tests/c/programs").join(name)
}

/// `make`, for the profile of this test. It takes the target from `CARGO_BUILD_TARGET`.
pub fn make() -> Command {
    let mut make = Command::new("make");
    make.current_dir(repository()).arg(if cfg!(debug_assertions) {
        "PROFILE=dev"
    } else {
        "PROFILE=release"
    });
    make.env("CARGO", env!("CARGO"));
    make
}

/// An installation of the library.
pub fn prefix() -> &'static Path {
    static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
        let prefix = scratch("prefix");
        if env::var_os(PREBUILT).is_none() {
            output_of(make().arg("install").env("PREFIX", &prefix));
        }
        prefix
    });
    &PREFIX
}

/// An installed program, such as `oshcc`.
pub fn tool(name: &str) -> Command {
    Command::new(prefix().join("bin").join(name))
}

/// What a command prints. It must succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    Outcome::of(command).passed().stdout
}

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    command: String,
    /// `None` after a signal.
    pub status: Option<i32>,
    /// What it printed.
    pub stdout: String,
    /// What it complained of.
    pub stderr: String,
}

impl Outcome {
    /// Runs the command to its end.
    pub fn of(command: &mut Command) -> Outcome {
        let output =
            command.stdin(Stdio::null()).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into());
        Outcome { command: format!("{command:?}"), status: output.status.code(), stdout, stderr }
    }

    /// Asserts that the status is zero.
    #[track_caller]
    pub fn passed(self) -> Outcome {
        assert_eq!(self.status, Some(0), "{}\n{}{}", self.command, self.stdout, self.stderr);
        self
    }
}

/// A compiled C or C++ program.
pub struct Program(pub PathBuf);

impl Program {
    /// Compiles `file` with no warnings allowed. `flags` may name more files, and `-xc++` picks `oshc++`.
    pub fn build(name: &str, file: impl AsRef<Path>, flags: &[&str]) -> Program {
        let program = scratch(name);
        if env::var_os(PREBUILT).is_none() {
            let mut compiler = tool(if flags.contains(&"-xc++") { "oshc++" } else { "oshcc" });
            compiler.current_dir(source("")).args(STRICT).args(flags);
            output_of(compiler.arg(file.as_ref()).arg("-o").arg(&program));
        }
        Program(program)
    }

    /// The command that runs it as a job, inside the programs of `wrapper`.
    pub fn job(&self, layout: Layout, n_pes: usize, wrapper: &[&str]) -> Command {
        let mut job = Command::new("timeout");
        job.args(["-k", "5", "300"]);
        match env::var("SHMEM_TEST_LAUNCHER") {
            Ok(launcher) => job.args(launcher.split_whitespace()),
            // Tests run side by side, and would all be bound to the first cores.
            Err(_) => job.arg(prefix().join("bin/oshrun")).args(["--bind-to", "none"]),
        };
        if let Layout::Tcp(node_size) = layout {
            job.env("SHMEM_NETWORK", "tcp").env("SHMEM_NODE_SIZE", node_size.to_string());
        }
        job.args(["-n", &n_pes.to_string()]).args(wrapper).arg(&self.0);
        job
    }

    /// Runs it once, in the layout that the environment names.
    pub fn run(&self, n_pes: usize, argument: impl AsRef<OsStr>) -> Outcome {
        Outcome::of(self.job(Layout::Inherited, n_pes, &[]).arg(argument))
    }

    /// Runs it in each layout.
    pub fn run_everywhere(&self, n_pes: usize, argument: &str) -> impl Iterator<Item = Outcome> {
        let layouts = Layout::all().into_iter().filter(move |layout| layout.suits(n_pes));
        layouts.map(move |layout| Outcome::of(self.job(layout, n_pes, &[]).arg(argument)))
    }
}
