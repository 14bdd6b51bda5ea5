//! MPI and OpenSHMEM in one program, whichever starts first and whichever ends first.

use oxshmem_tests::c::{output_of, scratch, source, tool};
use std::process::Command;

fn works_in_any_order(compiler: &str, launcher: &str) {
    let program = scratch(compiler);
    output_of(tool("oshcc").env("OSHCC_CC", compiler).arg(source("with_mpi.c")).arg("-o").arg(&program));
    for (steps, node_size) in [("MSsm", "3"), ("MSms", "2"), ("SMms", "3"), ("SMsm", "2")] {
        let mut job = Command::new("timeout");
        job.args(["-k", "5", "120"]).args(launcher.split(' ')).args(["-n", "3"]).arg(&program).arg(steps);
        // One library counts the three PEs, then both do, and then one.
        assert_eq!(output_of(job.env("SHMEM_NODE_SIZE", node_size)), "counted 12\n".repeat(3), "{steps}");
    }
}

#[test]
#[ignore = "needs MPICH and its headers"]
fn with_mpich_under_hydra() {
    works_in_any_order("mpicc.mpich", "mpiexec.hydra -launcher fork");
}

#[test]
#[ignore = "needs Open MPI and its headers"]
fn with_open_mpi_under_mpirun() {
    works_in_any_order("mpicc.openmpi", "mpirun.openmpi --allow-run-as-root --oversubscribe");
}
