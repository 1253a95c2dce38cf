#!/usr/bin/env bash
# Shards that the `webdataset` and `datasets` packages write and read.
set -euo pipefail

apt_install python3-venv
peers=$BATCHLINE_CACHE/text-peers
[ -x "$peers/bin/pip" ] || python3 -m venv "$peers"
"$peers/bin/pip" install -q --disable-pip-version-check ruff==0.17.8 \
    webdataset==1.0.2 datasets==5.2.0 pyarrow==27.0.0 pillow==13.0.0
"$peers/bin/ruff" check --no-cache --line-length 100 tests/stream
"$peers/bin/ruff" format --no-cache --line-length 100 --check tests/stream

BATCHLINE_STREAM_PEERS=$peers/bin/python cargo test --features cli --test stream -- --ignored
