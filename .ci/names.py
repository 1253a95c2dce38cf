"""Compares the cargo features, the commands' flags and JSON keys, and Python's names with a listing.

Usage: names.py BATCHLINE_BINARY LISTING
"""

import ast
import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

# A heading of the listing, and a word under it.
Entry = tuple[str, str]

# A flag and its description, which may go on over deeply indented lines.
FLAG = re.compile(r"^ {2,6}(?:(-\w), )?(--[\w-]+)(.*(?:\n {7,}.*)*)", re.MULTILINE)
TOKENIZER = {
    "version": "1.0",
    "added_tokens": [],
    "pre_tokenizer": {"type": "Whitespace"},
    "model": {"type": "WordLevel", "vocab": {"a": 0, "b": 1}, "unk_token": "a"},
}
# Together they print every key. Later ones read what earlier ones wrote.
RUNS = [
    "pack text.jsonl -o text.bl --json",
    "tokenize text.jsonl --tokenizer tokenizer.json -o corpus --json",
    "inspect classes.bl --json",
    "inspect corpus --json",
    "cat corpus",
    "verify corpus --vocabulary 1 --json",
    "bench --workload items --samples 4 --checksum --json",
    "bench --workload sync --samples 4 --json",
    'order --len 1 --sampler {"type":"group","args":{"group_size":1}}',
    "order --len 1 --accumulate 1",
    "doctor --json",
]
# What is in these depends on the data or the machine. tests/device reads the keys that need a GPU.
OPAQUE = {"metadata", "gpu"}
# The last flag of each lists its values only when it refuses one.
REFUSALS = ["cat a --format", "bench --recipe", "order --len 1 --sampler"]


def outputs(binary: str, run: str, folder: str = ".") -> tuple[str, str]:
    """Whatever the status: `verify` has to find a fault to show one's keys."""
    command = [binary, *run.split()]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    return done.stdout, done.stderr


def flags(binary: str) -> Iterator[Entry]:
    def help_of(*command: str) -> str:
        return subprocess.check_output([binary, *command, "-h"], text=True)

    for command in re.findall(r"^  (?!help)([a-z]+)  ", help_of(), re.MULTILINE):
        for short, flag, description in FLAG.findall(help_of(command)):
            yield from ((f"{command} flags", name) for name in (short, flag) if name)
            for values in re.findall(r"\[possible values: (.*?)\]", " ".join(description.split())):
                yield from ((f"{command} {flag}", value) for value in values.split(", "))
    for run in REFUSALS:
        command, *_, flag = run.split()
        refusal = outputs(binary, f"{run} ?")[1].splitlines()[0]
        for values in re.findall(r"(?:[\w-]+, )+[\w-]+$", refusal):
            yield from ((f"{command} {flag}", value) for value in values.split(", "))


def keys_of(value: object) -> Iterator[str]:
    if isinstance(value, list):
        yield from (key for item in value for key in keys_of(item))
    elif isinstance(value, dict):
        yield from value
        for key in value.keys() - OPAQUE:
            yield from (f"{key}.{inner}" for inner in keys_of(value[key]))


def keys(binary: str) -> Iterator[Entry]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "text.jsonl").write_text('{"text": "b"}\n')
        Path(folder, "tokenizer.json").write_text(json.dumps(TOKENIZER))
        Path(folder, "classes.bl").symlink_to(Path.cwd() / "tests/list/fixtures/v1-messagepack.bl")
        for run in RUNS:
            report, errors = outputs(binary, run, folder)
            if not report:
                sys.exit(f"`{run}` printed nothing: {errors}")
            yield from ((f"{run.split()[0]} keys", key) for key in keys_of(json.loads(report)))


def python_names() -> Iterator[Entry]:
    """Each exported name, with a class's members and the arguments of each."""
    trees = [ast.parse(file.read_text()) for file in Path("python/batchline").glob("*.py*")]
    top = [node for tree in trees for node in tree.body]
    assignments = (node for node in top if isinstance(node, ast.Assign))
    exported = next(it for it in assignments if ast.unparse(it.targets[0]) == "__all__")
    public = ast.literal_eval(exported.value)
    yield from (("python", name) for name in public)
    for node in top:
        if isinstance(node, ast.ClassDef) and node.name in public:
            for it in node.body:
                if isinstance(it, ast.FunctionDef) and not re.match("_[a-z]", it.name):
                    arguments = {arg.arg for arg in it.args.args + it.args.kwonlyargs}
                    words = [f"{it.name}({name})" for name in arguments - {"self", "cls"}]
                    yield from ((f"python {node.name}", word) for word in words or [it.name])


def lines(entries: set[Entry]) -> str:
    groups = groupby(sorted(entries), lambda entry: entry[0])
    return "".join(f"{name}: {' '.join(word for _, word in group)}\n" for name, group in groups)


def main() -> None:
    binary, listing = os.path.abspath(sys.argv[1]), Path(sys.argv[2])
    features = tomllib.loads(Path("Cargo.toml").read_text())["features"]
    now = {*flags(binary), *keys(binary), *(("features", name) for name in features)}
    now |= {*python_names(), *(("default features", name) for name in features["default"])}
    rows = (line.split(": ") for line in listing.read_text().splitlines())
    kept = {(name, word) for name, words in rows for word in words.split()}
    if gone := lines(kept - now):
        sys.exit(f"{gone}these are gone, which breaks users' programs")
    if os.environ.get("BATCHLINE_BLESS"):
        listing.write_text(lines(now))
    elif new := lines(now - kept):
        sys.exit(f"{new}these are new, and will be kept: BATCHLINE_BLESS=1 .ci/run names")


if __name__ == "__main__":
    main()
