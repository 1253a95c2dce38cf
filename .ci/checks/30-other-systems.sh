#!/usr/bin/env bash
# Type checks for Windows, macOS and Linux on ARM.
set -euo pipefail

target=x86_64-pc-windows-msvc
version=$(rustc --version | cut -d' ' -f2)
sysroot=$BATCHLINE_CACHE/rust-std-$target-$version
[ -d "$sysroot/lib/rustlib/$target" ] ||
    micromamba create -y -q -p "$sysroot" -c conda-forge --no-deps "rust-std-$target=$version"
# With --target, these flags reach no build script.
RUSTFLAGS="--sysroot=$sysroot -D warnings" cargo check --locked --target $target

for target in aarch64-apple-darwin aarch64-unknown-linux-gnu; do
    add_target $target
    cargo clippy --locked --target $target -- -D warnings
done
