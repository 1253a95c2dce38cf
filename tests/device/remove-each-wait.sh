#!/usr/bin/env bash
# Shows that the tests notice a missing wait in the CUDA back end. In a copy of the source, it
# deletes each line marked "// wait:" in turn, and expects the conformance suite to fail.
# Its argument is the features to build with.
set -euo pipefail

features=${1:-cudarc}
root=$(cd "$(dirname "$0")/../.." && pwd)
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}
unset BATCHLINE_REAL_GPU

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
tar -C "$root" --exclude=target --exclude=.git --exclude=./fuzz -cf - . | tar -C "$copy" -xmf -
cd "$copy"
# With another version, cargo shares the dependencies but never mistakes this build for the real one.
sed -i '0,/^version = .*/s//version = "0.0.0"/' Cargo.toml

suite() { cargo test --quiet --features "$features" --test device "$@" >log 2>&1; }

suite cuda::created_stream || { cat log; echo "the suite fails with every wait in place"; exit 1; }

mapfile -t waits < <(grep -rn '; // wait: ' src/device/cuda)
[[ ${#waits[@]} -eq 4 ]] || { echo "expected 4 waits, found ${#waits[@]}"; exit 1; }
for wait in "${waits[@]}"; do
    IFS=: read -r file line _ <<<"$wait"
    sed -i "${line}d" "$file"
    suite --no-run || { cat log; exit 1; }
    if suite cuda::created_stream; then
        echo "no test fails without the wait ${wait##*// wait: }"
        exit 1
    fi
    echo "without the wait ${wait##*// wait: }: $(grep -oE '[0-9]+ failed' log | tail -n 1)"
    cp "$root/$file" "$file"
done
