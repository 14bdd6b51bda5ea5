//! Every way for a running job to end gives the right status and at most one message.

use crate::harness::{finish, launch, run};

#[test]
fn clean_jobs_are_silent() {
    for round in 0..20 {
        run("clean", 1 + round % 7).is_silent(0);
    }
}

#[test]
fn exit_all_flushes_every_pe_and_keeps_its_status() {
    for (pe, status) in [(0, 0), (4, 0), (2, 42)] {
        let ended = finish(launch(&format!("exit-all {pe}"), 5).env("STATUS", status.to_string()));
        ended.is_silent(status);
        assert_eq!((ended.out.matches("from C").count(), ended.out.matches("from Rust").count()), (5, 5));
    }
}

#[test]
fn exit_all_does_not_wait_for_a_locked_stream() {
    run("exit-all-locked 1", 3).is_silent(3);
}

#[test]
fn many_failures_give_one_message() {
    for pes in [1, 2, 16] {
        run("all-fail", pes).says(7, "on HOST: two\nlines = é\n");
    }
}

#[test]
fn a_stopped_pe_does_not_hold_up_a_failure() {
    for pe in [0, 1] {
        run(&format!("stopped-and-fail {pe}"), 5).says(1, "bad index");
    }
}

#[test]
fn a_killed_pe_is_named_by_the_launcher() {
    for pe in [0, 1, 4] {
        run(&format!("killed {pe}"), 5).says(137, &format!("PE {pe} was killed by SIGKILL on HOST"));
    }
}

#[test]
fn the_launchers_cause_beats_a_transports() {
    run("killed-mid-traffic 1", 5).says(137, "PE 1 was killed by SIGKILL");
}

#[test]
fn a_pe_that_vanishes_is_named_by_the_tree() {
    for pe in [0, 1, 4] {
        run(&format!("vanishes {pe}"), 5).says(1, &format!("PE {pe} on HOST is lost"));
    }
}

#[test]
fn a_forked_child_neither_hides_nor_ends_its_parent() {
    run("forks-and-vanishes 1", 3).says(1, "PE 1 on HOST is lost");
    run("child-fails", 3).is_silent(0);
}

#[test]
fn a_transport_can_report_a_loss() {
    run("transport-loses 2", 5).says(1, "PE 2 on HOST is lost: connection reset");
}

#[test]
fn a_paused_pe_may_leave_unless_the_others_resume() {
    for pe in [0, 3] {
        run(&format!("leaves-when-paused {pe}"), 5).is_silent(0);
        run(&format!("leaves-before-resume {pe}"), 5).says(1, &format!("PE {pe} on HOST is lost"));
    }
}
