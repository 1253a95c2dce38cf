# Source it for `start_s3 FOLDER BUCKET`: a real S3 server on loopback, until the shell exits, which
# also removes FOLDER. Its address is then in `endpoint`.

start_s3() {
    local folder=$1 bucket=$2 weed=$BATCHLINE_CACHE/seaweedfs-4.18
    apt_install curl
    [ -x "$weed/bin/weed" ] || micromamba create -y -q -p "$weed" -c conda-forge seaweedfs=4.18

    # Below the range of ephemeral ports, which other connections may hold.
    local port=$((20000 + RANDOM % 1000 * 8)) ports=() part tries=0
    endpoint=http://127.0.0.1:$port
    for part in s3 master volume filer; do
        ports+=("-$part.port=$port" "-$part.port.grpc=$((port + 1))")
        port=$((port + 2))
    done
    export AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=testsecret
    # Making a second volume soon after the start stalls uploads.
    WEED_MASTER_VOLUME_GROWTH_COPY_1=1 "$weed/bin/weed" server -dir="$folder" -ip=127.0.0.1 \
        -ip.bind=127.0.0.1 -master.telemetry=false -s3 -s3.port.iceberg=0 "${ports[@]}" \
        > "$folder/log" 2>&1 &
    # shellcheck disable=SC2064
    trap "kill -9 $!; wait $! 2>/dev/null || true; rm -rf '$folder'" EXIT

    until s3_put "$endpoint/$bucket" || true; s3_put -d ready "$endpoint/$bucket/ready"; do
        ((++tries < 300)) || { cat "$folder/log"; return 1; }
        sleep 0.3
    done
}

s3_put() {
    curl -sf -m 20 -o /dev/null --noproxy '*' -X PUT --aws-sigv4 aws:amz:us-east-1:s3 \
        -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "$@"
}
