//! The real launchers of clusters, each started on this machine, and other real tools.

use std::time::Duration;

use oxshmem_pmi::launch::Launch;

use crate::harness::{Ended, command, finish};
use crate::pe::SCENARIO;

const HYDRA: &str = "mpiexec.hydra -launcher fork -hosts 127.0.0.1,127.0.0.2 -n 5 PE";
const HYDRA_PORT: &str = "mpiexec.hydra -pmi-port -launcher fork -iface lo -hosts 127.0.0.1 -n 5 PE";
const OPEN_MPI: &str = "mpirun.openmpi --allow-run-as-root --oversubscribe -n 5 PE";
const SLURM_PMI2: &str = "../rigs/with-slurm.sh srun --mpi=pmi2 -N2 -n5 PE";
const SLURM_PMIX: &str = "../rigs/with-slurm.sh srun --mpi=pmix -N2 -n5 PE";
/// PEs 0 and 1, 2 and 3, and 4 are on three hosts, so the tree has both kinds of edge.
const NAMESPACES: &str = "../rigs/with-namespaces.sh mpiexec.hydra -launcher fork -n 2 ip netns exec a PE \
                          : -n 2 ip netns exec b PE : -n 1 ip netns exec c PE";

#[track_caller]
fn all_joined(ended: &Ended, hosts: usize) {
    assert_eq!(ended.status, 0, "{ended:?}");
    for pe in 0..5 {
        assert!(ended.out.contains(&format!("PE {pe} of 5: hosts={hosts} ")), "{ended:?}");
    }
}

fn starts_and_ends_jobs(launcher: &str, hosts: usize) {
    let ended = command(launcher, "collectives");
    all_joined(&ended, hosts);
    assert_eq!(ended.out.matches("threads=1\n").count(), 5, "{ended:?}");
    for status in [0, 42] {
        let ended = command(&format!("STATUS={status} {launcher}"), "exit-all 3");
        assert_eq!((ended.status, ended.out.matches("from C").count()), (status, 5), "{ended:?}");
    }
    command(launcher, "all-fail").says(7, "two\nlines");
    command(launcher, "fail-before-joining").says(1, "bad setting");
    command(launcher, "fails-before-joining 2").says(1, "PE 2 on ");
    for pe in [0, 1] {
        let ended = command(launcher, &format!("killed {pe}"));
        assert!(![0, 124].contains(&ended.status), "{ended:?}");
        // Hydra may kill every PE before one can speak, and then reports the death itself.
        if !ended.out.contains("BAD TERMINATION") {
            ended.says_once(&format!("PE {pe} on "));
        }
    }
    let ended = command(launcher, "stopped-and-fail 4");
    assert!(![0, 124].contains(&ended.status), "{ended:?}");
    ended.says_once("bad index");
}

#[test]
#[ignore = "needs MPICH"]
fn hydra() {
    starts_and_ends_jobs(HYDRA, 1);
    all_joined(&command(HYDRA_PORT, "collectives"), 1);
}

#[test]
#[ignore = "needs Open MPI"]
fn open_mpi() {
    starts_and_ends_jobs(OPEN_MPI, 1);
}

#[test]
#[ignore = "needs Slurm and root"]
fn slurm_pmi2() {
    starts_and_ends_jobs(SLURM_PMI2, 1);
}

#[test]
#[ignore = "needs Slurm and root"]
fn slurm_pmix() {
    starts_and_ends_jobs(SLURM_PMIX, 1);
}

#[test]
#[ignore = "needs MPICH, Slurm and root"]
fn a_pe_that_never_joins_does_not_hang_the_others() {
    std::thread::scope(|scope| {
        for launcher in [HYDRA, SLURM_PMI2, SLURM_PMIX] {
            scope.spawn(move || {
                let ended = command(&format!("SHMEM_LINK_TIMEOUT=1 {launcher}"), "never-joins 3");
                assert!(![0, 124].contains(&ended.status), "{launcher}: {ended:?}");
                ended.says_once("not every PE has joined the job after 5s");
            });
        }
    });
}

#[test]
#[ignore = "needs Slurm and root"]
fn plain_srun_names_the_flag() {
    command("../rigs/with-slurm.sh srun -n3 PE", "clean").says(1, "add --mpi=pmi2 or --mpi=pmix to srun");
}

#[test]
#[ignore = "needs MPICH and root"]
fn three_namespaces() {
    starts_and_ends_jobs(NAMESPACES, 3);
    for interface in ["eth0", "fd00::/8"] {
        all_joined(&command(&format!("SHMEM_TCP_INTERFACE={interface} {NAMESPACES}"), "collectives"), 3);
    }
    let unreachable = command(&format!("SHMEM_TCP_INTERFACE=lo {NAMESPACES}"), "clean");
    assert!(unreachable.status != 0 && unreachable.err.contains("no address works"), "{unreachable:?}");
}

#[test]
#[ignore = "needs MPICH and root"]
fn a_cut_link_ends_the_job_and_a_stopped_pe_does_not() {
    let launcher = format!("SHMEM_LINK_TIMEOUT=2 {NAMESPACES}");
    command(&launcher, "cut 4").says(1, "PE 4 on HOST is lost: its host stopped answering");
    command(&launcher, "naps 4").is_silent(0);
}

#[test]
#[ignore = "needs valgrind"]
fn a_job_is_clean_under_valgrind() {
    let valgrind = Launch::new("valgrind").args(["-q", "--leak-check=full", "--error-exitcode=9"]);
    let job = valgrind.args(std::env::current_exe()).env(SCENARIO, "clean").pes(2);
    finish(job.timeout(Duration::from_secs(60))).is_silent(0);
}

#[test]
#[ignore = "needs MPICH and Open MPI"]
fn mpi_in_the_same_program() {
    for (library, launcher) in [("libmpich.so.12", HYDRA), ("libmpi.so.40", OPEN_MPI)] {
        for steps in ["MSsm", "MSms", "SMms", "SMsm", "SsMm"] {
            all_joined(&command(&format!("MPI_LIBRARY={library} STEPS={steps} {launcher}"), "mpi"), 1);
        }
    }
}
