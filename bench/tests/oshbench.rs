//! `oshbench` as a user runs it. These look at what it prints and writes, never at how fast anything is.

use oxshmem_bench::cases::FAMILIES;
use pmi::launch::Launch;
use serde_json::Value;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

const OSHBENCH: &str = env!("CARGO_BIN_EXE_oshbench");

struct Ran {
    status: i32,
    stdout: String,
    stderr: String,
}

fn finish(launch: Launch) -> Ran {
    let ended = launch.timeout(Duration::from_secs(120)).capture().run().unwrap();
    let [stdout, stderr] = [ended.stdout, ended.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { status: ended.status, stdout, stderr }
}

fn launch(pes: usize, arguments: &[&str]) -> Launch {
    Launch::new(OSHBENCH).args(arguments).pes(pes)
}

/// A run with the least work that still checks every result.
fn brief(pes: usize, arguments: &[&str]) -> Launch {
    launch(pes, arguments).args(["--batch", "0"])
}

fn succeed(launch: Launch) -> Ran {
    let ran = finish(launch);
    assert_eq!(ran.status, 0, "{}", ran.stderr);
    ran
}

fn scratch(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("oshbench-{}-{name}", std::process::id()))
}

#[test]
fn every_case_and_plain_loop_passes_on_mixed_nodes_and_is_in_the_json() {
    let arguments = ["all", "--sizes", "100", "--plain", "--json", "-", "--quiet"];
    let ran = succeed(brief(3, &arguments).env("SHMEM_NODE_SIZE", "2").env("SHMEM_NETWORK", "tcp"));
    assert_eq!(ran.stderr, "");
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!((&report["pes"], &report["nodes"], &report["network"]), (&3.into(), &2.into(), &"tcp".into()));
    let (rows, cases) =
        (report["results"].as_array().unwrap(), FAMILIES.iter().flat_map(|family| family.cases));
    assert_eq!(rows.len(), cases.clone().count());
    for (row, case) in rows.iter().zip(cases) {
        assert_eq!(row["case"], case.name);
        assert_eq!(row["bytes"].as_u64(), case.unit.map(|unit| 100_usize.next_multiple_of(unit) as u64));
        assert!(row["median_ns"].as_f64().unwrap() <= row["p99_ns"].as_f64().unwrap(), "{row}");
        assert_eq!(row["plain_ns"].is_f64(), case.plain.is_some(), "{row}");
        assert_eq!(row["overlap"].is_f64(), case.name == "overlap", "{row}");
    }
}

#[test]
fn it_starts_its_own_job_and_prints_a_table_apart_from_its_progress() {
    let mut command = std::process::Command::new(OSHBENCH);
    let output = command
        .args(["put", "barrier", "--sizes=8,4k", "--batch=0"])
        .env("SHMEM_NPES", "3")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(output.stderr, b"[1/2] put\n[2/2] barrier\n");
    let table = String::from_utf8(output.stdout).unwrap();
    assert!(table.contains("3 PEs on"), "{table}");
    let rows: Vec<Vec<_>> = table.lines().skip(3).map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows[0], ["latency", "size", "median", "p99", "rate"]);
    assert_eq!([&rows[1][..3], &rows[2][..3]], [["put", "8", "B"], ["put", "4", "KiB"]]);
    assert_eq!([rows[4][0], rows[5][0]], ["collectives", "barrier"]);
}

#[test]
fn a_title_stays_text_in_the_plot_and_the_json() {
    let (title, json, svg) = ("<script>\"a\" & 'b' ]]> é\\\u{1}", scratch("a b.json"), scratch("plot.svg"));
    succeed(
        brief(2, &["p", "put", "--title", title]).args(["--json"]).args([&json]).args(["--svg"]).args([&svg]),
    );
    let [json, svg] =
        [json, svg].map(|path| fs::read_to_string(&path).inspect(|_| _ = fs::remove_file(&path)).unwrap());
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["title"], title);
    let plot = roxmltree::Document::parse(&svg).unwrap();
    let texts: Vec<_> =
        plot.descendants().filter(|node| node.has_tag_name("text")).filter_map(|node| node.text()).collect();
    for expected in [title.replace('\u{1}', " ").as_str(), "p", "put", "8 B", "2 MiB"] {
        assert!(texts.iter().any(|text| text.trim_end() == expected.trim_end()), "{expected} in {texts:?}");
    }
    assert!(!svg.contains("NaN") && !svg.contains("inf"), "{svg}");
}

#[test]
fn bad_input_gets_one_error_under_a_launcher() {
    let missing = scratch("missing/run.json");
    for (pes, arguments, message) in [
        (3, &["putt"][..], "no case or family is called \"putt\""),
        (3, &["--sizes", "8,0"], "from 1 to 1g"),
        (3, &["put/2g"], "from 1 to 1g"),
        (3, &["--batch", "soon"], "invalid value 'soon'"),
        (3, &["--json", "-", "--svg", "-"], "the same file"),
        (3, &["--json", missing.to_str().unwrap()], "cannot write"),
        (3, &["put/1g", "--quiet"], "put/1073741824: the symmetric heap has no room"),
        (1, &[], "at least 2 PEs"),
    ] {
        let ran = finish(launch(pes, arguments).env("SHMEM_SYMMETRIC_SIZE", "16m"));
        assert!(ran.status != 0 && ran.stdout.is_empty(), "{arguments:?}");
        assert_eq!(ran.stderr.matches(message).count(), 1, "{arguments:?}: {}", ran.stderr);
    }
}

#[test]
fn the_list_has_each_case_once_under_a_launcher() {
    let list = succeed(launch(2, &["--list"])).stdout;
    let listed = list.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    assert!(listed.eq(FAMILIES.iter().flat_map(|family| family.cases).map(|case| case.name)), "{list}");
}

#[test]
fn the_yardsticks_lines_have_a_name_a_time_and_a_hop() {
    let baton = scratch("hop");
    let probed = launch(3, &["--yardstick", "=g", "p_q"]).env("YARDSTICK_HOP", &baton);
    fs::write(&baton, [0; 8]).unwrap();
    assert!(finish(probed).stderr.contains("YARDSTICK_HOP needs two PEs"));
    fs::remove_file(&baton).unwrap();
    // No run here uses the probe: it spins without yielding, which on a busy machine takes minutes.
    let lines = succeed(launch(2, &["--yardstick", "=g", "p_q"])).stdout;
    let fields: Vec<Vec<_>> = lines.lines().map(|line| line.split(' ').collect()).collect();
    assert_eq!(Vec::from_iter(fields.iter().map(|line| (line[0], line[2]))), [("p_quiet", "1"), ("g", "1")]);
    assert!(fields.iter().all(|line| line[1].parse::<f64>().is_ok()), "{lines}");
}
