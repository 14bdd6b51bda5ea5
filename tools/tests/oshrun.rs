//! `oshrun` as a user meets it, with shell scripts for PEs.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const OSHRUN: &str = env!("CARGO_BIN_EXE_oshrun");

/// Runs a shell script in which `oshrun` is ours. Returns its status, its sorted output and its errors.
fn shell(script: &str) -> (i32, Vec<String>, String) {
    let script = format!("set -o pipefail; oshrun() {{ \"$0\" \"$@\"; }}; {script}");
    let output =
        Command::new("timeout").args(["-k", "2", "30", "bash", "-c", &script, OSHRUN]).output().unwrap();
    let mut lines: Vec<_> = output.stdout.lines().map(Result::unwrap).collect();
    lines.sort();
    (output.status.code().unwrap(), lines, String::from_utf8(output.stderr).unwrap())
}

#[track_caller]
fn prints(script: &str, expected: &[&str]) {
    let (status, lines, errors) = shell(script);
    assert_eq!((status, &*errors), (0, ""));
    assert_eq!(lines, expected);
}

#[track_caller]
fn fails(script: &str, expected: i32, text: &str) {
    let (status, _, errors) = shell(script);
    assert!(status == expected && errors.contains(text), "{status}: {errors}");
}

#[test]
fn the_number_of_pes_has_the_usual_spellings() {
    for flags in [
        "-np 2",
        "-n 2",
        "--np=2",
        "-n2",
        "--oversubscribe --allow-run-as-root -np 2 --",
        "-bind-to NONE -np ' 2'",
    ] {
        prints(
            &format!("oshrun {flags} sh -c 'echo $SHMEM_RANK $SHMEM_LOCAL_RANK $SHMEM_SIZE'"),
            &["0 0 2", "1 1 2"],
        );
    }
    assert!(shell("oshrun echo").1.len() >= 2);
}

#[test]
fn what_follows_the_program_is_its_own() {
    prints("oshrun -np 1 echo -np 3 --help -x 'a  b' -timeout", &["-np 3 --help -x a  b -timeout"]);
}

#[test]
fn variables_and_tags_arrive() {
    prints(
        "A=1 oshrun -x A -x B=2=3 -x C= --tag-output -np 2 sh -c 'echo $A $B ${C-unset}.'",
        &["[0] 1 2=3 .", "[1] 1 2=3 ."],
    );
}

#[test]
fn help_and_version_succeed() {
    assert!(shell("oshrun --help").1.concat().contains("--tag-output"));
    prints("oshrun -help >/dev/null && oshrun --version", &[concat!("oshrun ", env!("CARGO_PKG_VERSION"))]);
}

#[test]
fn bad_input_is_explained() {
    for count in ["0", "-1", "two"] {
        fails(&format!("oshrun -np {count} true"), 2, "1 or more");
    }
    fails("oshrun -np 2", 2, "PROGRAM");
    fails("oshrun --timeout -1 true", 2, "seconds above 0");
    fails("oshrun --bind-to socket true", 2, "none, core");
    fails("oshrun -x =1 true", 2, "has no name");
    fails("oshrun -np 2 no-such-program", 127, "cannot start no-such-program");
    fails("oshrun -np 2 Cargo.toml", 127, "write ./Cargo.toml");
    fails("oshrun -np 2 ./Cargo.toml", 126, "Permission denied");
    fails("PATH=/nowhere oshrun --host a,b true", 127, "need mpiexec");
    fails("oshrun -np 1 echo >/dev/full", 1, "cannot write the job's output");
}

#[test]
fn the_descriptor_limit_is_raised_or_named() {
    prints("ulimit -Sn 40; oshrun -np 30 true", &[]);
    fails("ulimit -n 40; oshrun -np 30 true", 1, "the limit of 40 open files");
}

#[test]
fn cores_are_bound_on_request() {
    prints("oshrun -np 3 --bind-to core nproc", &["1"; 3]);
    let all = shell("nproc").1.concat();
    prints("oshrun -np 2 --bind-to none nproc", &[&all, &all]);
}

#[test]
fn only_pe_0_reads_the_input() {
    prints("printf 'a\\nb\\n' | oshrun -np 3 --tag-output cat", &["[0] a", "[0] b"]);
}

#[test]
fn a_closed_pipe_ends_the_job_quietly() {
    assert_eq!(shell("oshrun -np 3 yes | head -1"), (141, vec!["y".into()], String::new()));
}

#[test]
fn lines_stay_apart_when_both_streams_lead_to_one_place() {
    prints("oshrun -np 2 sh -c 'printf pe$SHMEM_RANK >&$((SHMEM_RANK + 1))' 2>&1", &["pe0", "pe1"]);
}

#[test]
fn a_timeout_ends_any_program() {
    fails("oshrun -np 2 --timeout 0.2 sleep 40", 124, "timed out after 200ms");
}

fn start(pes: &str, script: &str) -> Child {
    let mut oshrun = Command::new(OSHRUN);
    oshrun.args(["--timeout", "20", "-np", pes, "sh", "-c", script]).process_group(0);
    oshrun.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[test]
fn a_prompt_shows_before_its_answer() {
    let mut oshrun = start("1", "printf 'name? '; read name; echo hello $name");
    let mut prompt = [0; 6];
    oshrun.stdout.as_mut().unwrap().read_exact(&mut prompt).unwrap();
    oshrun.stdin.as_mut().unwrap().write_all(b"PE\n").unwrap();
    assert_eq!((&prompt, &oshrun.wait_with_output().unwrap().stdout[..]), (b"name? ", &b"hello PE\n"[..]));
}

/// The process ids that two PEs print, one each.
fn announced(oshrun: &mut Child) -> [String; 2] {
    let mut lines = BufReader::new(oshrun.stdout.as_mut().unwrap()).lines();
    [(); 2].map(|()| lines.next().unwrap().unwrap())
}

/// A zombie has no executable.
fn runs(pid: &String) -> bool {
    std::fs::read_link(format!("/proc/{pid}/exe")).is_ok()
}

#[test]
fn ctrl_c_ends_even_grandchildren_that_hide() {
    let mut oshrun = start("2", "setsid sh -c 'trap \"\" INT TERM; echo $$; exec sleep 40' & wait");
    let grandchildren = announced(&mut oshrun);
    prints(&format!("kill -INT -- -{}", oshrun.id()), &[]);
    let output = oshrun.wait_with_output().unwrap();
    assert_eq!((output.status.signal(), &output.stderr[..]), (Some(2), &b""[..]));
    assert!(!grandchildren.iter().any(runs));
}

#[test]
fn a_finished_job_leaves_no_process() {
    let (status, pids, _) = shell("oshrun -np 2 sh -c 'sleep 40 & echo $!'");
    assert_eq!((status, pids.len()), (0, 2));
    assert!(!pids.iter().any(runs));
}

#[test]
fn a_killed_launcher_takes_its_pes_along() {
    let mut oshrun = start("2", "echo $$; exec sleep 40");
    let pes = announced(&mut oshrun);
    oshrun.kill().unwrap();
    oshrun.wait().unwrap();
    let start = Instant::now();
    while pes.iter().any(runs) {
        assert!(start.elapsed() < Duration::from_secs(10), "some of {pes:?} still run");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// PE 0 reads its input, because Hydra dies of SIGPIPE if a job ends before it has passed that on.
#[test]
#[ignore = "needs MPICH and Open MPI"]
fn hosts_go_to_either_mpiexec() {
    let program = "pe=$PMI_RANK$PMIX_RANK; [ $pe != 0 ] || cat; echo $A$SHMEM_INFO $pe";
    for mpiexec in ["mpiexec.hydra", "mpirun.openmpi"] {
        for hosts in ["--host localhost", "--hostfile $dir/hosts"] {
            let script = format!(
                "dir=$(mktemp -d); trap 'rm -r $dir' EXIT; echo localhost >$dir/hosts
                 printf '#!/bin/sh\\nexec {mpiexec} \"$@\"' >$dir/mpiexec; chmod +x $dir/mpiexec
                 PATH=$dir:$PATH SHMEM_INFO=1 oshrun {hosts} -np 2 -x A=b --tag-output --bind-to none --timeout 20 \
                 --oversubscribe --allow-run-as-root sh -c '{program}' | sed -n 's/^\\[.*b1/b1/p'"
            );
            prints(&script, &["b1 0", "b1 1"]);
        }
    }
}
