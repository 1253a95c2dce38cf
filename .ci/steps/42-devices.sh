#!/usr/bin/env bash
# The CUDA back end on the stand-in driver, and wgpu on Mesa's software Vulkan driver.
set -euo pipefail

apt_install mesa-vulkan-drivers libvulkan1

optimised test --test device
optimised test --doc device
