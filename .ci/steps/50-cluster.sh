#!/usr/bin/env bash
# Cluster under the real torchrun, Open MPI, MPICH and Slurm. The tests start each of them in a
# private network namespace.
set -euo pipefail

apt_install libopenmpi-dev openmpi-bin libmpich-dev mpich libclang-14-dev iproute2

daemons=(slurmctld slurmd slurm-client munge)
if ! dpkg -s "${daemons[@]}" &> /dev/null; then
    # Debian starts a daemon as it installs it, unless a policy forbids that with status 101.
    policy=/usr/sbin/policy-rc.d
    if [ ! -e $policy ]; then
        trap 'rm -f $policy' EXIT
        printf '#!/bin/sh\nexit 101\n' > $policy
        chmod +x $policy
    fi
    for daemon in munge slurmctld slurmd; do
        $policy $daemon start && verdict=0 || verdict=$?
        [ $verdict = 101 ] || { echo "$policy would let $daemon start on the host" >&2; exit 1; }
    done
    apt_install "${daemons[@]}"
fi

TORCHRUN=$(torch_environment)/bin/torchrun
export TORCHRUN

features=(--no-default-features --features mpi)

# Usage: test_against MPICC FILTER...
test_against() {
    export MPICC=$1
    # The bindings fit one MPI, and their build script does not notice a change of MPICC.
    cargo clean -q -p mpi-sys
    cargo build "${features[@]}" --example evaluate
    cargo test "${features[@]}" --test cluster -- --ignored --test-threads 1 "${@:2}"
}

test_against mpicc.mpich launchers::mpich exit::mpich
test_against mpicc.openmpi launchers::open_mpi exit::open_mpi launchers::slurm launchers::torchrun
cargo test --features cli --test cluster -- --ignored --test-threads 1 launchers::command_line
cargo test "${features[@]}" --test scale -- --ignored --nocapture
cargo clippy "${features[@]}" --lib --test cluster -- -D warnings
