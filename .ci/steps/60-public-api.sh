#!/usr/bin/env bash
# No public name, feature or flag may leave docs/public-api.txt, and a new one must be entered.
# With BATCHLINE_BLESS set, new lines are entered.
set -euo pipefail

tools=$BATCHLINE_CACHE/lint/bin
[ -x "$tools/mypy" ] || bash .ci/steps/15-peers.sh
"$tools/ruff" check --no-cache --line-length 100 .ci
"$tools/ruff" format --no-cache --line-length 100 --check .ci
"$tools/mypy" --strict --cache-dir "$BATCHLINE_CACHE/mypy-ci" .ci/public_api.py

for feature in cuda cudarc wgpu candle burn; do
    cargo check --locked --no-default-features --features "$feature"
done
rm -rf "$CARGO_TARGET_DIR/doc"
RUSTDOCFLAGS='-D warnings' cargo doc --locked --no-deps --features import,parquet,arrow,storage,tokenize,tiff,cudarc,wgpu,candle,burn
cargo build --locked --features cli

export LC_ALL=C
listing=docs/public-api.txt now=$BATCHLINE_CACHE/public-api.txt
python3 -B .ci/public_api.py "$CARGO_TARGET_DIR/doc/batchline" "$CARGO_TARGET_DIR/debug/batchline" |
    sort > "$now"
if comm -23 "$listing" "$now" | grep .; then
    echo "the lines above have left the public API, which breaks users' programs" >&2
    exit 1
fi
[ -z "${BATCHLINE_BLESS:-}" ] || cp "$now" "$listing"
if comm -13 "$listing" "$now" | grep .; then
    echo "the lines above are new, and will be kept for good: BATCHLINE_BLESS=1 .ci/run public-api" >&2
    exit 1
fi
