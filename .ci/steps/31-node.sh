#!/usr/bin/env bash
# The ranks of one machine: the tests that need root, a longer soak, the portable back end, gVisor,
# the loom model, the example.
set -euo pipefail

BATCHLINE_REQUIRE_ROOT=1 BATCHLINE_SOAK_SECONDS=15 \
    cargo test --features cli --test node -- another_user dev_shm soak

BATCHLINE_REQUIRE_ROOT=1 cargo test --features cli,portable-node --test node --test cluster

# Debian's gVisor, of 2022, has no pidfd and reports no hang-up.
apt_install runsc
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
sandbox="['unshare', '--net', 'runsc', '--root=$state', '--rootless', '--network=none', 'do']"
cargo test --features cli --test node --config "target.'cfg(unix)'.runner = $sandbox" -- \
    leaving_returns collectives_work_among_processes a_forked_child

cargo test --manifest-path tests/loom/Cargo.toml

# The four ranks' shares add up to the file's 50 images and 382 annotations.
cargo run --features cli --example coco_ranks -- \
    "$BATCHLINE_SHARED/data/coco/tiny/instances_val2017.json" |
    awk '{ print } /^rank .* PSS [1-9]/ { ranks++; images += $3; objects += $5 }
        END { exit !(ranks == 4 && images == 50 && objects == 382) }'
