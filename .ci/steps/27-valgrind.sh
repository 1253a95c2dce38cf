#!/usr/bin/env bash
# A program that embeds the loader runs under Valgrind, which hides the kernel's vDSO from it.
set -euo pipefail

apt_install valgrind

runner="['valgrind', '--quiet', '--tool=none']"
cargo test --features cli --test text --config "target.'cfg(unix)'.runner = $runner" -- \
    --exact corpus::windows_say_where_their_documents_are | grep 'ok. 1 passed'
