#!/usr/bin/env bash
# The CUDA back end on the stand-in driver, and wgpu on Mesa's software Vulkan driver.
set -euo pipefail

apt_install mesa-vulkan-drivers libvulkan1

features=cli,cudarc,wgpu
cargo clippy --features $features --lib --test device -- -D warnings
cargo clippy --features cli,cuda,wgpu --lib --test device --example photos_to_gpu -- -D warnings
cargo test --features $features --test device
cargo test --features $features --doc device
