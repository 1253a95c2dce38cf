#!/usr/bin/env bash
# all_gather of 1 KB over 2 x 2 ranks, by `Cluster` and by gloo. Needs torchrun, on PATH or in
# TORCHRUN. Arguments go to `cargo bench`.
set -euo pipefail
cd "$(dirname "$0")/.."

program=$(cargo bench --bench cluster --no-run --message-format json-render-diagnostics "$@" |
    sed -n '/"kind":\["bench"\]/s/.*"executable":"\([^"]*\)".*/\1/p')
tests/cluster/scripts/torchrun.sh static benches/peers/peers/all_gather.py "$program"
