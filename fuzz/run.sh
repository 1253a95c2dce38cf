#!/usr/bin/env bash
# Fuzzes each target in turn, and stops at the first finding, which it leaves in artifacts/.
#
#     fuzz/run.sh [SECONDS [MEGABYTES [TARGET...]]]
#     fuzz/run.sh 0 2048 fuzz/artifacts/jpeg-crash-...    # repeats a finding
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)

seconds=${1:-600} megabytes=${2:-2048} targets=("${@:3}")
((${#targets[@]})) || targets=(jpeg list message_pack json index state)

# The flags of `cargo fuzz --sanitizer none`, which stable Rust takes. `--target` keeps them from
# build scripts.
flags=-Cpasses=sancov-module
for flag in level=4 inline-8bit-counters pc-table trace-compares; do
    flags+=" -Cllvm-args=-sanitizer-coverage-$flag"
done
host=$(rustc --print host-tuple) built=${CARGO_TARGET_DIR:-$here/target}
RUSTFLAGS=$flags cargo build --locked --release --manifest-path "$here/Cargo.toml" \
    --target "$host" --target-dir "$built"

# Most inputs are written to a file, which is faster in memory.
scratch=$(mktemp -d -p /dev/shm 2>/dev/null || mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Without a sanitizer, libFuzzer sees only the memory that is touched.
ulimit -d $((megabytes * 1024))

for wanted in "${targets[@]}"; do
    target=$(basename "$wanted")
    target=${target%%-*}
    corpus=$here/corpus/$target
    [[ -f $wanted ]] || wanted=$corpus
    mkdir -p "$corpus" "$here/artifacts"
    echo "--- $target"
    FUZZ_TARGET=$target FUZZ_CORPUS=$corpus TMPDIR=$(mktemp -d -p "$scratch") \
        "$built/$host/release/batchline-fuzz" "$wanted" -max_total_time="$seconds" \
        -rss_limit_mb="$megabytes" -timeout=20 -max_len=8192 -len_control=0 -print_final_stats=1 \
        -artifact_prefix="$here/artifacts/$target-"
done
