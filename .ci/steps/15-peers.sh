#!/usr/bin/env bash
# The peer harness: style, types and its own tests. The peers are not installed.
set -euo pipefail

tools=$BATCHLINE_CACHE/lint
[ -x "$tools/bin/pip" ] || python3 -m venv "$tools"
"$tools/bin/pip" install -q --disable-pip-version-check ruff==0.17.8 mypy==2.5.0 numpy==2.4.6

cd benches/peers
"$tools/bin/ruff" check --no-cache
"$tools/bin/ruff" format --no-cache --check
"$tools/bin/mypy" --cache-dir "$BATCHLINE_CACHE/mypy"
python3 -B test_harness.py
rustfmt --edition 2024 --check rust/src/main.rs proxy.rs
