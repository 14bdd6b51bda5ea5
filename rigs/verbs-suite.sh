#!/usr/bin/env bash
# Usage: verbs-suite.sh [--target TARGET] [TEST-FILTER...]
# apt: what rxe-vm.sh needs; for i686-unknown-linux-gnu, what cross.sh needs too
# Builds the tests, and runs them under Soft-RoCE: the verbs tests, then the job suite with every peer on
# the network, then with two PEs to a node, then the C program that calls every routine. RXE_VM_KERNEL
# picks the kernel.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo=(cargo)
libraries=
if [ "${1-}" = --target ]; then
    case ${2-} in
    x86_64-unknown-linux-gnu) ;;
    i686-unknown-linux-gnu)
        cargo=(rigs/cross.sh "$2")
        libraries=${RXE_VM_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rxe-vm}/i386
        ;;
    *)
        echo "$0: the guest runs x86_64-unknown-linux-gnu and i686-unknown-linux-gnu, not '${2-}'" >&2
        exit 2
        ;;
    esac
    shift 2
fi

# Unpacks Debian's 32-bit libibverbs, with package lists of its own so that the system's stay as they are.
if [ -n "$libraries" ] && [ ! -d "$libraries" ]; then
    work=$libraries.$$
    trap 'rm -rf "$work"' EXIT
    mkdir -p "$work/lists/partial" "$work/lib"
    apt=(apt-get -qq -o APT::Architecture=i386 -o APT::Architectures=i386 -o APT::Sandbox::User="$(id -un)"
        -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" -o Dir::State::Status=/dev/null)
    "${apt[@]}" update
    (cd "$work" && "${apt[@]}" download libibverbs1 ibverbs-providers libnl-3-200 libnl-route-3-200)
    for package in "$work"/*.deb; do dpkg -x "$package" "$work/root"; done
    find "$work/root" -name '*.so*' -exec cp -L {} "$work/lib" \;
    mv -T "$work/lib" "$libraries"
fi

# build TEST CARGO-ARGS...: prints the path of a test binary.
build() {
    "${cargo[@]}" test --test "$@" --no-run --message-format json-render-diagnostics |
        sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' | grep "/$1-"
}
verbs=$(build verbs --profile emulated -p oxshmem-tests)
suite=$(build suite --profile emulated -p oxshmem-tests)
# Running it here leaves the library and the program built for the guest.
c=$(build c --workspace)
"${cargo[@]}" test --workspace --test c --quiet every_routine_gives

# Every PE runs the binary afresh, which is much quicker from the guest's own memory.
# shellcheck disable=SC2016
rigs/rxe-vm.sh bash -ec '
    cp "$1" /dev/shm/verbs
    cp "$2" /dev/shm/suite
    if [ -n "$3" ]; then
        cp -R "$3" /dev/shm/lib # One test gives up root, and could not read the cache.
        export LD_LIBRARY_PATH=/dev/shm/lib
    fi
    c=$4
    shift 4
    /dev/shm/verbs --include-ignored --test-threads 1 "$@"
    for size in 1 2; do
        echo "SHMEM_NODE_SIZE=$size"
        SHMEM_NETWORK=verbs SHMEM_NODE_SIZE=$size /dev/shm/suite --test-threads 1 "$@"
    done
    OXSHMEM_TEST_PREBUILT=1 SHMEM_NETWORK=verbs SHMEM_NODE_SIZE=1 "$c" every_routine_gives "$@"
' guest "$verbs" "$suite" "$libraries" "$c" "$@"
