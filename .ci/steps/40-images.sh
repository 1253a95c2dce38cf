#!/usr/bin/env bash
# The image tests at full length in an optimised build, beside their references, and the examples on real data.
set -euo pipefail

apt_install python3-venv
tools=$BATCHLINE_CACHE/lint
[ -x "$tools/bin/pip" ] || python3 -m venv "$tools"
"$tools/bin/pip" install -q --disable-pip-version-check ruff==0.17.8 mypy==2.5.0 pillow==13.0.0 numpy==2.4.6
"$tools/bin/ruff" check --no-cache --line-length 100 tests/vision
"$tools/bin/ruff" format --no-cache --line-length 100 --check tests/vision
"$tools/bin/mypy" --strict --ignore-missing-imports --cache-dir "$BATCHLINE_CACHE/mypy" tests/vision

references=$BATCHLINE_CACHE/vision-references
export BATCHLINE_REFERENCES=$references/bin/python
[ -x "$BATCHLINE_REFERENCES" ] || micromamba create -y -q -p "$references" -c conda-forge python=3.11 \
    'pytorch=2.13.0=cpu_generic*' 'torchvision=0.28.0=cpu*' timm=1.0.27 pillow=12.3.0 pycocotools=2.0.11

# Optimising this crate alone spares building its dependencies again, and keeps overflow checks.
optimised=(--features cli --config profile.dev.package.batchline.opt-level=1)
export BATCHLINE_PYTHON=$tools/bin/python BATCHLINE_FULL_LENGTH=1 BATCHLINE_FUZZ_ROUNDS=100000
cargo test "${optimised[@]}" --test vision -- --include-ignored

example() { cargo run --quiet "${optimised[@]}" --example "$@"; }
data=$BATCHLINE_SHARED/data
coco=$(example coco_detection -- "$data/coco/tiny/instances_val2017.json" "$data/coco/tiny/val2017")
grep -x '50 images, 377 boxes' <<<"$coco"
groups=$(example aspect_ratio_groups -- "$data/photos")
test "$(wc -l <<<"$groups")" = 16
