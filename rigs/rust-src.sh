#!/bin/sh
# Usage: rust-src.sh [TARGET...]   (default: the four cross targets; needs micromamba)
# Stands in for `rustup target add` where rustup cannot download: takes the standard library's source
# from conda-forge, builds it for each TARGET that rustc lacks, and installs it in rustc's sysroot.
# To undo it, delete $(rustc --print sysroot)/lib/rustlib/TARGET.
set -eu
[ $# -gt 0 ] || set -- i686-unknown-linux-gnu armv7-unknown-linux-gnueabihf \
    aarch64-unknown-linux-gnu powerpc64-unknown-linux-gnu

rustlib=$(rustc --print sysroot)/lib/rustlib
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM

install_source() {
    version=$(rustc --version --verbose | sed -n 's/^release: //p')
    micromamba create --yes --quiet --no-deps --prefix "$work/conda" --channel conda-forge "rust-src=$version"
    mkdir -p "$rustlib/src"
    cp -RL "$work/conda/lib/rustlib/src/rust" "$rustlib/src/rust.new"
    mv "$rustlib/src/rust.new" "$rustlib/src/rust"
}

# Cargo builds the standard library as a dependency of an empty crate. Link-time optimisation needs
# the bitcode.
install_target() {
    [ -d "$work/empty" ] || cargo new --quiet --lib --vcs none "$work/empty"
    RUSTC_BOOTSTRAP=1 RUSTFLAGS='-Cembed-bitcode=yes -Cforce-unwind-tables=yes' \
        cargo build --quiet --release --manifest-path "$work/empty/Cargo.toml" --target-dir "$work/target" \
        --target "$1" -Zbuild-std=std,panic_unwind,panic_abort,test
    rm "$work/target/$1/release/deps"/libempty-*
    mkdir -p "$rustlib/$1/lib.new"
    cp "$work/target/$1/release/deps"/*.rlib "$rustlib/$1/lib.new"
    mv "$rustlib/$1/lib.new" "$rustlib/$1/lib"
}

for target; do
    libdir=$(rustc --print target-libdir --target "$target")
    [ ! -d "$libdir" ] || continue
    echo "rust-src.sh: building the standard library for $target" >&2
    [ -d "$rustlib/src/rust" ] || install_source
    install_target "$target"
done
