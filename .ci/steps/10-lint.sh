#!/usr/bin/env bash
# Format, lints and API documentation.
set -euo pipefail

cargo fmt --check
cargo clippy --locked --features cli --all-targets -- -D warnings
RUSTDOCFLAGS='-D warnings' cargo doc --locked --no-deps --features cli
cargo build --locked --no-default-features
cargo clippy --locked --no-default-features --all-targets -- -D warnings
for feature in image tiff import parquet arrow storage tokenize; do
    cargo clippy --locked --no-default-features --features "$feature" -- -D warnings
done
