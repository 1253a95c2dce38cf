#!/usr/bin/env bash
# The ranks of one machine: the tests that need root, a longer soak, the loom model, the example.
set -euo pipefail

BATCHLINE_REQUIRE_ROOT=1 BATCHLINE_SOAK_SECONDS=15 \
    cargo test --features cli --test node -- another_user dev_shm soak

cargo fmt --manifest-path tests/loom/Cargo.toml --check
cargo clippy --manifest-path tests/loom/Cargo.toml --all-targets -- -D warnings
cargo test --manifest-path tests/loom/Cargo.toml

# The four ranks' shares add up to the file's 50 images and 382 annotations.
cargo run --features cli --example coco_ranks -- \
    "$BATCHLINE_SHARED/data/coco/tiny/instances_val2017.json" |
    awk '{ print } /^rank .* PSS [1-9]/ { ranks++; images += $3; objects += $5 }
        END { exit !(ranks == 4 && images == 50 && objects == 382) }'
