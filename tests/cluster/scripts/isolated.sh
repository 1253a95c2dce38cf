#!/usr/bin/env bash
# Usage: isolated.sh COMMAND...
# Launchers listen on every interface. This runs one where loopback is the only interface, and
# ends whatever it leaves running.
set -euo pipefail

namespaces=(--net --uts --ipc --pid --fork --kill-child --mount-proc)
[ "$(id -u)" = 0 ] || namespaces+=(--map-root-user)

# Slurm cannot resolve even "localhost" until loopback has a second address.
ISOLATED=1 exec unshare "${namespaces[@]}" bash -ec '
    hostname localhost
    ip link set lo up
    ip address add 127.0.0.2/8 dev lo
    mount -t tmpfs tmpfs /dev/shm
    "$@" || exit' isolated "$@"
