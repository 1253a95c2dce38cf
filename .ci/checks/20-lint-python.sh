#!/usr/bin/env bash
# Style and types of all Python code, and the tests of the benchmarks' harness.
set -euo pipefail

tools=$(python_tools)
style() { "$tools/ruff" check --no-cache "$@" && "$tools/ruff" format --no-cache --check "$@"; }

style --line-length 100 .ci tests
"$tools/mypy" --strict --cache-dir "$BATCHLINE_CACHE/mypy-ci" .ci/names.py
"$tools/mypy" --strict --ignore-missing-imports --cache-dir "$BATCHLINE_CACHE/mypy-tests" tests/vision
for package in python benches/peers; do
    (cd $package && style && "$tools/mypy" --cache-dir "$BATCHLINE_CACHE/mypy-${package##*/}")
done
cd benches/peers
python3 -B test_harness.py
