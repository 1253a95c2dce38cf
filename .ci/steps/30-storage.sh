#!/usr/bin/env bash
# The tests that write to a bucket and read it back, against a real S3 server on loopback.
set -euo pipefail
source .ci/s3.sh

cargo test --features cli --test storage --no-run
start_s3 "$(mktemp -d)" test
BATCHLINE_TEST_S3=$endpoint cargo test --features cli --test storage -- \
    a_fifth_of_all_requests into_a_bucket uploads_survive the_old_list_stays
