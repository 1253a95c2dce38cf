#!/usr/bin/env bash
# The last release's examples, integration tests and manual, unchanged, against today's library.
set -euo pipefail
. .ci/release.sh

skipped=(
    # It reads the source tree, whose modules have changed.
    every_import_points_to_a_lower_row
    # A mix inside a user's sampler now works.
    failures::a_mix_inside_another_sampler_is_refused
    # It reads a file that has changed since the scan, which is now a bad sample.
    folder::a_file_over_the_limit_is_a_bad_sample
    # It spells out an error's list of samplers, which has grown.
    registry::mistakes_list_what_is_known_for_users_samplers_too
    # It takes the default prefetch for fixed, and on a busy machine the tuner deepens that.
    memory_is_flat_over_100_cycles
)

apt_install iproute2 mesa-vulkan-drivers libvulkan1
isolated=$PWD/tests/cluster/scripts/isolated.sh
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The examples' packages keep today's manifests, so their dependencies are built already.
git ls-files -z -- . ':!tests' ':!examples/*/*.rs' | xargs -0 cp --parents -t "$work"
# Today's library names it among its doctests.
cp --parents tests/programs.md "$work"
unpack_release "$work" tests 'examples/*.rs' README.md docs
cd "$work"
# Under the same version, cargo would later take these builds for the checkout's own.
sed -i '0,/^version = "[^"]*/s//&+released-tests/' Cargo.toml

features=(--features cli,cudarc,wgpu)
cargo test "${features[@]}" --test '*' --no-run
# Some of the cluster's tests listen on every interface.
for kind in '--test=*' --doc; do
    "$isolated" cargo test --offline --no-fail-fast "${features[@]}" "$kind" -- \
        "${skipped[@]/#/--skip=}"
done

# `photos_to_gpu` needs a GPU, and is only built.
cargo build "${features[@]}" --examples
example() { "$isolated" "$CARGO_TARGET_DIR/debug/examples/$1" "${@:2}"; }
for name in evaluate own_dataset shared_list slow_server; do
    example $name
done
data=$BATCHLINE_SHARED/data
example aspect_ratio_groups "$data/photos"
example coco_ranks "$data/coco/tiny/instances_val2017.json"
example coco_detection "$data/coco/tiny/instances_val2017.json" "$data/coco/tiny/val2017" |
    grep -x '50 images, 377 boxes'

(cd examples/fine_tuning && cargo run -- "$(gpt2_tokenizer)" \
    "$data/parquet/hf_tos_train.parquet" sentence unfairness_level) |
    grep '^5378 rows, 182567 tokens, 27903 targets'
cd examples/training
# As in the training step, whose builds of the frameworks then serve.
RUSTC_WRAPPER=clippy-driver RUSTFLAGS="-D warnings" cargo test --workspace
