#!/usr/bin/env bash
# Usage: torchrun.sh static|c10d ARGUMENT...
# Two torchruns, as two machines of two ranks each. TORCHRUN names the program if it is not on PATH.
set -euo pipefail
[ -n "${ISOLATED:-}" ] || exec "$(dirname "$0")/isolated.sh" "$0" "$@"

rendezvous=$1
shift
export OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME=lo PYTHONDONTWRITEBYTECODE=1

machines=()
for machine in 0 1; do
    case $rendezvous in
        static) meet=(--node-rank "$machine" --master-addr 127.0.0.1 --master-port 29500) ;;
        c10d) meet=(--rdzv-backend c10d --rdzv-endpoint 127.0.0.1:29400 --rdzv-id job
                    --rdzv-conf "is_host=$((machine == 0))") ;;
    esac
    "${TORCHRUN:-torchrun}" --nnodes 2 --nproc-per-node 2 "${meet[@]}" "$@" &
    machines+=($!)
done
wait "${machines[0]}" && wait "${machines[1]}"
