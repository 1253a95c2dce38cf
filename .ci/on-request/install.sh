#!/usr/bin/env bash
# What a user does, outside the checkout: the README's run command in a fresh clone; then its
# program, the command and the Python package, each from a built package and from a git URL.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cargo package --locked --no-verify --allow-dirty
tar -xzf "$CARGO_TARGET_DIR"/package/batchline-*.crate -C "$work"
package=$(echo "$work"/batchline-*)

# A repository of its own, because cargo cannot fetch from a shallow clone.
git init -q "$work/repository"
git archive HEAD | tar -x -C "$work/repository"
git -C "$work/repository" add -A
git -C "$work/repository" -c user.name=ci -c user.email=ci@localhost commit -qm snapshot
url=file://$work/repository

(cd "$work/repository" && cargo run --release --features cli -- bench)

# Usage: try_from DEPENDENCY INSTALL_ARGUMENTS...
try_from() {
    rm -rf "$work/trainer" "$work/root"
    cargo new -q --vcs none "$work/trainer"
    echo "batchline = { $1 }" >> "$work/trainer/Cargo.toml"
    awk '/^```rust/ { inside = 1; next } inside && /^```/ { exit } inside' README.md \
        > "$work/trainer/src/main.rs"
    (cd "$work/trainer" && cargo run -q)
    # The debug profile shares its dependencies' builds with the other steps.
    (cd "$work" && cargo install -q --debug --locked --features cli --root root "${@:2}")
    "$work/root/bin/batchline" bench --samples 4 --batch-size 2 --size 16 --json | grep samples_per_s
}

try_from "path = \"$package\"" --path "$package"
try_from "git = \"$url\"" --git "$url" batchline

export MATURIN_PEP517_ARGS='--profile dev'
for source in "$PWD/python" "git+$url#subdirectory=python"; do
    python3 -m venv --clear "$work/fresh"
    (
        cd "$work"
        fresh/bin/pip install -q --disable-pip-version-check "$source"
        echo '{"a": 1}' > a.jsonl
        fresh/bin/batchline pack a.jsonl -o a.bl
        fresh/bin/python -c 'import batchline as bl; assert [[*it] for it in bl.Loader(bl.List("a.bl"))] == [[{"a": 1}]]'
    )
done
