#!/usr/bin/env bash
# The image tests at full length in an optimised build, beside their references, and the examples on real data.
set -euo pipefail

references=$BATCHLINE_CACHE/vision-references
export BATCHLINE_REFERENCES=$references/bin/python
[ -x "$BATCHLINE_REFERENCES" ] || micromamba create -y -q -p "$references" -c conda-forge python=3.11 \
    'pytorch=2.13.0=cpu_generic*' 'torchvision=0.28.0=cpu*' timm=1.0.27 pillow=12.3.0 pycocotools=2.0.11

BATCHLINE_PYTHON=$(python_tools)/python
export BATCHLINE_PYTHON BATCHLINE_FULL_LENGTH=1 BATCHLINE_FUZZ_ROUNDS=100000
optimised test --test vision -- --include-ignored
# The tests have built it.
"$CARGO_TARGET_DIR/debug/batchline" bench

example() { optimised run --quiet --example "$@"; }
data=$BATCHLINE_SHARED/data
coco=$(example coco_detection -- "$data/coco/tiny/instances_val2017.json" "$data/coco/tiny/val2017")
grep -x '50 images, 377 boxes' <<<"$coco"
groups=$(example aspect_ratio_groups -- "$data/photos")
test "$(wc -l <<<"$groups")" = 16
