//! Joining a job, and what can go wrong meanwhile.

use crate::harness::{command, finish, launch, run};

#[test]
fn collectives_agree_and_pmi_calls_do_not_grow() {
    for pes in [1, 2, 3, 4, 7, 128] {
        let ended = run("collectives", pes);
        ended.is_silent(0);
        for pe in 0..pes {
            assert!(ended.out.contains(&format!("PE {pe} of {pes}: hosts=1 calls=11 ")), "{ended:?}");
        }
    }
}

#[test]
fn a_pe_that_never_joins_ends_the_job() {
    run("never-joins 2", 4).says(1, "PE 2 exited without joining");
    run("dies-before-joining 1", 4).says(137, "PE 1 was killed by SIGKILL on HOST");
}

#[test]
fn a_failure_during_start_up_ends_the_job() {
    run("dies-in-start-up 3", 5).says(137, "PE 3 was killed by SIGKILL");
    run("fails-in-start-up 3", 5).says(1, "PE 3 on HOST: no memory");
    run("fail-before-joining", 5).says(1, "on HOST: bad setting");
}

#[test]
fn an_unknown_interface_lists_the_known_ones() {
    let ended = finish(launch("clean", 3).env("SHMEM_TCP_INTERFACE", "nosuch0"));
    ended.says(1, "SHMEM_TCP_INTERFACE=nosuch0 matches nothing");
    ended.says(1, "lo 127.0.0.1/8");
}

#[test]
fn with_no_launcher_a_process_is_a_job_of_one() {
    let alone = command("PE", "collectives");
    alone.is_silent(0);
    assert!(alone.out.starts_with("PE 0 of 1: hosts=1 calls=0"), "{alone:?}");
    command("SLURM_STEP_NUM_TASKS=1 PE", "clean").is_silent(0);
    command("PE", "fail-before-joining").says(1, "oxshmem: bad setting");
}

#[test]
fn a_launcher_we_cannot_talk_to_is_an_error() {
    command("SLURM_STEP_NUM_TASKS=4 PE", "clean").says(1, "add --mpi=pmi2");
    command("PMI_FD=1 PMI_RANK=0 PMI_SIZE=2 PE", "clean").says(1, "PMI_FD=1: ");
    command("PMI_FD=x PE", "clean").says(1, "PMI_FD=x is not a valid number");
}
