#!/usr/bin/env python3
"""`batchline tokenize` beside `datasets.map(batched=True)` and the bare tokenizer, in turn.

corpus.py BINARY TOKENIZER TEXT WORK

TEXT is a file of prose, of which WORK takes 400 MB as documents of 3,000 characters.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

DOCUMENTS, CHARACTERS = 130_000, 3000


def peer(kind: str, tokenizer: str, texts: Path) -> None:
    """Times the tokenizing alone, of texts that are loaded already."""
    os.environ.update(HF_HUB_OFFLINE="1", HF_ENDPOINT="http://127.0.0.1:1")
    import datasets
    import numpy
    from tokenizers import Tokenizer

    compiled = Tokenizer.from_file(tokenizer).compile()

    def ids(batch: dict[str, list[str]]) -> dict[str, list[Any]]:
        encodings = compiled.encode_batch(batch["text"])
        return {"ids": [numpy.from_dlpack(encoding.ids_dlpack) for encoding in encodings]}

    datasets.disable_progress_bars()
    with tempfile.TemporaryDirectory(dir=texts.parent) as cache:
        table = datasets.Dataset.from_json(str(texts), cache_dir=cache)
        batches = [batch["text"] for batch in table.iter(1000)] if kind == "bare" else []
        start = time.perf_counter()
        for batch in batches:
            compiled.encode_batch(batch)
        if kind != "bare":
            processes = 2 if kind == "processes" else None
            table.map(ids, batched=True, remove_columns=["text"], num_proc=processes)
        print(json.dumps({"seconds": time.perf_counter() - start}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["binary", "tokenizer", "text", "work"]:
        parser.add_argument(name)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer", help=argparse.SUPPRESS)
    args = parser.parse_args()
    texts = Path(args.work) / "texts.jsonl"
    if args.peer:
        return peer(args.peer, args.tokenizer, texts)
    if not texts.exists():
        texts.parent.mkdir(parents=True, exist_ok=True)
        prose, draw = Path(args.text).read_text(), random.Random(0)
        starts = (draw.randrange(len(prose) - CHARACTERS) for _ in range(DOCUMENTS))
        with texts.open("w") as file:
            file.writelines(json.dumps({"text": prose[n : n + CHARACTERS]}) + "\n" for n in starts)

    ours = [args.binary, "tokenize", str(texts), "--tokenizer", args.tokenizer, "--json"]
    commands = {"batchline": [*ours, "-o", str(texts.parent / "corpus")]}
    for kind in ["threads", "processes", "bare"]:
        commands[kind] = [sys.executable, *sys.argv, "--peer", kind]
    rounds = [
        {name: json.loads(subprocess.check_output(command)) for name, command in commands.items()}
        for _ in range(args.rounds)
    ]
    for name in commands:
        rate = median(run["batchline"]["tokens"] / run[name]["seconds"] for run in rounds)
        ratio = median(run[name]["seconds"] / run["batchline"]["seconds"] for run in rounds)
        print(f"{name:<10} {rate / 1e6:6.1f}M tokens/s; batchline over it: {ratio:.2f}")


if __name__ == "__main__":
    main()
