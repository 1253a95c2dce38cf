#!/usr/bin/env bash
# The picture tests for 64-bit ARM, under an emulator: NEON must give the bytes of the portable
# code, and the pinned ones.
set -euo pipefail

apt_install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
target=aarch64-unknown-linux-gnu
add_target $target
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER='qemu-aarch64 -L /usr/aarch64-linux-gnu'

options=(--locked --target $target --config profile.dev.package.batchline.opt-level=1)
cargo test "${options[@]}" --lib -- picture:: vision::
cargo test "${options[@]}" --test vision
