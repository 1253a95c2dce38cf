#!/usr/bin/env bash
# The image tests at full length in an optimised build, beside Pillow, and the examples on real data.
set -euo pipefail

apt_install python3-pil

export BATCHLINE_PYTHON=/usr/bin/python3 BATCHLINE_FUZZ_ROUNDS=100000
cargo test --release --features cli --test vision -- --include-ignored

example() { cargo run --quiet --release --features cli --example "$@"; }
data=$BATCHLINE_SHARED/data
coco=$(example coco_detection -- "$data/coco/tiny/instances_val2017.json" "$data/coco/tiny/val2017")
grep -x '50 images, 377 boxes' <<<"$coco"
groups=$(example aspect_ratio_groups -- "$data/photos")
test "$(wc -l <<<"$groups")" = 16
