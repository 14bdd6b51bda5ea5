#!/bin/bash
# Usage: netns.sh [even|scattered|lossy]...
#
# Runs the job suite across three network namespaces, which the runtime must take for three hosts.
# With no arguments it runs all three cases:
#
#     even       six PEs, two on each host
#     scattered  seven PEs, in hosts of four, two and one that are not consecutive; also how jobs end
#     lossy      three PEs, with one packet in a hundred dropped
#
# Needs root and: apt-get install iproute2 mpich nftables
set -eu
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin:/sbin
tests=(cargo test --workspace --test suite --test runtime)

# launch -n N PROGRAM...: starts PE i in the namespace that letter i of $OXSHMEM_TEST_HOSTS names.
launch() {
    local pes=$2 line=() pe
    shift 2
    for ((pe = 0; pe < pes; pe++)); do
        line+=(: -n 1 ip netns exec "${OXSHMEM_TEST_HOSTS:pe:1}" "$@")
    done
    exec mpiexec.hydra -launcher fork "${line[@]:1}"
}

# run HOSTS [FILTER]: runs the suite, and the tests that match, with one PE for each letter of HOSTS.
run() {
    OXSHMEM_TEST_HOSTS=$1 OXSHMEM_TEST_PES=${#1} SHMEM_NETWORK=tcp SHMEM_TEST_LAUNCHER="$PWD/rigs/netns.sh launch" \
        "${tests[@]}" --offline --quiet -- --test-threads 1 every_check_passes "${@:2}"
}

lossy() {
    for host in a b c; do
        # Each loss would otherwise cost 200 ms.
        ip -n $host route replace 10.77.0.0/24 dev eth0 rto_min 5ms quickack 1
        ip netns exec $host nft 'table inet loss { chain input { type filter hook input priority 0;
            iifname eth0 meta l4proto tcp numgen random mod 100 < 1 counter drop; }; }'
    done
    SHMEM_TCP_INTERFACE=10.77.0.0/24 run abc
    for host in a b c; do
        ip netns exec $host nft list ruleset | grep -o 'packets [1-9].* drop'
    done
}

case ${1-}:${2-} in
launch:-n) launch "${@:2}" ;;
inside:even) run aabbcc ;;
inside:scattered) run abacaba endings:: ;;
inside:lossy) lossy ;;
inside:*) echo "usage: $0 [even|scattered|lossy]..." >&2 && exit 2 ;;
*)
    [ $# -gt 0 ] || set -- even scattered lossy
    # The namespaces have no route to a registry.
    "${tests[@]}" --no-run
    for name; do
        echo "== $name"
        rigs/with-namespaces.sh rigs/netns.sh inside "$name"
    done
    ;;
esac
