#!/usr/bin/env bash
# What a user does, outside the checkout, from the packaged crate and from a git URL: run the
# README's program in a new crate, and install the command. Then a check for other systems.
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

# A collator that does not fit the samples says so.
cat > "$work/trainer/src/main.rs" <<'PROGRAM'
fn main() {
    let _ = batchline::Loader::builder(vec!["text"]).collate(batchline::vision::Images::train(224));
}
PROGRAM
complaint=$(cd "$work/trainer" && cargo build -q 2>&1 || true)
grep 'cannot collate samples of type `&str`' <<<"$complaint"

target=x86_64-pc-windows-msvc
version=$(rustc --version | cut -d' ' -f2)
sysroot=$BATCHLINE_CACHE/rust-std-$target-$version
[ -d "$sysroot/lib/rustlib/$target" ] ||
    micromamba create -y -q -p "$sysroot" -c conda-forge --no-deps "rust-std-$target=$version"
# With --target, these flags reach no build script.
RUSTFLAGS="--sysroot=$sysroot -D warnings" cargo check --locked --target $target

target=aarch64-apple-darwin
rustup target add $target
RUSTFLAGS='-D warnings' cargo check --locked --target $target
