#!/usr/bin/env bash
# The candle and burn adapters, and the examples that train with them.
set -euo pipefail

BATCHLINE_TOKENIZER=$(gpt2_tokenizer)
export BATCHLINE_TOKENIZER

cd examples/training
# Compiling through clippy lints these packages and batchline's adapters in the one build, where
# `cargo clippy` would work through both frameworks again. Published crates are not linted.
RUSTC_WRAPPER=clippy-driver RUSTFLAGS="-D warnings" cargo test --workspace
