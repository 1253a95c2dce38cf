#!/usr/bin/env bash
# The tests that write to a bucket and read it back, against a real S3 server on loopback.
set -euo pipefail

apt_install curl
weed=$BATCHLINE_CACHE/seaweedfs-4.18
[ -x "$weed/bin/weed" ] || micromamba create -y -q -p "$weed" -c conda-forge seaweedfs=4.18
cargo test --features cli --test storage --no-run

# Below the range of ephemeral ports, which other connections may hold.
port=$((20000 + RANDOM % 1000 * 8)) ports=()
endpoint=http://127.0.0.1:$port
for part in s3 master volume filer; do
    ports+=("-$part.port=$port" "-$part.port.grpc=$((port + 1))")
    port=$((port + 2))
done
work=$(mktemp -d)
export AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=testsecret
# Making a second volume soon after the start stalls uploads.
WEED_MASTER_VOLUME_GROWTH_COPY_1=1 "$weed/bin/weed" server -dir="$work" -ip=127.0.0.1 \
    -ip.bind=127.0.0.1 -master.telemetry=false -s3 -s3.port.iceberg=0 "${ports[@]}" \
    > "$work/log" 2>&1 &
server=$!
trap 'kill -9 $server; wait $server 2>/dev/null || true; rm -rf "$work"' EXIT

put() {
    curl -sf -m 20 -o /dev/null --noproxy '*' -X PUT --aws-sigv4 aws:amz:us-east-1:s3 \
        -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "$@"
}
tries=0
until put "$endpoint/test" || true; put -d ready "$endpoint/test/ready"; do
    ((++tries < 300)) || { cat "$work/log"; exit 1; }
    sleep 0.3
done

BATCHLINE_TEST_S3=$endpoint cargo test --features cli --test storage -- \
    a_fifth_of_all_requests into_a_bucket uploads_survive the_old_list_stays
