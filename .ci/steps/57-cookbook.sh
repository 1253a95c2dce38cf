#!/usr/bin/env bash
# Every command and program of docs/cookbook.md, and the README's, on real files. They are built
# outside the checkout, on the packaged crate.
set -euo pipefail
source .ci/s3.sh

apt_install iproute2
batchline=$(command_line) package=$BATCHLINE_CACHE/package
cargo package --locked --no-verify --allow-dirty --target-dir "$package.build"
rm -rf "$package" && mkdir "$package"
tar -xmzf "$package".build/package/batchline-*.crate --strip-components 1 -C "$package"
rm -r "$package.build"

repository=$PWD page=$PWD/docs/cookbook.md data=$BATCHLINE_SHARED/data
torchrun=$(torch_environment)/bin/torchrun tokenizer=$(gpt2_tokenizer)
server=$(mktemp -d)
start_s3 "$server" bucket
export AWS_ENDPOINT_URL=$endpoint AWS_EC2_METADATA_DISABLED=true BATCHLINE_CACHE_DIR=$server/cache
export PATH=${batchline%/*}:$PATH

block() { awk -v fence="\`\`\`$1" 'index($0, fence) == 1 { on = 1; next } /^```/ { on = 0 } on' "$page"; }

mkdir -p "$server/jobs/src/bin"
cd "$server/jobs"
printf '[package]\nname = "jobs"\nedition = "2024"\n\n' > Cargo.toml
block toml | sed "s|\.\./batchline|$package|" >> Cargo.toml
sed -n '/^\[profile.dev\]/,$p' "$repository/Cargo.toml" >> Cargo.toml
cp "$repository/Cargo.lock" .
block rust | awk '/^\/\/ [a-z_]+\.rs$/ { file = "src/bin/" $2 } { print > file }'
awk '/^```rust/ { on = 1; next } on && /^```/ { exit } on' "$repository/README.md" > src/bin/readme.rs
cargo build -q

# A collator that does not fit the samples says so.
cat > src/main.rs <<'PROGRAM'
fn main() {
    let _ = batchline::Loader::builder(vec!["text"]).collate(batchline::vision::Images::train(224));
}
PROGRAM
complaint=$(cargo build -q 2>&1 || true)
grep 'cannot collate samples of type `&str`' <<<"$complaint"

mkdir -p {train,val}/{a,b} pairs/loose web maths data JPEGImages SegmentationClass ImageSets/Segmentation
photos=("$data"/photos/group_00/*)
for number in 0 1 2 3; do
    class=$([ $((number % 2)) = 0 ] && echo a || echo b)
    cp "${photos[number]}" "train/$class/" && cp "${photos[number + 4]}" "val/$class/"
    cp "${photos[number]}" "pairs/loose/$number.jpg" && echo "photo $number" > "pairs/loose/$number.txt"
done
(cd pairs/loose && tar -cf ../0.tar ./*) && rm -r pairs/loose
# Pictures are told apart by content, so one with a palette can be its own mask.
cp "$data/images/png/basn3p04.png" JPEGImages/one.jpg
cp "$data/images/png/basn3p04.png" SegmentationClass/one.png
echo one > ImageSets/Segmentation/train.txt
ln -s "$data"/coco/tiny/{instances_val2017.json,val2017} "$data/csv/penguins.csv" .
ln -s "$tokenizer" tokenizer.json
ln -s "$data/text/alice29.txt" web/
ln -s "$data/jsonl/gsm8k_test.jsonl" maths/
ln -s "$data/parquet/hf_tos_train.parquet" data/
block sh | bash -euo pipefail

for program in src/bin/*.rs; do
    "$(basename "$program" .rs)" > "$program.out"
    echo "$program: $(head -1 "$program.out")"
    [ -s "$program.out" ]
done

# The first run of `machines` was one rank. Two machines of two ranks give its steps, and go on from its state.
mv machines.json first.json
machines=("$repository/tests/cluster/scripts/torchrun.sh" static --no-python machines)
TORCHRUN=$torchrun "${machines[@]}" > four.out
diff <(head -20 four.out) <(head -20 src/bin/machines.rs.out)
cp first.json machines.json
TORCHRUN=$torchrun "${machines[@]}" > resumed.out
head -1 resumed.out | grep "^epoch 1, step 9:"
