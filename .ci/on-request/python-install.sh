#!/usr/bin/env bash
# The Python package from a folder and from a git URL, each in a fresh environment.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# The debug profile shares its dependencies' builds with the other steps.
export MATURIN_PEP517_ARGS='--profile dev'

git init -q "$work/repository"
git archive HEAD | tar -x -C "$work/repository"
git -C "$work/repository" add -A
git -C "$work/repository" -c user.name=ci -c user.email=ci@localhost commit -qm snapshot

for source in "$PWD/python" "git+file://$work/repository#subdirectory=python"; do
    python3 -m venv --clear "$work/fresh"
    (
        cd "$work"
        fresh/bin/pip install -q --disable-pip-version-check "$source"
        echo '{"a": 1}' > a.jsonl
        fresh/bin/batchline pack a.jsonl -o a.bl
        fresh/bin/python -c 'import batchline as bl; assert [[*it] for it in bl.Loader(bl.List("a.bl"))] == [[{"a": 1}]]'
    )
done
