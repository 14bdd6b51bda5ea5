#!/bin/sh
# Usage: cross.sh TARGET CARGO-ARGS...
# apt: gcc-TRIPLE and libc6-dev-ARCH-cross; to run, libc6-i386 and lib32gcc-s1 for i686, else qemu-user
# Runs cargo for TARGET, with $CC and $CXX set to its compilers and its programs able to run:
#     rigs/cross.sh aarch64-unknown-linux-gnu test -p oxshmem-scoll
set -eu
usage() {
    echo "usage: $0 TARGET CARGO-ARGS...
TARGET is one of: i686-unknown-linux-gnu armv7-unknown-linux-gnueabihf aarch64-unknown-linux-gnu \
powerpc64-unknown-linux-gnu" >&2
    exit 2
}
[ $# -ge 2 ] || usage
target=$1
shift
case $target in
i686-unknown-linux-gnu) triple=i686-linux-gnu ;;
armv7-unknown-linux-gnueabihf) triple=arm-linux-gnueabihf ;;
aarch64-unknown-linux-gnu) triple=aarch64-linux-gnu ;;
powerpc64-unknown-linux-gnu) triple=powerpc64-linux-gnu ;;
*) usage ;;
esac
rigs=$(dirname "$0")
if [ ! -d "$(rustc --print target-libdir --target "$target")" ]; then
    echo "$0: run \`rustup target add $target\`, or else \`$rigs/rust-src.sh $target\`" >&2
    exit 1
fi

export CARGO_BUILD_TARGET="$target" CC="$triple-gcc" CXX="$triple-g++" QEMU_LD_PREFIX="/usr/$triple"
case $target:$1 in
i686-*) exec cargo "$@" ;;
*:test | *:run | *:bench | *:nextest) exec "$rigs/with-binfmt.sh" cargo "$@" ;;
*) exec cargo "$@" ;;
esac
