#!/bin/bash
# Usage: launchers-suite.sh [hydra|mpirun|slurm-pmi2|slurm-pmix]...
#
# Runs the job suite, and the tests of how jobs end, under real launchers: all four by default.
# Nodes have three PEs, so the jobs use both shared memory and TCP. srun is not given -K.
#
# Needs root and the packages of with-slurm.sh, and: apt-get install mpich openmpi-bin
set -eu
cd "$(dirname "$0")/.."
[ $# -gt 0 ] || set -- hydra mpirun slurm-pmi2 slurm-pmix

export SHMEM_NODE_SIZE=3 SHMEM_NETWORK=tcp OXSHMEM_TEST_PES=${OXSHMEM_TEST_PES-1,3,7}
tests=(cargo test --workspace --test suite --test runtime)
# Slurm's rig has no network.
"${tests[@]}" --no-run

for launcher; do
    rig=()
    case $launcher in
    hydra) command="mpiexec.hydra -launcher fork -hosts 127.0.0.1,127.0.0.2" ;;
    mpirun) command="mpirun.openmpi --allow-run-as-root --oversubscribe" ;;
    slurm-pmi2 | slurm-pmix) command="srun --mpi=${launcher#slurm-} -N2" rig=(rigs/with-slurm.sh) ;;
    *) echo "usage: $0 [hydra|mpirun|slurm-pmi2|slurm-pmix]..." >&2 && exit 2 ;;
    esac
    echo "== $command"
    SHMEM_TEST_LAUNCHER=$command "${rig[@]}" "${tests[@]}" --offline --quiet -- --test-threads 1 \
        every_check_passes endings::
done
