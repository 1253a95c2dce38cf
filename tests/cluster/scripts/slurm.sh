#!/usr/bin/env bash
# Usage: slurm.sh COMMAND...
# Runs COMMAND beside a Slurm cluster of three machines with three CPUs each.
set -euo pipefail
[ -n "${ISOLATED:-}" ] || exec "$(dirname "$0")/isolated.sh" "$0" "$@"

state=$(mktemp -d -p /dev/shm) # Private to the namespace, and gone with it.
export SLURM_CONF=$state/slurm.conf

cat > "$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation=$state/controller
SlurmctldPidFile=$state/controller.pid
SlurmdSpoolDir=$state/%n
TmpFS=$state/%n
SlurmdPidFile=$state/%n.pid
NodeName=m0 NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=3 Port=17000
NodeName=m1 NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=3 Port=17001
NodeName=m2 NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=3 Port=17002
PartitionName=all Nodes=ALL Default=YES
CONF

await() {
    for _ in $(seq 600); do
        "$@" && return
        sleep 0.1
    done
    echo "Slurm did not start:" >&2
    tail -n 20 "$state"/*.log >&2
    exit 1
}
all_idle() { [ "$(sinfo -h -t idle -o '%D %t' 2> /dev/null)" = "3 idle" ]; }

mungekey --create --keyfile "$state/munge.key"
munged -F -f --key-file "$state/munge.key" --socket "$state/munge.socket" \
    --pid-file "$state/munge.pid" --seed-file "$state/munge.seed" &> "$state/munge.log" &
await test -S "$state/munge.socket"
mkdir "$state"/{controller,m0,m1,m2}
slurmctld -D -c &> "$state/controller.log" &
for machine in m0 m1 m2; do
    slurmd -D -N $machine &> "$state/$machine.log" &
done
await all_idle

"$@"
