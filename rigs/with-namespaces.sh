#!/bin/bash
# Usage: with-namespaces.sh COMMAND...
#
# Runs COMMAND with three network namespaces, a, b and c, whose eth0 share a
# bridge (10.77.0.0/24 and fd00:77::/64). For example:
#
#     with-namespaces.sh mpiexec.hydra -launcher fork \
#         -n 2 ip netns exec a ./program : -n 2 ip netns exec b ./program
#
# Each also has an interface that leads nowhere, with the same address in all
# three, as a container bridge has. Everything lives in new network, mount and
# PID namespaces, so runs cannot collide and nothing outlives the script.
#
# Needs root and: apt-get install iproute2
set -eu
[ $# -gt 0 ] || { echo "usage: $0 COMMAND..." >&2; exit 125; }
if [ $$ != 1 ]; then
    # No exec: unshare ignores SIGTERM, so this shell stays to die of it.
    setpriv --pdeathsig KILL unshare --net --pid --mount-proc --kill-child bash "$0" "$@"
    exit
fi
PATH=$PATH:/usr/sbin:/sbin

mount -t tmpfs tmpfs /run
ip link set lo up
ip link add switch up type bridge
number=0
for host in a b c; do
    number=$((number + 1))
    ip netns add $host
    ip -n $host -batch - <<EOF
link set lo up
link add docker0 up type bridge
addr add 172.17.0.1/16 dev docker0
link add eth0 up type veth peer name to-$host netns 1
addr add 10.77.0.$number/24 dev eth0
addr add fd00:77::$number/64 dev eth0 nodad
EOF
    ip link set to-$host up master switch
done

"$@"
