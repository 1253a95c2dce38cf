#!/usr/bin/env bash
# Deletes each of the CUDA back end's waits in turn; the device tests must then fail. Run it after a
# change to that back end or its tests.
set -euo pipefail

tests/device/remove-each-wait.sh cli,cudarc,wgpu
