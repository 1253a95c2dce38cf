#!/usr/bin/env bash
# The list over 4 GiB, and the fine-tuning example with a real tokenizer.
set -euo pipefail

cargo test --features cli --test list -- --ignored

tokenizer=$(gpt2_tokenizer)

cd examples/fine_tuning
# Linting the package as it is built saves a second pass over its dependencies.
report=$(RUSTC_WORKSPACE_WRAPPER=clippy-driver CLIPPY_ARGS=-Dwarnings cargo run -- "$tokenizer" \
    "$BATCHLINE_SHARED/data/parquet/hf_tos_train.parquet" sentence unfairness_level)
echo "$report"
# The counts are those of Python's pyarrow and tokenizers.
grep -Eq '^5378 rows, 182567 tokens, 27903 targets, [0-9]\.[0-9]% padding$' <<<"$report"
