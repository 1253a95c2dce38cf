#!/usr/bin/env bash
# The README's two commands.
set -euo pipefail

cargo test --features cli
cargo run --release --features cli -- bench
