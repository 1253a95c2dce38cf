#!/usr/bin/env bash
# Usage: pretend-ssh.sh HOST COMMAND...
# Open MPI's way to another machine: this one, under another host name.
exec unshare --uts sh -c 'hostname "$0" && eval "$*"' "$@"
