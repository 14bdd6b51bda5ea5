#!/bin/bash
# Usage: soak.sh shm|tcp|mixed|verbs [TEST-FILTER...]
#
# Runs the soak on one layout. OXSHMEM_SOAK_PERCENT scales it, and OXSHMEM_SOAK_SEED varies it.
#
# verbs runs under Soft-RoCE, and needs what rxe-vm.sh needs.
set -euo pipefail
cd "$(dirname "$0")/.."

export SHMEM_NETWORK=tcp SHMEM_NODE_SIZE=1
options=(--ignored --nocapture "${@:2}")
case ${1-} in
shm) SHMEM_NODE_SIZE=64 ;;
mixed) SHMEM_NODE_SIZE=2 ;;
tcp) ;;
verbs)
    soak=$(cargo test --profile emulated -p oxshmem-tests --test soak --no-run \
        --message-format json-render-diagnostics | sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' | grep /soak-)
    # Every PE runs the binary afresh, which is much quicker from the guest's own memory.
    # shellcheck disable=SC2016
    SHMEM_NETWORK=verbs RXE_VM_TIMEOUT=${RXE_VM_TIMEOUT-14400} exec rigs/rxe-vm.sh \
        sh -c 'cp "$0" /dev/shm/soak && exec /dev/shm/soak --test-threads 1 "$@"' "$soak" "${options[@]}"
    ;;
*) echo "usage: $0 shm|tcp|mixed|verbs [TEST-FILTER...]" >&2 && exit 2 ;;
esac
exec cargo test --workspace --test soak -- "${options[@]}"
