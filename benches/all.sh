#!/usr/bin/env bash
# Measures what docs/performance.md holds, a section after another, in about 50 minutes on 2 cores.
#
# Usage: benches/all.sh PHOTOS TEXT TOKENIZER [SECTION...]
#
# PHOTOS is a folder with folders of JPEGs, TEXT a file of prose, and TOKENIZER GPT-2's
# tokenizer.json. It needs what peers/setup.sh installs, with the Python package in that
# environment, `weed`, and 30 GB of disk. BATCHLINE_PROGRAMS names a folder with `batchline` and the
# benchmarks, to measure those and build nothing.
set -euo pipefail
photos=$(realpath "$1") text=$(realpath "$2") tokenizer=$(realpath "$3")
cd "$(dirname "$0")"

cache=${BATCHLINE_PEERS_CACHE:-$HOME/.cache/batchline-peers}
programs=${BATCHLINE_PROGRAMS:-$cache/programs}
batchline=$programs/batchline python=$cache/env/bin/python packed=$cache/photos.bl
if [[ -z ${BATCHLINE_PROGRAMS:-} ]]; then
    mkdir -p "$programs"
    cargo bench --features cli --bench '*' --no-run --message-format json-render-diagnostics | "$python" -c '
import json, shutil, sys
for built in map(json.loads, sys.stdin):
    if built.get("executable"):
        shutil.copy(built["executable"], sys.argv[1] + "/" + built["target"]["name"])' "$programs"
fi
export PYTHONDONTWRITEBYTECODE=1
"$batchline" pack "$photos" -o "$packed"

bench() { echo "--- $1" && "$programs/$1" "${@:2}"; }
rate() { echo "--- ${*##*/}" && "$batchline" bench --json "$@"; }

peers() {
    peers/run.py --photos "$photos" --batchline "$batchline" --seconds 1.5
}

operations() {
    local photo
    photo=$(find "$photos" -iname '*.jp*g' | sort | sed -n 1p)
    bench operations "$photo"
    "$python" peers/peers/operations.py "$photo"
}

floor() {
    bench bare_loop
    bench photos "$photos"
}

large() {
    [ -d "$cache/large" ] || "$python" peers/peers/mosaics.py "$photos" "$cache/large"
    "$batchline" pack "$cache/large" -o "$cache/large.bl"
    "$batchline" pack "$cache/large" -o "$cache/shrunk.bl" --max-side 512
    for data in large large.bl shrunk.bl; do
        rate "$cache/$data" --index-memory 0 --batch-size 8 --warm-up 1 --seconds 3
    done
}

# The host's share of decoding on a GPU: the stand-in driver leaves out all copies and kernels.
offload() {
    mkdir -p "$cache/stand-in"
    cc -O1 -ffp-contract=off -fno-strict-aliasing -shared -fPIC -pthread -Wl,-soname,libcuda.so.1 \
        -o "$cache/stand-in/libcuda.so.1" ../tests/device/stand_in/driver.c -lm
    for _ in 1 2 3; do
        for place in host device; do
            STAND_IN_IDLE=1 LD_LIBRARY_PATH=$cache/stand-in rate "$packed" --batch-size 256 \
                --workers 2 --warm-up 1 --seconds 1 --device cuda --decode $place
        done
    done
}

pipeline() {
    bench pipeline --bench --quick
    bench trainer_wait
    bench tuning
    peers/pairs.py workers "$batchline" --rounds 5 --seconds 0.5
}

ranks() {
    bench node
    TORCHRUN=$cache/env/bin/torchrun ../tests/cluster/scripts/torchrun.sh static \
        "$PWD/peers/peers/all_gather.py" "$programs/cluster"
}

disks() {
    bench pack
    bench cold
}

remote() {
    peers/remote.py --photos "$photos" --batchline "$batchline" --rounds 3
    "$cache/mosaic/bin/python" peers/peers/mixing.py --batchline "$batchline"
}

streams() {
    "$python" peers/streams.py "$batchline" "$programs/stream" "$photos" "$text" "$cache/streams" --rounds 3
    bench stream "$cache/streams/jsonl.gz/*" 10000000
}

corpora() {
    "$python" peers/corpus.py "$batchline" "$tokenizer" "$text" "$cache/corpus"
    bench corpus
}

growth() {
    bench growth
}

package() {
    measure() { "$python" peers/python.py "$@" --rounds 3 --binary "$batchline"; }
    measure photos "$packed"
    measure records "$cache/data/records.jsonl"
    measure own "$photos"
    measure memory
    measure manners
}

sections=("${@:4}")
((${#sections[@]})) ||
    sections=(peers operations floor large offload pipeline ranks disks remote streams corpora growth package)
for section in "${sections[@]}"; do
    echo "=== $section, after $SECONDS s"
    "$section"
done
