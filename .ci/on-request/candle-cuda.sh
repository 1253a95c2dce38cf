#!/usr/bin/env bash
# Builds `candle-cuda`, and the programs and tests that use it, against conda-forge's CUDA toolkit.
# It needs no GPU and runs nothing. From cold, most of its time goes into candle's own kernels.
set -euo pipefail

apt_install g++

toolkit=$BATCHLINE_CACHE/cuda-13.0
[ -x "$toolkit/bin/nvcc" ] ||
    micromamba create -y -q -p "$toolkit" -c conda-forge cuda-version=13.0 \
        cuda-nvcc-tools cuda-nvcc-dev_linux-64 cuda-nvvm-tools cuda-cudart-dev cuda-cudart-static \
        cuda-driver-dev cuda-nvrtc-dev libcublas-dev libcurand-dev

export PATH=$toolkit/bin:$PATH
export CUDA_ROOT=$toolkit/targets/x86_64-linux
export CUDA_PATH=$CUDA_ROOT CUDA_HOME=$CUDA_ROOT LIBRARY_PATH=$CUDA_ROOT/lib:$CUDA_ROOT/lib/stubs
# There is no GPU to ask for its architecture.
export CUDA_COMPUTE_CAP=90 CUDARC_CUDA_VERSION=13000

cd examples/training
# As in the frameworks step, compiling through clippy lints the adapter in the same build.
RUSTC_WRAPPER=clippy-driver RUSTFLAGS="-D warnings" \
    cargo build --locked -p candle-training --features cuda --all-targets
