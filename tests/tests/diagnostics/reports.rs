//! `SHMEM_STATS`, `SHMEM_TRACE` and misspelt variables.

use crate::job::{Job, each, has, is_silent, says};
use oxshmem_tests::c::Outcome;
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

const ANY: Job = Job { rust: true, node_size: 2 };

fn with(job: Job, scenario: &str, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Outcome {
    Outcome::of(job.command(scenario).env(name, value))
}

/// The output of a job that succeeded, with one space between columns.
fn tables(outcome: Outcome) -> String {
    let line = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
    outcome.passed().stderr.lines().map(line).collect()
}

/// In "ring", PE `i` puts `i + 1` blocks of 8 KiB to the next, and PE 2 keeps the others waiting for 0.3 s.
#[test]
fn statistics_count_each_call_once_and_say_who_talked_to_whom() {
    each(|job| {
        let text = tables(with(job, "ring", "SHMEM_STATS", "1"));
        assert_eq!(text.matches("oxshmem: statistics of 4 PEs over ").count(), 1, "{text}");
        let routines = job.pick(
            ["put 10 80.0K", "barrier_all 4 0", "lock 4 32", "unlock 4 32", "alloc 8 0"],
            [
                "shmem_int64_put 10 80.0K",
                "shmem_barrier_all 4 0",
                "shmem_set_lock 4 ",
                "shmem_clear_lock 4 ",
                "shmem_calloc 4 0",
            ],
        );
        let pes = "0 * 8.0*\n1 * 16.0K *\n2 * 24.0K *\n3 * 32.0K *\nroutine";
        let talk = ["PE 0 1 2 3\n0 *8.0*\n3 32.0K *\nheaviest pairs calls bytes\n3 -> 0 *\n2 -> 3 "];
        for pattern in routines.iter().chain(&talk).chain([&pes]) {
            assert!(has(&text, &format!("\n{pattern}")), "no {pattern:?} in:\n{text}");
        }
        let share = |line: &str| line.split(' ').find_map(|cell| cell.strip_suffix('%')?.parse().ok());
        let waiting: Vec<u32> = text.lines().filter_map(share).collect();
        assert!([0, 1, 3].iter().all(|&pe| waiting[pe] > waiting[2]), "{text}");
    });
}

#[test]
fn statistics_come_at_exit_too_and_add_up_over_inits() {
    each(|job| {
        assert!(has(&tables(with(job, "all-return", "SHMEM_STATS", "all")), "\nexit without finalize 4 "));
        let text = tables(with(job, "repeats", "SHMEM_STATS", " Yes "));
        assert_eq!(text.matches("oxshmem: statistics").count(), 2, "{text}");
        assert!(has(&text, "put 4 32 *, in all 3 inits*put 12 96 "), "{text}");
    });
}

#[test]
fn off_is_off_and_nonsense_is_refused() {
    for name in ["SHMEM_STATS", "SHMEM_TRACE"] {
        ["0", "OFF", "no", ""].iter().for_each(|value| is_silent(&with(ANY, "all-return", name, value)));
    }
    says(&with(ANY, "ring", "SHMEM_STATS", "2"), 1, "SHMEM_STATS=\"2\" is not valid; use 1, on or yes");
    says(&with(ANY, "ring", "SHMEM_TRACE", "1"), 1, "SHMEM_TRACE=\"1\" is not valid; use a file name");
}

/// The events of a trace.
struct Trace(Vec<Value>);

impl Trace {
    fn of(job: Job, scenario: &str) -> Trace {
        let path = job.file(&format!("{scenario} \"é\".json"));
        says(
            &with(job, scenario, "SHMEM_TRACE", &path),
            0,
            &format!("wrote the trace to {}", path.display()),
        );
        Trace::take(&path)
    }

    /// Checks what Perfetto needs too: each call is on a named thread, and follows the one before.
    fn take(path: &Path) -> Trace {
        let file: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        fs::remove_file(path).unwrap();
        let events = file["traceEvents"].as_array().unwrap();
        let (mut thread, mut free_from) = ([&Value::Null; 2], 0.0);
        for event in events {
            if event["name"] == "thread_name" {
                (thread, free_from) = ([&event["pid"], &event["tid"]], 0.0);
            } else if event["ph"] == "X" {
                let [start, end] = span(event);
                assert!(
                    thread == [&event["pid"], &event["tid"]] && free_from <= start + 1e-4 && start <= end
                );
                free_from = end;
            }
        }
        Trace(events.clone())
    }

    /// The events of `pe` whose names end so.
    fn named(&self, pe: usize, ending: &str) -> Vec<&Value> {
        let matches =
            |event: &&Value| event["pid"] == pe + 1 && event["name"].as_str().unwrap().ends_with(ending);
        self.0.iter().filter(matches).collect()
    }
}

fn span(event: &Value) -> [f64; 2] {
    let [start, length] = ["ts", "dur"].map(|key| event[key].as_f64().unwrap());
    [start, start + length]
}

#[test]
fn a_trace_has_each_call_on_one_clock() {
    each(|job| {
        let trace = Trace::of(job, "ring");
        let last_to_enter = span(trace.named(2, "barrier_all")[0])[0];
        assert!(last_to_enter >= 300_000.0);
        for pe in 0..4 {
            let name = &trace.named(pe, "process_name")[0]["args"]["name"];
            assert!(name.as_str().unwrap().starts_with(&format!("PE {pe} on ")));
            let puts = trace.named(pe, "put");
            assert_eq!(puts.len(), pe + 1);
            assert!(
                puts.iter().all(|put| put["args"]["bytes"] == 8192 && put["args"]["target"] == (pe + 1) % 4)
            );
            assert!(span(trace.named(pe, "barrier_all")[0])[1] >= last_to_enter);
        }
    });
}

#[test]
fn a_long_trace_is_merged_and_says_so() {
    let trace = Trace::of(Job { rust: false, node_size: 2 }, "many-calls");
    let puts = [trace.named(2, "_p"), trace.named(2, "(merged)")].concat();
    let bytes: u64 = puts.iter().map(|put| put["args"]["bytes"].as_u64().unwrap()).sum();
    assert!(puts.len() <= 1 << 16 && bytes == 8 * 100_000, "{bytes} bytes in {} events", puts.len());
    let is_merged = |pe| trace.named(pe, "thread_name")[0]["args"]["name"].to_string().contains("are merged");
    assert!(is_merged(2) && !is_merged(1));
}

#[test]
fn threads_have_tracks_which_later_threads_reuse() {
    each(|job| {
        let trace = Trace::of(job, "threads");
        let puts = trace.named(1, job.pick("p", "_p"));
        let tracks = BTreeSet::from_iter(puts.iter().map(|put| put["tid"].as_u64()));
        assert_eq!((puts.len(), tracks.len(), trace.named(1, "thread_name").len()), (20, 2, 3));
    });
}

#[test]
fn a_trace_that_cannot_be_written_is_reported() {
    each(|job| {
        let outcome = with(job, "computes", "SHMEM_TRACE", job.file("absent/trace.json"));
        says(&outcome, 1, "cannot write the trace to *absent/trace.json\": No such file*set SHMEM_TRACE");
    });
    says(&with(ANY, "all-return", "SHMEM_TRACE", "/dev/full"), 0, "is incomplete: No space left");
}

#[test]
fn any_one_pe_can_ask_for_a_report() {
    each(|job| {
        let (path, mut launcher) = (job.file("one.json"), job.launcher("100"));
        let script =
            "case $SHMEM_RANK in 1) export SHMEM_STATS=1;; 3) export SHMEM_TRACE=$1;; esac; exec \"$0\" ring";
        let text = tables(Outcome::of(launcher.args(["sh", "-c", script]).arg(job.program()).arg(&path)));
        assert!(has(&text, "statistics of 4 PEs*put 10 80.0K"), "{text}");
        assert_eq!(Trace::take(&path).named(0, "put").len(), 1);
    });
}

#[test]
fn a_misspelt_variable_gets_one_warning() {
    each(|job| {
        let mut command = job.command("repeats");
        let outcome = Outcome::of(command.env("SHMEM_SYMETRIC_SIZE", "1g").env("SHMEM_OFI_PROVIDER", "tcp"));
        says(
            &outcome,
            0,
            "warning: SHMEM_SYMETRIC_SIZE is not a variable*did you mean SHMEM_SYMMETRIC_SIZE?",
        );
    });
}
