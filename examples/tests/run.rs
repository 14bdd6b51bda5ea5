//! Runs the examples as a user would. `cargo test` builds them, unless `--test` narrows its choice.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, fs};

/// Each example, arguments that keep it short, and what it prints once at three PEs.
const EXAMPLES: &[(&str, &[&str], &str)] = &[
    ("hello", &[], "Hello from PE 2 of 3\n"),
    ("ring", &[], "round 3 PEs, whose numbers add up to 3\n"),
    ("gups", &["12"], " s: verified\n"),
    ("stencil", &["20"], "100 steps on 20 x 20 cells and 3 PEs"),
    ("isort", &["5000"], "15000 keys sorted on 3 PEs"),
    ("histogram", &["5000", "100"], "checked 15000 items in 300 counters"),
    ("index_gather", &["5000", "100"], "checked 15000 items from 300 elements"),
    ("bfs", &["tests/graph.txt"], "vertex 1 reaches 4, at distances up to 3"),
];

const FOLDER: &str = env!("CARGO_MANIFEST_DIR");

fn path_of(example: &str) -> PathBuf {
    env::current_exe().unwrap().parent().unwrap().with_file_name("examples").join(example)
}

/// Whether `command` succeeded, and what it printed on both streams.
fn run(command: &mut Command) -> (bool, String) {
    let output = command.output().unwrap();
    (output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

fn with_timeout(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new("timeout");
    command.args(["-k", "5", "300"]).arg(program.as_ref());
    command
}

#[test]
fn every_example_is_listed() {
    let paths = fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let files = BTreeSet::from_iter(paths.filter(|name| name.ends_with(".rs")));
    assert_eq!(files, EXAMPLES.iter().map(|(name, ..)| format!("{name}.rs")).collect());
}

#[test]
fn every_example_checks_its_result() {
    for (name, args, expected) in EXAMPLES {
        let (ok, text) = run(with_timeout(path_of(name)).args(*args).env("SHMEM_NPES", "3"));
        assert!(ok && text.matches(expected).count() == 1, "{name}: {text}");
    }
}

#[test]
fn examples_run_on_one_pe_on_several_nodes_and_with_less_work_than_pes() {
    for (name, args, _) in EXAMPLES {
        let tiny = Vec::from_iter(args.iter().map(|&arg| if arg.parse::<u32>().is_ok() { "1" } else { arg }));
        for (n_pes, args) in [("1", *args), ("5", args), ("5", &tiny)] {
            let variables = [("SHMEM_NPES", n_pes), ("SHMEM_NODE_SIZE", "2")];
            let (ok, text) = run(with_timeout(path_of(name)).args(args).envs(variables));
            assert!(ok, "{name} {args:?} on {n_pes} PEs: {text}");
        }
    }
}

#[test]
fn bfs_reads_edge_lists_as_they_are_saved_and_names_a_bad_line() {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("edges.txt");
    for (content, accepted, expected) in [
        ("\u{feff}# Ids\r\n 7 \t18446744073709551615\r\n\r\n9 7 0.5", true, "vertex 7 reaches 3,"),
        ("# Ids\n1 2\n3\t-4\n", false, "edges.txt, line 3: \"3\\t-4\" is not an edge"),
        ("# Ids\n", false, "edges.txt has no edges"),
    ] {
        fs::write(&file, content).unwrap();
        let (ok, text) = run(with_timeout(path_of("bfs")).arg(&file).env("SHMEM_NPES", "2"));
        assert!(ok == accepted && text.matches(expected).count() == 1, "{text}");
    }
}

/// The kernel reports the peak of the largest process, code included. An emulator would count too.
#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "x86"))]
fn an_idle_pe_stays_under_8_mib() {
    for node_size in ["3", "1"] {
        let variables = [("SHMEM_NPES", "3"), ("SHMEM_NODE_SIZE", node_size), ("SHMEM_NETWORK", "tcp")];
        let pid = with_timeout(path_of("hello")).envs(variables).spawn().unwrap().id().cast_signed();
        // SAFETY: any bytes are an `rusage`, and the call only fills that and the status.
        let (status, peak) = unsafe {
            let (mut status, mut usage) = (-1, std::mem::zeroed());
            assert_eq!(libc::wait4(pid, &mut status, 0, &mut usage), pid);
            (status, usage.ru_maxrss)
        };
        println!("{peak} KiB at most");
        assert!(status == 0 && (1..8 << 10).contains(&peak), "status {status}, {peak} KiB");
    }
}

#[test]
#[ignore = "builds the last commit from scratch, with crates from the registry"]
fn a_new_crate_that_depends_on_the_repository_runs_hello() {
    let folder = env::temp_dir().join(format!("oxshmem-downstream-{}", process::id()));
    let repository = Path::new(FOLDER).parent().unwrap().display();
    let package = "[package]\nname = 'downstream'\nedition = '2024'";
    let manifest = format!("{package}\n[dependencies]\noxshmem = {{ git = 'file://{repository}' }}\n");
    fs::create_dir_all(folder.join("src")).unwrap();
    fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    fs::write(folder.join("src/main.rs"), include_str!("../hello.rs")).unwrap();
    let (ok, text) = run(with_timeout(env!("CARGO")).arg("run").current_dir(&folder).env("SHMEM_NPES", "2"));
    fs::remove_dir_all(folder).unwrap();
    assert!(
        ok && text.contains("Hello from PE 0 of 2\n") && text.contains("Hello from PE 1 of 2\n"),
        "{text}"
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs MPICH, and the examples built for i686"]
fn a_job_that_mixes_word_sizes_is_refused() {
    let narrow =
        Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("i686-unknown-linux-gnu/debug/examples");
    let mut command = with_timeout("mpiexec.hydra");
    command.args(["-n", "2"]).arg(path_of("hello")).args([":", "-n", "1"]).arg(narrow.join("hello"));
    let (ok, text) = run(&mut command);
    let named = ["PE 0", "64-bit", "PE 2", "32-bit"].iter().all(|part| text.contains(part));
    assert!(!ok && named && !text.contains("Hello"), "{text}");
}
