//! Real C programs, linked in each way that users link theirs, move their globals and fork.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/globals");
const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

/// The folder of `library.rs`, freshly built: `cargo test --test` alone does not build examples.
static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let exe = env::current_exe().unwrap();
    let profile = exe.ancestors().nth(2).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--example", "globals"]);
    cargo.args(profile.ends_with("release").then_some("--release"));
    // With `--target`, cargo builds in a folder named after the target.
    let parent = profile.parent().unwrap().file_name().unwrap().to_str().unwrap();
    cargo.args(parent.contains("-linux-").then(|| format!("--target={parent}")));
    succeed(&mut cargo);
    profile.join("examples")
});

/// Runs a command that must succeed, and returns its standard error.
#[track_caller]
fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let errors = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(output.status.success(), "{command:?}: {}\n{errors}", output.status);
    errors
}

struct Program(PathBuf);

impl Program {
    /// Compiles `program.c` with `$CC`, against the archive or the shared library.
    fn new(name: &str, library: &str, flags: &[&str]) -> Program {
        let path = Path::new(SCRATCH).join(format!("globals-{name}-{library}"));
        let mut cc = Command::new(env::var_os("CC").unwrap_or("cc".into()));
        cc.args(["-Wall", "-Wextra", "-Werror", "-pthread", "-Wl,--gc-sections,--strip-debug"]).args(flags);
        cc.arg(format!("{SOURCES}/program.c")).arg(LIBRARY.join(format!("libglobals.{library}")));
        succeed(cc.arg("-ldl").arg("-o").arg(&path));
        Program(path)
    }

    /// Runs each case after `prefix`, and returns what they printed.
    #[track_caller]
    fn passes_under(&self, prefix: &[&str], cases: &[&str]) -> String {
        let run = |case| {
            succeed(Command::new("timeout").args(["-sKILL", "60"]).args(prefix).arg(&self.0).arg(case))
        };
        cases.iter().map(run).collect()
    }

    #[track_caller]
    fn passes(&self, cases: &[&str]) -> String {
        self.passes_under(&[], cases)
    }
}

const EVERYDAY: &[&str] = &["shared", "forks", "heap"];

#[test]
fn position_independent() {
    for library in ["so", "a"] {
        let program = Program::new("pie", library, &["-fPIE", "-pie", "-Wl,-z,relro,-z,now"]);
        program.passes(EVERYDAY);
        program.passes(&["relro", "threads_fork", "signals", "heap_end"]);
    }
}

#[test]
fn fixed_addresses_and_lazy_binding() {
    for library in ["so", "a"] {
        Program::new("no-pie", library, &["-fno-PIE", "-no-pie", "-Wl,-z,norelro,-z,lazy"]).passes(EVERYDAY);
    }
}

#[test]
fn a_large_bss_stays_sparse() {
    let program = Program::new("large", "so", &["-DBIG=(200*MIB)"]);
    program.passes(&["sparse"]);
    // Other targets are tested under an emulator, which hides the kernel's list of pages.
    if cfg!(any(target_arch = "x86", target_arch = "x86_64")) {
        program.passes(&["unread"]);
    }
}

#[test]
fn refusals_give_the_reason() {
    let program = Program::new("refusals", "so", &[]);
    assert!(program.passes(&["threaded"]).contains("one thread"));
    assert!(program.passes(&["short_file"]).contains("do not fit at 0 in a file of 1048576"));
    assert!(program.passes(&["shared"]).contains("only once"));
    assert!(program.passes(&["guarded"]).contains("as the loader left them"));
    program.passes(&["on_global_stack"]);
    assert!(program.passes(&["closed"]).contains("closed the library's descriptors"));
    assert!(Program::new("static", "a", &["-static"]).passes(&["fixed"]).contains("dynamically linked"));
}

#[cfg(target_arch = "x86_64")]
mod x86_64 {
    use super::*;

    #[test]
    fn several_writable_segments() {
        let program = Program::new("medium", "so", &["-mcmodel=medium"]);
        program.passes(EVERYDAY);
        program.passes(&["split", "relro"]);
    }

    #[test]
    #[ignore = "needs AddressSanitizer's runtime"]
    fn address_sanitizer() {
        Program::new("asan", "so", &["-fsanitize=address"]).passes(EVERYDAY);
        Program::new("asan", "a", &["-fsanitize=address", "-static-libasan"]).passes(EVERYDAY);
    }

    #[test]
    #[ignore = "needs valgrind"]
    fn valgrind() {
        let program = Program::new("valgrind", "so", &[]);
        let printed = program.passes_under(&["valgrind", "--quiet", "--error-exitcode=9"], EVERYDAY);
        assert!(!printed.contains("=="), "{printed}");
    }

    #[test]
    #[ignore = "needs Python"]
    fn loaded_by_python() {
        let script = format!("{SOURCES}/interpreter.py");
        succeed(
            Command::new("timeout")
                .args(["-sKILL", "60", "python3", &script])
                .arg(LIBRARY.join("libglobals.so")),
        );
    }
}
