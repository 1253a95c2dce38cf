#!/usr/bin/env bash
# Tests and measures the CUDA back end on NVIDIA GPU 0: on-gpu.sh [PHOTOS].
# PHOTOS is a packed list; without one, the benchmark generates its photos.
set -euo pipefail

options=(--manifest-path "$(dirname "$0")/../../Cargo.toml" --release --features cli,cudarc)
batchline() { cargo run --quiet "${options[@]}" -- "$@"; }
export BATCHLINE_REAL_GPU=1

batchline doctor
cargo test "${options[@]}" --test device -- --nocapture --test-threads=1
if command -v compute-sanitizer >/dev/null; then
    runner="['compute-sanitizer', '--error-exitcode=1', '--target-processes=application-only']"
    cargo test "${options[@]}" --config "target.'cfg(unix)'.runner = $runner" --test device -- \
        decoding --test-threads=1
else
    echo "compute-sanitizer is not installed, so the kernels' memory accesses go unchecked" >&2
fi

bench=(bench "$@" --batch-size 256 --workers 8 --output bf16 --warm-up 1 --device cuda --json)
for place in host device; do
    batchline "${bench[@]}" --decode $place
    batchline "${bench[@]}" --decode $place --recipe deit
done
