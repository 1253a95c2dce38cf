# The last release, for the steps that hold the library to it. After a release, set these two.
release=c1a17d70c0388f69add3e6a067e6f10e5aa5f116
# With the default, all of its features that add to the library and need no CUDA toolkit or MPI.
release_features=import,parquet,cudarc,wgpu,candle,burn

# Usage: unpack_release FOLDER [PATH...]
unpack_release() {
    local archive=$BATCHLINE_CACHE/release-$release.tar repository=. origin
    if [[ ! -s $archive ]]; then
        if ! git cat-file -e "$release^{tree}" 2>/dev/null; then
            # Into another repository, so that a shallow clone stays as it is.
            repository=$BATCHLINE_CACHE/release.git
            git init -q --bare "$repository"
            if ! origin=$(git remote get-url origin) ||
                ! git -C "$repository" fetch -q --depth 1 "$origin" "$release"; then
                echo "neither this clone nor its origin gives the last release, $release;" \
                    "use a clone with the whole history" >&2
                return 1
            fi
        fi
        git -C "$repository" archive "$release" > "$archive.part"
        mv "$archive.part" "$archive"
    fi
    # With new times, or cargo would take an earlier build for fresh.
    tar -xmf "$archive" -C "$1" --wildcards "${@:2}"
}
