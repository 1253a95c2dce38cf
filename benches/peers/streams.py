#!/usr/bin/env python3
"""Streams beside `webdataset` and `datasets`, in turn, as medians of the rounds' ratios.

streams.py BINARY BENCH PHOTOS TEXT WORK

BENCH is the program of benches/stream.rs, PHOTOS a folder, TEXT a file of prose, and WORK takes
the shards.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median

PEER = [sys.executable, "-B", str(Path(__file__).parent / "peers" / "shards.py")]
Command = list[str]


def run(command: Command) -> tuple[float, float]:
    """Samples a second, and the peak memory in MB."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        report = json.loads(process.stdout.read().splitlines()[-1])
        usage = os.wait4(process.pid, 0)[2]
    return report["samples"] / report["seconds"], usage.ru_maxrss / 1000


def best(commands: list[Command]) -> Command:
    rates = [run(command)[0] for command in commands]
    for command, rate in zip(commands, rates, strict=True):
        print(f"  {rate:>11,.0f}/s {' '.join(command[len(PEER) :])}", flush=True)
    return commands[rates.index(max(rates))]


def compare(name: str, ours: Command, theirs: Command, rounds: int) -> None:
    pairs = [(run(ours)[0], run(theirs)[0]) for _ in range(rounds)]
    ratios = sorted(first / second for first, second in pairs)
    first, second = (median(side) for side in zip(*pairs, strict=True))
    spread = f"({ratios[0]:.2f} to {ratios[-1]:.2f})"
    print(f"{name}: {median(ratios):.2f} {spread}, {first:,.0f}/s over {second:,.0f}/s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["binary", "bench", "photos", "text", "work"]:
        parser.add_argument(name)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=["photos", "records", "memory"])
    args = parser.parse_args()
    work = Path(args.work)
    if not work.exists():
        subprocess.run([*PEER, str(work), "write", args.photos, args.text], check=True)
    bench = [args.binary, "bench", "--json"]

    def peer(files: str, kind: str, flags: str) -> Command:
        return [*PEER, str(work / files), kind, *flags.split()]

    if args.only in (None, "photos"):
        count = sum(len(files) for _, _, files in os.walk(work / "folder"))
        first_pass = ["--samples", str(count), "--index-memory", "0"]
        tars = [*bench, "--stream", str(work / "tars"), *first_pass]
        folder = [*bench, str(work / "folder"), *first_pass]
        compare("tars over a folder", tars, folder, args.rounds)
        settings = itertools.product(["pil", "torchvision"], [2, 3])
        tried = [peer("tars", "webdataset", f"--decoder {d} --workers {w}") for d, w in settings]
        compare("tars over webdataset", tars, best(tried), args.rounds)
    for kind in ["parquet", "jsonl.gz"] if args.only in (None, "records") else []:
        maps = [*bench, "--stream", str(work / kind), "--seconds", "3"]
        structs = [args.bench, str(work / kind), "5000000"]
        for name, ours, flag in [("maps over dicts", maps, ""), ("structs", structs, "--columns")]:
            theirs = best([peer(kind, "datasets", f"--workers {w} {flag}") for w in (0, 2)])
            compare(f"{kind}, {name} {flag}", ours, theirs, args.rounds)
    for shards in [200, 2000] if args.only in (None, "memory") else []:
        files = str(work / "jsonl.gz" / f"{{0000..{shards - 1:04}}}.jsonl.gz")
        memory = run([*bench, "--stream", files, "--samples", str(5000 * shards)])[1]
        print(f"peak memory over {shards} shards: {memory:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
