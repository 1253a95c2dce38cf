#!/usr/bin/env bash
# The decoder's kernels: the committed PTX is that of its source, NVIDIA's assembler takes it, and
# the same source gives the host's bytes under the sanitizers. After a change to the kernels, run it
# with BATCHLINE_FULL_LENGTH=1.
set -euo pipefail

apt_install g++

toolkit=$BATCHLINE_CACHE/nvcc-12.0
[ -x "$toolkit/bin/nvcc" ] ||
    micromamba create -y -q -p "$toolkit" -c conda-forge cuda-version=12.0 \
        cuda-nvcc-tools cuda-nvcc-dev_linux-64 cuda-cudart-dev
kernels=src/device/cuda/kernels
PATH=$toolkit/bin:$PATH $kernels/build.sh | diff -q - $kernels/decode.ptx
for ptx in $kernels/*.ptx; do
    for architecture in sm_50 sm_90; do
        "$toolkit/bin/ptxas" -Werror -arch $architecture -o /dev/null "$ptx"
    done
done

BATCHLINE_LIBASAN=$(cc -print-file-name=libasan.so) \
    optimised test --test device -- decoding --include-ignored
