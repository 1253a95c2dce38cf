#!/usr/bin/env bash
# Lints the fuzz targets, and runs each for BATCHLINE_FUZZ_SECONDS. A step has an hour in all.
set -euo pipefail

# libFuzzer is C++.
apt_install g++

cargo clippy --locked --manifest-path fuzz/Cargo.toml -- -D warnings
fuzz/run.sh "${BATCHLINE_FUZZ_SECONDS:-120}" 2048
