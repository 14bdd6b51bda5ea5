//! The launcher's relay of output, with programs that know nothing of us.

use std::time::Duration;

use oxshmem_pmi::launch::Launch;

use crate::harness::{Ended, finish};

fn shell(script: &str, pes: usize) -> Launch {
    Launch::new("sh").args(["-c", script]).pes(pes).timeout(Duration::from_secs(30))
}

fn sorted_lines(ended: &Ended) -> Vec<&str> {
    ended.is_silent(0);
    let mut lines: Vec<_> = ended.out.lines().collect();
    lines.sort_unstable();
    lines
}

#[test]
fn lines_written_in_pieces_stay_whole() {
    let script = "for i in $(seq 300); do printf a$SHMEM_RANK; printf b$SHMEM_RANK; echo c$SHMEM_RANK; done";
    let expected: Vec<_> = (0..4).flat_map(|pe| vec![format!("[{pe}] a{pe}b{pe}c{pe}"); 300]).collect();
    assert_eq!(sorted_lines(&finish(shell(script, 4).tag_output(true))), expected);
}

#[test]
fn long_lines_stay_whole() {
    let script = "for i in 1 2; do head -c 1000000 /dev/zero | tr '\\0' $SHMEM_RANK; echo; done";
    let ended = finish(shell(script, 3));
    let expected = ["0", "0", "1", "1", "2", "2"].map(|digit| digit.repeat(1_000_000));
    assert!(sorted_lines(&ended) == expected, "{:?}", ended.out.lines().map(str::len).collect::<Vec<_>>());
}

#[test]
fn unterminated_last_lines_are_kept_apart() {
    assert_eq!(sorted_lines(&finish(shell("printf end$SHMEM_RANK", 3))), ["end0", "end1", "end2"]);
    assert_eq!(finish(shell("printf 'a\\0b'", 1)).out, "a\0b");
}

#[test]
fn an_unfinished_line_does_not_block_the_others_for_ever() {
    let script = "case $SHMEM_RANK in 0) printf prompt; sleep 25;; 1) sleep 0.3; seq 100000; exit 3;; esac";
    let ended = finish(shell(script, 2));
    assert_eq!(ended.status, 3, "{}", ended.err);
    assert_eq!(ended.out.lines().filter(|&line| line == "prompt").count(), 1);
    assert!(ended.out.lines().filter(|&line| line != "prompt").eq((1..=100_000).map(|n| n.to_string())));
}

#[test]
fn the_first_failure_ends_the_job_after_its_output() {
    let ended = finish(shell("if [ $SHMEM_RANK = 1 ]; then printf why >&2; exit 5; fi; sleep 40", 3));
    ended.says(5, "why\noxshmem: PE 1 exited with status 5 on HOST\n");
}

#[test]
fn garbage_on_the_pmi_socket_ends_the_job() {
    let launch = Launch::new("bash").args(["-c", "echo hello >&$PMI_FD; sleep 40"]).pes(1);
    finish(launch).says(1, "the PMI line \"hello\" has no cmd field");
}
