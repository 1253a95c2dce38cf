#!/usr/bin/env bash
# Rust's format, lints and API documentation, and each feature alone.
set -euo pipefail

clippy() { cargo clippy --locked "$@" -- -D warnings; }

for package in . python fuzz tests/loom examples/fine_tuning examples/training; do
    (cd $package && cargo fmt --check)
done
rustfmt --edition 2024 --check benches/peers/rust/src/main.rs benches/peers/proxy.rs

clippy --features cli,wgpu --all-targets
clippy --features cli,cudarc,wgpu --lib --test device
clippy --features portable-node --all-targets
clippy --no-default-features --all-targets
for feature in image tiff import parquet arrow storage tokenize cuda cudarc wgpu candle burn; do
    clippy --no-default-features --features "$feature"
done
clippy --manifest-path tests/loom/Cargo.toml --all-targets
PYO3_BUILD_EXTENSION_MODULE=1 clippy --manifest-path python/Cargo.toml --all-targets

for features in cli cli,cudarc,wgpu,candle,burn; do
    RUSTDOCFLAGS='-D warnings' cargo doc --locked --no-deps --features $features
done
