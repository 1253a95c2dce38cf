#!/usr/bin/env bash
# The library keeps the last release's API.
# Changed types of parameters and results go unseen here; on-request/released-tests.sh is for those.
set -euo pipefail
. .ci/release.sh

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# It must know the toolchain's version of rustdoc's JSON, so a new Rust can need a new one.
version=0.51.0
checker=$BATCHLINE_CACHE/cargo-semver-checks-$version
# Optimising it would take far longer than it ever runs.
[ -x "$checker/bin/cargo-semver-checks" ] ||
    cargo install -q --locked --debug --target-dir "$work/checker" --root "$checker" \
        --config profile.dev.debug=false --config 'profile.dev.package."*".opt-level=0' \
        "cargo-semver-checks@$version"

# Usage: describe PACKAGE_FOLDER OUTPUT
# Both sides get the release's features, so that moving an item behind a new one is a break.
describe() {
    RUSTDOC=$PWD/.ci/rustdoc-json cargo rustdoc --locked --manifest-path "$1/Cargo.toml" --lib \
        --features "$release_features" -- -Z unstable-options --output-format json \
        --document-private-items --document-hidden-items --cap-lints allow
    mv "$CARGO_TARGET_DIR/doc/batchline.json" "$2"
}

baseline=$BATCHLINE_CACHE/api-$({ rustc -V && cat .ci/release.sh; } | sha256sum | cut -c-16).json
if [[ ! -s $baseline ]]; then
    mkdir "$work/release"
    unpack_release "$work/release"
    describe "$work/release" "$baseline"
fi
describe . "$work/current.json"
# Left to judge by the version numbers, it would let a new one excuse every break.
"$checker/bin/cargo-semver-checks" semver-checks --release-type minor \
    --baseline-rustdoc "$baseline" --current-rustdoc "$work/current.json"
