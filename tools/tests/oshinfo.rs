//! `oshinfo`, run as a user would.

use std::process::Command;

/// The status, standard output and standard error of `oshinfo`, with only these variables.
fn oshinfo(variables: &[(&str, &str)], arguments: &[&str]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_oshinfo"));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("SHMEM_")) {
        command.env_remove(name);
    }
    let output = command.envs(variables.iter().copied()).args(arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}

#[test]
fn it_gives_the_version_the_variables_the_limits_and_the_transport() {
    let variables = [("SHMEM_NETWORK", "TCP"), ("SMA_SYMMETRIC_SIZE", "2g"), ("SHMEM_NODE_SIZE", "4")];
    let (status, out, err) = oshinfo(&variables, &[]);
    assert_eq!((status, &*err), (0, ""));
    assert!(out.starts_with(concat!("oxshmem ", env!("CARGO_PKG_VERSION"), ", OpenSHMEM 1.6")), "{out}");
    assert_has(
        &out,
        &["SHMEM_SYMMETRIC_SIZE = \"2g\" (from SMA_SYMMETRIC_SIZE)", "SHMEM_ATOMICS = auto (default)"],
    );
    assert_has(&out, &["locked memory (ulimit -l): ", "\nRDMA ports\n", "among at most 4 PEs"]);
    assert_has(&out, &["between nodes: tcp, because SHMEM_NETWORK asks for it"]);
}

#[test]
fn it_gives_the_limits_in_force() {
    let script = "ulimit -n 77 && exec \"$0\"";
    let output = Command::new("sh").args(["-c", script, env!("CARGO_BIN_EXE_oshinfo")]).output().unwrap();
    assert_has(&String::from_utf8_lossy(&output.stdout), &["open files (ulimit -n): 77\n"]);
}

#[test]
fn without_a_usable_port_auto_takes_tcp_and_verbs_is_an_error() {
    let absent = ("SHMEM_VERBS_DEVICE", "absent0");
    assert_has(&oshinfo(&[absent], &[]).1, &["between nodes: tcp, because "]);
    let (status, out, err) = oshinfo(&[absent, ("SHMEM_NETWORK", "verbs")], &[]);
    assert_eq!(status, 1);
    assert_has(&out, &["between nodes: none"]);
    assert_has(&err, &["oshinfo: SHMEM_NETWORK asks for verbs, but "]);
}

#[test]
fn it_points_out_bad_values_and_names() {
    let (status, out, err) =
        oshinfo(&[("SHMEM_NPES", "many"), ("SHMEM_NETWROK", "tcp"), ("SHMEM_OFI_PROVIDER", "verbs")], &[]);
    assert_eq!(
        (status, &*err),
        (1, "oshinfo: SHMEM_NPES=\"many\" is not valid; use a whole number from 1\n")
    );
    assert_has(&out, &["did you mean SHMEM_NETWORK?", "SHMEM_OFI_PROVIDER is not a variable of oxshmem"]);
}

#[test]
fn the_manuals_page_of_variables_is_current() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/variables.md")).unwrap();
    assert!(
        oshinfo(&[], &["--markdown"]).1 == page,
        "it is stale; run: cargo run -q --bin oshinfo -- --markdown >docs/variables.md"
    );
}
