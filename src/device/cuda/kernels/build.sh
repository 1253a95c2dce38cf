#!/usr/bin/env bash
# Prints the PTX of decode.cu, which is committed as decode.ptx. It needs nvcc 12.0: a driver refuses
# the PTX of a toolkit that is newer than itself.
set -euo pipefail
cd "$(dirname "$0")"
nvcc --ptx -O3 -std=c++17 -arch=compute_50 -fmad=false -Werror all-warnings -o /dev/stdout decode.cu
